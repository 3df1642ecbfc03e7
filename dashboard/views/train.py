"""Train: choose a split, models and settings; watch the jobs; keep the runs."""

import io
from typing import Any

import pandas as pd
import streamlit as st

from poicore import PoicoreError, Protocol, Run, Split, text
from poicore.data.split import FEW_TARGETS
from poicore.evaluation.comparison import marked_labels
from poicore.models.config import settings_text
from poicore.models.registry import grouped, model_class, model_names, models_in_named_files
from poicore.workspace import archive, soundness
from ui import choosers, forms, state, training, widgets
from ui.deleting import confirm_deleting
from ui.page import heading, md, refusals, section, table
from ui.view import MODELS_ALONE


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


def _new_runs(split: Split) -> None:
    with st.spinner("Loading PyTorch…"):
        from poicore.training.devices import available_devices, settle_device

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
                st.text_input, "Seeds", "seeds", help="Several, such as 0, 1, 2, give a run each.", width=140
            )
            names = sorted({name for model in models for name in kinds[model].config_class.model_fields})
            varied = widgets.one_or_none("Vary a setting", "varied", names, width=220)
            values = widgets.plain(
                st.text_input, "Its values", "varied_values", placeholder="32, 64, 128", disabled=not varied, width=220
            )
            as_published = widgets.plain(
                st.toggle, "The papers' settings", "paper_preset", help="Slower, and as published."
            )
            preset = "paper" if as_published else None
        tunable = [model for model in models if kinds[model].config_class.model_fields]
        for model, tab in zip(tunable, st.tabs([titles[model] for model in tunable]) if tunable else [], strict=True):
            with tab:
                kind = kinds[model]
                own = preset if kind.is_published() else None
                if own and kind.paper:
                    st.caption(md(kind.paper.preset_note()))
                defaults = kind.configure(kind.defaults_under(split.protocol, own), own)
                settings[model] = forms.model_form(defaults, f"{model}-paper" if own else model)
    # The settings are folded away, and may have come with a link.
    changes: dict[str, object] = {
        f"{kinds[model].title or model}: {settings_text(own)}": own for model, own in settings.items()
    }
    changes |= {"The papers' settings": preset, f"Seeds {seeds}": seeds != "0", f"{varied} over {values}": varied}
    if fault := settle_device("auto", tries=False)[1]:
        st.warning(md(fault))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        devices = available_devices()
        device = widgets.one_of(
            st.selectbox,
            "Device",
            "device",
            devices,
            format_func=lambda name: f"{name}: {devices[name]}" if name != "cpu" else "CPU",
            width=260,
        )
        if st.button("Start training", type="primary", icon=":material/play_arrow:", disabled=not models):
            vary = {varied: [value.strip() for value in values.split(",") if value.strip()]} if varied else {}
            state.workspace().queue(split, settings, seeds=_seeds(seeds), vary=vary, preset=preset, device=device)
            st.rerun()
        st.caption(md(". ".join(text.that_hold(changes)) or "Default settings") + ".")


def _download(label: str, runs: list[Run], model_only: bool, disabled: bool = False) -> None:
    def exported() -> bytes:
        state.workspace().export(runs, file := io.BytesIO(), model_only=model_only)
        return file.getvalue()

    name = f"{text.file_stem(runs[0].record.origin.dataset if runs else '')}{'-model' * model_only}.poicore"
    hint = md(archive.notice_for(runs, model_only) if runs and not disabled else archive.NOTICE)
    st.download_button(
        label, exported, name, icon=":material/download:", disabled=disabled, help=hint, on_click="ignore"
    )


def _details(run: Run) -> None:
    record = run.record
    if record.curves:
        training.show_curves(record.curves, run.id)
    settings = settings_text(record.settings)
    where = record.trained_on.dataset if record.trained_on else record.device_name
    lines = text.that_hold(
        {
            f"Trained on {where}. Epoch {record.best_epoch} of {record.epochs} was kept.": record.epochs,
            **{f"{name}: {value:.4f}": True for name, value in record.measures.items()},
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
        ticked = (next((run for run in runs if run.record.curves), runs[0]).id,)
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
            "Epochs": run.record.epochs or None,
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
            soundness.check_run(run)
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
            said = f"Loaded {titles}, with no check-ins. Bring some, or make a visitor."
            if not run.record.model_only:
                state.choose(dataset=run.record.dataset, run=run.id, ticked=[each.id for each in (run, *others)])
                said = f"Loaded {titles}, on {run.record.dataset}. See the ticks under Runs."
            st.session_state["just_loaded"] = said
            st.session_state["loads"] = st.session_state.get("loads", 0) + 1
            st.rerun()


def main() -> None:
    heading(
        "Train",
        "Jobs run in their own process, one after another. They go on if you close this page or stop the server.",
    )
    if (dataset := choosers.choose_dataset()) is not None:
        training.show_jobs()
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
