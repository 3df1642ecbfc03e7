"""Train: choose a split, models and settings; watch the jobs; keep the runs."""

import io
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

from poicore import PoicoreError, Protocol, Run, Split, text
from poicore.data.split import FEW_TARGETS
from poicore.evaluation.rows import marked_labels
from poicore.exchange import archive
from poicore.models.config import settings_text
from poicore.models.registry import grouped, model_class, model_names, models_in_named_files
from poicore.models.space import space_text
from poicore.runs import integrity
from ui import choosers, forms, placing, state, training, widgets
from ui.deleting import confirm_deleting
from ui.page import heading, md, refusals, section, table
from ui.view import MODELS_ALONE

_TRIALS = (
    "With more than one, each model gets this many trials on validation, the first with its defaults. Only the winner "
    "is trained over the seeds, and tested. Settings that you changed are not searched."
)
_PRESETS = {"paper": "The papers' settings", "gpu": "GPU preset"}


def _seeds(typed: str) -> list[int]:
    words = typed.replace(",", " ").split()
    if not words or not all(word.isdecimal() for word in words):
        raise PoicoreError(f"The seeds {typed!r} are not whole numbers. Write them as 0, 1, 2.")
    return list(map(int, words))


def _choose_models(titles: dict[str, str]) -> list[str]:
    """A row of pills for each group. Together they are one choice."""
    rows = st.container(horizontal=True, gap="medium"), st.container(horizontal=True, gap="medium")
    for number, (group, names) in enumerate(grouped(titles).items()):

        def changed(chosen: list[str], names: list[str] = names) -> None:
            state.choose(models=[*(name for name in state.view().models if name not in names), *chosen])

        options: dict[str, Any] = {"selection_mode": "multi", "format_func": titles.get, "on_change": changed}
        with rows[number > 1]:
            widgets.some_of(st.pills, group, "models", names, **options)
    st.caption(
        "Cite STAN and AutoMTN, the published models. Look inside STAN+ and AutoMTN+: poicore's variants, in which "
        "the papers' mechanisms decide which past visits count."
    )
    return [name for name in dict.fromkeys(state.view().models) if name in titles]


def _choose_preset() -> str | None:
    """One at most."""
    hints = {"paper": "Slower, and as published.", "gpu": "Fewer, larger steps, to about the same accuracy."}
    chosen = []
    for preset, label in _PRESETS.items():

        def changed(is_on: bool, preset: str = preset) -> None:
            state.choose(**{f"{each}_preset": is_on and each == preset for each in _PRESETS})

        chosen += [preset] * widgets.plain(st.toggle, label, f"{preset}_preset", help=hints[preset], on_change=changed)
    return next(iter(chosen), None)


def _new_runs(split: Split) -> None:
    with st.spinner("Loading PyTorch…"):
        from poicore.runs.grid import preset_for
        from poicore.training.devices import available_devices, settle_device
        from poicore.tuning.searcher import space_of

    kinds = {}
    models_in_named_files(faults := list[PoicoreError]())
    for problem in faults:
        st.warning(md(problem))
    for name in model_names():
        with refusals():
            kinds[name] = model_class(name)
    titles = {name: md(kind.title or name) for name, kind in kinds.items()}
    models = _choose_models(titles)
    settings: dict[str, dict[str, Any]] = {model: {} for model in models}
    with st.expander("Settings, seeds and a grid"):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            seeds = widgets.plain(
                st.text_input, "Seeds", "seeds", help="Several, such as 0, 1, 2, give a run each.", width=110
            )
            names = sorted({name for model in models for name in kinds[model].config_class.model_fields})
            varied = widgets.one_or_none("Vary a setting", "varied", names, width=190)
            values = widgets.plain(
                st.text_input, "Its values", "varied_values", placeholder="32, 64, 128", disabled=not varied, width=150
            )
            preset = _choose_preset()
        tunable = [model for model in models if kinds[model].config_class.model_fields]
        for model, tab in zip(tunable, st.tabs([titles[model] for model in tunable]) if tunable else [], strict=True):
            with tab:
                kind = kinds[model]
                own = preset_for(kind, preset)
                for note in kind.preset_note(own):
                    st.caption(md(note))
                defaults = kind.configure(kind.defaults_under(split.protocol, own), own)
                settings[model] = forms.model_form(defaults, f"{model}-{own}" if own else model)
    # The settings are folded away, and may have come with a link.
    changes: dict[str, object] = {
        f"{kinds[model].title or model}: {settings_text(own)}": own for model, own in settings.items()
    }
    changes |= {
        _PRESETS.get(preset or "", ""): preset,
        f"Seeds {seeds}": seeds != "0",
        f"{varied} over {values}": varied,
    }
    if fault := settle_device("auto", tries=False)[1]:
        st.warning(md(fault))
    placing.slurm_form()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        device, is_a_card = placing.choose_device(available_devices())
        trials = widgets.plain(
            st.number_input, "Tuning trials", "trials", min_value=1, max_value=10_000, help=_TRIALS, width=140
        )
        action = "Start tuning" if trials > 1 else "Start training"
        starts = st.button(action, type="primary", icon=":material/play_arrow:", disabled=not models)
        st.caption(md(". ".join(text.that_hold(changes)) or "Default settings") + ".")
    if is_a_card and not preset and any(preset_for(kinds[model], "gpu") for model in models):
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            st.caption("The defaults take small steps, which leave a card waiting.", width="content")
            use = partial(state.choose, gpu_preset=True)
            st.button("Use the GPU preset", type="tertiary", icon=":material/bolt:", on_click=use)
    for model in models if trials > 1 else []:
        space = space_text({key: own for key, own in space_of(kinds[model]).items() if key not in settings[model]})
        st.caption(f"**{titles[model]}** searches {md(text.listed(space) or 'nothing')}.")
    if not starts:
        return
    if trials > 1:
        if varied:
            raise PoicoreError("Tuning chooses the values itself. Clear “Vary a setting”, or go back to one trial.")
        state.workspace().queue_tuning(
            split, settings, trials=trials, seeds=_seeds(seeds), preset=preset, device=device, **placing.chosen()
        )
    else:
        vary = {varied: [value.strip() for value in values.split(",") if value.strip()]} if varied else {}
        grid: dict[str, Any] = {"seeds": _seeds(seeds), "vary": vary, "preset": preset, "device": device}
        state.workspace().queue(split, settings, **grid, **placing.chosen())
    st.session_state["just_started"] = "Started. Its progress is at the top of this page."
    st.rerun()


def _download(label: str, runs: list[Run], model_only: bool, disabled: bool = False) -> None:
    def exported() -> bytes:
        state.workspace().export(runs, file := io.BytesIO(), model_only=model_only)
        return file.getvalue()

    name = f"{text.file_stem(runs[0].record.training_sets[0].dataset if runs else '')}{'-model' * model_only}.poicore"
    hint = md(archive.notice_for(runs, model_only) if runs and not disabled else archive.NOTICE)
    st.download_button(
        label, exported, name, icon=":material/download:", disabled=disabled, help=hint, on_click="ignore"
    )


def _details(run: Run) -> None:
    record = run.record
    if record.training.curves:
        training.show_curves(record.training.curves, run.id)
    settings, search = settings_text(record.settings), run.search()
    where = record.applied.sources[0].dataset if record.applied and record.holds_source_model else record.device_name
    lines = text.that_hold(
        {
            f"Trained on {where}. Epoch {record.training.best_epoch} of {record.training.epochs} was kept.": record.training.epochs,
            **{f"{name}: {value:.4f}": True for name, value in record.measures.items()},
            f"It won a search of {search and len(search.trials)} trials, which Compare plots under Settings.": search,
            f"Settings: {settings}": settings,
            f"Departures from the paper: {'; '.join(record.departures)}.": record.departures,
        }
    )
    st.caption("  \n".join(map(md, [*record.variant_note, *lines, *record.notes])))
    training.show_log(run.id)


def _tick_runs(rows: pd.DataFrame, runs: list[Run]) -> list[Run]:
    """Ticks go by a run's id, since its row moves when another run is added."""
    ids, ticked = [run.id for run in runs], state.view().ticked
    if ticked is None:
        ticked = (next((run for run in runs if run.record.training.curves), runs[0]).id,)
        state.settle(ticked=ticked)
    key, ticked_rows = widgets.key_of("runs", ids), [row for row, run in enumerate(ids) if run in ticked]

    def changed() -> None:
        state.choose(ticked=[ids[row] for row in st.session_state[key]["selection"]["rows"]])

    table(rows, key=key, on_select=changed, selection_default={"selection": {"rows": ticked_rows}})
    return [runs[row] for row in ticked_rows]


def _runs(runs: list[Run]) -> None:
    rows = [
        {
            "Run": run.id,
            "Model": label,
            "Protocol": Protocol(**run.record.protocol).label,
            "Seed": run.record.seed,
            **{
                name: run.record.metric_text(key)
                for name, key in (("Acc@1", "acc@1"), ("Acc@10", "acc@10"), ("MRR", "mrr"))
            },
            "Epochs": run.record.training.epochs or None,
            "Note": "too few targets" if run.record.test_targets < FEW_TARGETS else None,
        }
        for run, label in zip(runs, marked_labels(runs), strict=True)
    ]
    chosen = _tick_runs(pd.DataFrame(rows).dropna(axis=1, how="all"), runs)
    st.caption(
        "Test metrics, newest run first. † is told when the next visit happens. Tick runs to download or delete them."
    )
    # A download that fails cannot say why.
    are_sound = bool(chosen)
    for run in chosen:
        try:
            integrity.check_run(run)
        except PoicoreError as error:
            are_sound = False
            st.warning(md(error))
    with st.container(horizontal=True):
        if st.button("Predict", icon=":material/location_on:", disabled=len(chosen) != 1):
            state.go_to("predict", run=chosen[0].id)
        _download("Download", chosen, False, not are_sound)
        _download("The model alone", chosen, True, not are_sound or any(run.record.imported for run in chosen))
        if st.button("Delete", icon=":material/delete:", disabled=not chosen):
            confirm_deleting({run.id: run.record.full_title for run in chosen})
    if len(chosen) == 1:
        _details(chosen[0])


def _models_alone(runs: list[Run]) -> None:
    section("Models by themselves")
    for run, label in zip(runs, marked_labels(runs), strict=True):
        with st.container(horizontal=True, vertical_alignment="center", border=True):
            there = f"MRR {run.record.metric_text('mrr', 3)} there, run {run.id}"
            st.markdown(f"**{md(label)}**  \n:gray[{md(there)}]", width="stretch")
            if st.button("Apply to check-ins", key=f"apply-{run.id}", icon=":material/upload_file:"):
                state.go_to("data", applied_run=run.id)
            if st.button("Predict for a visitor", key=f"visit-{run.id}", icon=":material/location_on:"):
                state.go_to("predict", dataset=MODELS_ALONE, run=run.id)
            if st.button("Delete", key=f"delete-{run.id}", icon=":material/delete:"):
                confirm_deleting({run.id: run.record.full_title})


def _load(expanded: bool) -> None:
    if said := st.session_state.pop("just_loaded", None):
        st.success(md(said))
        st.toast(md(said))
    with st.expander("Load runs trained elsewhere", expanded), refusals():
        file = st.file_uploader(
            "A file from Download, or from `poicore export`", key=f"load-{st.session_state.get('loads', 0)}"
        )
        if file:
            with st.spinner("Checking the file…"):
                run, *others = state.workspace().load(file)
            titles = text.listed([each.record.full_title for each in (run, *others)])
            said = f"Loaded {titles}, with no check-ins. Upload check-ins on Data, or enter a few by hand."
            if not run.record.model_only:
                state.choose(dataset=run.record.dataset, run=run.id, ticked=[each.id for each in (run, *others)])
                said = f"Loaded {titles}, on {run.record.dataset}. See the ticks under Runs."
            st.session_state["just_loaded"] = said
            st.session_state["loads"] = st.session_state.get("loads", 0) + 1
            st.rerun()


def main() -> None:
    heading(
        "Train",
        "Jobs run in processes of their own. They go on if you close this page or stop the server.",
    )
    if said := st.session_state.pop("just_started", None):
        st.toast(said, icon=":material/play_arrow:")
    if (dataset := choosers.choose_dataset()) is not None:
        training.offer_cancelling_all()
        training.show_jobs(finished_tunings=True)
        with refusals():
            _new_runs(forms.choose_split(dataset))
        if runs := state.workspace().runs(dataset):
            section("Runs")
            _runs(runs[::-1])
    if alone := [run for run in state.workspace().runs() if run.record.model_only]:
        _models_alone(alone[::-1])
    for problem in state.workspace().problems():
        if problem.run:
            st.warning(md(problem.message))
            if st.button(f"Delete run {md(problem.run)}"):
                confirm_deleting({problem.run: "The unreadable run"})
    _load(expanded=dataset is None)


main()
