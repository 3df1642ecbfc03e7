"""Train: choose a split, models and hyperparameters, watch the jobs, and manage the runs."""

import io
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

from poicore import PoicoreError, Protocol, Run, Split, text
from poicore.data.split import FEW_TARGETS
from poicore.evaluation.labels import marked_labels
from poicore.metrics import TITLES
from poicore.models.config import settings_text
from poicore.models.registry import grouped, model_class, model_names, models_in_named_files, preset_for
from poicore.models.space import space_of, space_text
from ui import state, training
from ui.choice import Choice, Names
from ui.controls import forms, placement, run_selector, widgets
from ui.controls.delete_dialog import confirm_deleting
from ui.page import GIVEN_TIME_NOTE, download, heading, md, refusals, section, table
from ui.selection import DATASET, MODELS_ALONE

_MODELS = Choice("models", Names, ("stan",))
_SEEDS = Choice("seeds", str, "0")
_VARIED = Choice("varied", str)
_VARIED_VALUES = Choice("varied_values", str, "")
_PAPER_PRESET = Choice("paper_preset", bool, False)
_GPU_PRESET = Choice("gpu_preset", bool, False)
_TRIALS = Choice("trials", int, 1, limits=(1, 10_000))
_TICKED = Choice("ticked", Names, owner=DATASET)
_TRIALS_HELP = (
    "With more than one, each model gets this many trials on the validation set, the first with its defaults. Only the "
    "best is trained with every seed and tested. Hyperparameters that you changed are not searched."
)
_PRESETS = {"paper": "The papers' hyperparameters", "gpu": "GPU preset"}


def _seeds(typed: str) -> list[int]:
    words = typed.replace(",", " ").split()
    if not words or not all(word.isdecimal() for word in words):
        raise PoicoreError(f"The seeds {typed!r} are not whole numbers. Write them as 0, 1, 2.")
    return list(map(int, words))


def _choose_models(titles: dict[str, str]) -> list[str]:
    """Choose models from a row of pills for each group."""
    rows = st.container(horizontal=True, gap="medium"), st.container(horizontal=True, gap="medium")
    for number, (group, names) in enumerate(grouped(titles).items()):

        def changed(chosen: list[str], names: list[str] = names) -> None:
            _MODELS.set([*(name for name in _MODELS.value if name not in names), *chosen])

        with rows[number > 1]:
            widgets.some_of(group, _MODELS, names, pills=True, format_func=titles.get, on_change=changed)
    st.caption(
        "STAN and AutoMTN are the published models, and the ones to cite. STAN+ and AutoMTN+ are poicore's variants "
        "for case studies, in which the papers' mechanisms decide the weights of past check-ins."
    )
    return [name for name in dict.fromkeys(_MODELS.value) if name in titles]


def _choose_preset() -> str | None:
    """Choose at most one preset."""

    def turn(preset: str, is_on: bool) -> None:
        state.choose(paper_preset=is_on and preset == "paper", gpu_preset=is_on and preset == "gpu")

    hint = "As published, and slower."
    widgets.plain(st.toggle, _PRESETS["paper"], _PAPER_PRESET, help=hint, on_change=partial(turn, "paper"))
    hint = "Fewer and larger batches, with about the same accuracy."
    widgets.plain(st.toggle, _PRESETS["gpu"], _GPU_PRESET, help=hint, on_change=partial(turn, "gpu"))
    return "paper" if _PAPER_PRESET.value else "gpu" if _GPU_PRESET.value else None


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
    with st.expander("Hyperparameters, seeds and grid"):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            seeds = widgets.plain(st.text_input, "Seeds", _SEEDS, help="One run for each, such as 0, 1, 2.", width=110)
            names = sorted({name for model in models for name in kinds[model].config_class.model_fields})
            varied = widgets.one_or_none("Vary a hyperparameter", _VARIED, names, width=190)
            values = widgets.plain(
                st.text_input, "Its values", _VARIED_VALUES, placeholder="32, 64, 128", disabled=not varied, width=150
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
    # The hyperparameters are folded away, and may have come with a link.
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
    placement.slurm_form()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        device, is_gpu = placement.choose_device(available_devices())
        trials = widgets.plain(st.number_input, "Tuning trials", _TRIALS, help=_TRIALS_HELP, width=140)
        action = "Start tuning" if trials > 1 else "Start training"
        starts = st.button(action, type="primary", icon=":material/play_arrow:", disabled=not models)
        st.caption(md(". ".join(text.that_hold(changes)) or "Default hyperparameters") + ".")
    if is_gpu and not preset and any(preset_for(kinds[model], "gpu") for model in models):
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            st.caption("The default batches are too small to keep a GPU busy.", width="content")
            st.button(
                "Use the GPU preset", type="tertiary", icon=":material/bolt:", on_click=_GPU_PRESET.set, args=(True,)
            )
    for model in models if trials > 1 else []:
        space = space_text({key: own for key, own in space_of(kinds[model]).items() if key not in settings[model]})
        st.caption(f"**{titles[model]}** searches {md(text.listed(space) or 'nothing')}.")
    if not starts:
        return
    if trials > 1 and varied:
        raise PoicoreError("Tuning chooses the values itself. Clear “Vary a hyperparameter”, or use one trial.")
    workspace = state.workspace()
    options: dict[str, Any] = {"seeds": _seeds(seeds), "preset": preset, "device": device, **placement.chosen()}
    vary = {varied: [value.strip() for value in values.split(",") if value.strip()]} if varied else {}
    st.session_state["just_started"] = training.start(
        lambda: (
            [workspace.queue_tuning(split, settings, trials=trials, **options)]
            if trials > 1
            else workspace.queue(split, settings, vary=vary, **options)
        )
    )
    st.rerun()


def _download(label: str, runs: list[Run], model_only: bool, disabled: bool = False) -> None:
    def exported() -> bytes:
        state.workspace().export(runs, file := io.BytesIO(), model_only=model_only)
        return file.getvalue()

    stem = text.file_stem(runs[0].record.training_sets[0].dataset if runs else "")
    hint = md(state.workspace().export_notice(runs, model_only))
    download(
        label, exported, f"{stem}-model.poicore" if model_only else f"{stem}.poicore", disabled=disabled, help=hint
    )


def _details(run: Run) -> None:
    record = run.record
    if record.training.curves:
        training.show_curves(record.training.curves, run.id)
    settings = settings_text(record.settings)
    search = run.search()
    where = record.applied.sources[0].dataset if record.applied and record.holds_source_model else record.device_name
    kept = f"Epoch {record.training.best_epoch} of {record.training.epochs} was kept."
    lines = text.that_hold(
        {
            f"Trained on {where}. {kept}": record.training.epochs,
            **{f"{name}: {value:.4f}": True for name, value in record.measures.items()},
            f"The best of {search and len(search.trials)} tuning trials. See Hyperparameters on Compare.": search,
            f"Hyperparameters: {settings}": settings,
            f"Deviations from the paper: {'; '.join(record.departures)}.": record.departures,
        }
    )
    st.caption("  \n".join(map(md, [*record.variant_note, *lines, *record.notes])))
    training.show_log(run.id)


def _tick_runs(rows: pd.DataFrame, runs: list[Run]) -> list[Run]:
    """Show the table of runs, and return the ticked ones. Ticks are kept by id, since adding a run moves the rows."""
    if _TICKED.value is None:
        _TICKED.settle([next((run for run in runs if run.record.training.curves), runs[0]).id])
    ids = [run.id for run in runs]
    key = widgets.key_of("runs", ids)
    ticked_rows = [row for row, run in enumerate(ids) if run in _TICKED.value]

    def changed() -> None:
        _TICKED.set([ids[row] for row in st.session_state[key]["selection"]["rows"]])

    table(rows, key=key, on_select=changed, selection_default={"selection": {"rows": ticked_rows}})
    return [runs[row] for row in ticked_rows]


def _runs(runs: list[Run]) -> None:
    rows = [
        {
            "Run": run.id,
            "Model": label,
            "Protocol": Protocol(**run.record.protocol).label,
            "Seed": run.record.seed,
            **{TITLES[metric]: run.record.metric_text(metric) for metric in ("acc@1", "acc@10", "mrr")},
            "Epochs": run.record.training.epochs or None,
            "Note": "too few targets" if run.record.test_targets < FEW_TARGETS else None,
        }
        for run, label in zip(runs, marked_labels(runs), strict=True)
    ]
    chosen = _tick_runs(pd.DataFrame(rows).dropna(axis=1, how="all"), runs)
    st.caption(f"Test metrics, newest run first. {GIVEN_TIME_NOTE} Tick runs to download or delete them.")
    # A download that fails cannot say why.
    are_sound = bool(chosen)
    for run in chosen:
        try:
            state.workspace().check_run(run)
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
    section("Models without check-ins")
    for run, label in zip(runs, marked_labels(runs), strict=True):
        with st.container(horizontal=True, vertical_alignment="center", border=True):
            there = f"MRR {run.record.metric_text('mrr', 3)} on its original dataset, run {run.id}"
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
        if file := st.file_uploader("A file from Download, or from `poicore export`", key=widgets.upload_key("load")):
            with st.spinner("Checking the file…"):
                run, *others = state.workspace().load(file)
            titles = text.listed([each.record.full_title for each in (run, *others)])
            said = f"Loaded {titles}, with no check-ins. Upload check-ins on Data, or enter a few by hand."
            if not run.record.model_only:
                state.choose(dataset=run.record.dataset, run=run.id, ticked=[each.id for each in (run, *others)])
                said = f"Loaded {titles}, on {run.record.dataset}. The loaded runs are ticked under Runs."
            st.session_state["just_loaded"] = said
            widgets.clear_uploads()
            st.rerun()


def main() -> None:
    heading("Train", "Jobs run in their own processes, and continue if you close this page or stop the server.")
    if said := st.session_state.pop("just_started", None):
        st.toast(said, icon=":material/play_arrow:")
    if (dataset := run_selector.choose_dataset()) is not None:
        training.offer_cancelling_all()
        training.show_jobs(finished_tunings=True)
        with refusals():
            _new_runs(forms.choose_split(dataset))
        if runs := state.workspace().runs(dataset):
            section("Runs")
            _runs(runs[::-1])
    if alone := run_selector.models_alone():
        _models_alone(alone[::-1])
    for problem in state.workspace().problems():
        if problem.run:
            st.warning(md(problem.message))
            if st.button(f"Delete run {md(problem.run)}"):
                confirm_deleting({problem.run: "The unreadable run"})
    _load(expanded=dataset is None)


if __name__ == "__main__":
    main()
