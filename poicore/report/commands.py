"""The shell commands that reproduce a table."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from poicore import text
from poicore.data.split import Split
from poicore.evaluation.comparison import Comparison
from poicore.models.config import setting_text
from poicore.models.registry import baselines_under
from poicore.models.space import typed_values
from poicore.report.ablations import untrained_ablations
from poicore.report.selection import Selection
from poicore.store.records import RunRecord


def _flags(values: Mapping[str, Any]) -> Iterator[str]:
    """Yield command-line options. A list repeats its flag, a dict gives KEY=VALUE pairs, and None gives nothing."""
    for name, value in values.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            yield f"--{flag}" if value else f"--no-{flag}"
        elif isinstance(value, dict):
            yield from _flags({name: [f"{key}={setting_text(each)}" for key, each in value.items()]})
        elif value is not None:
            for each in value if isinstance(value, list) else [value]:
                yield from (f"--{flag}", str(each))


def _command(name: str, split: Split, arguments: Iterable[str], **options: Any) -> str:
    flags = list(_flags({"protocol": split.protocol.name, **split.protocol.changed_settings(), **options}))
    # A name can start with a dash only after "--".
    words = [*flags, "--", *arguments] if split.dataset.name.startswith("-") else [*arguments, *flags]
    return shlex.join(["poicore", name, *words])


def _run_command(split: Split, record: RunRecord, predictions_file: str) -> str:
    data = split.dataset.name
    if applied := record.applied:
        return _command("apply", split, [applied.sources[0].run, data], fit=applied.fit, same_users=applied.same_users)
    options: dict[str, Any] = {"model": record.source or record.model, "seed": record.seed}
    if record.imported:
        options["set"] = record.settings
        options["unknown_pois"] = "skip" if record.imported.unknown_pois else None
        options["missing"] = None if record.imported.missing == "refuse" else record.imported.missing
        options["final"] = record.imported.final or None
        options["uses_target_time"] = record.uses_target_time or None
        return _command("import-predictions", split, [data, predictions_file], **options)
    in_training = record.trained_with or {}
    # A preset changes the defaults, so every value is stated.
    settings = record.settings if record.preset else record.changed_settings
    options |= {"label": record.label, "preset": record.preset, "set": settings | in_training}
    return _command("train", split, [data], **options, evaluate={key: record.settings[key] for key in in_training})


def _run_commands(comparison: Comparison, files: Mapping[str, str]) -> Iterator[str]:
    split = comparison.split
    for row in comparison.all_rows:
        if search := row.search:
            seeds = list(dict.fromkeys([search.seed, *(run.record.seed for run in row.runs)]))
            options = {"model": row.record.source or row.record.model, "trials": len(search.trials), "seed": seeds}
            options["space"] = {key: typed_values(values) for key, values in search.space.items()}
            yield _command("tune", split, [split.dataset.name], **options, preset=search.preset, set=search.fixed)
    records = [run.record for row in comparison.all_rows if not row.search for run in row.runs]
    for record in records:
        if record.is_trained_here and record.trained_with is None:
            yield f"# Run {record.id} has the weights of a run that is gone, so this may train them differently."
        # `compare` computes the heuristic baselines itself.
        if record.model not in baselines_under(split.protocol) or record.label or not record.is_trained_here:
            yield _run_command(split, record, files.get(record.id, ""))


def reproduction_commands(selection: Selection) -> str:
    """Return the commands that make the results table again, given the datasets and any model that was applied."""
    first, *others = every = selection.comparisons
    imports = [run.id for each in every for row in each.all_rows for run in row.runs if run.record.imported]
    files = {run: f"PREDICTIONS-{run}.csv" if len(imports) > 1 else "PREDICTIONS.csv" for run in imports}
    commands = []
    for each in others:
        # `--beside` finds a split by its runs.
        commands += [*_run_commands(each, files)] or [_command("compare", each.split, [each.split.dataset.name])]
    switches = {"best": any(each.other_rows for each in every), "common_targets": first.common is not None}
    # Run ids will differ, so rows are given by name.
    table = {
        "format": "latex",
        **dict.fromkeys(text.that_hold(switches), True),
        "beside": [each.split.id for each in others],
        "row": [line.new_name or line.marked_label for line in selection.lines],
        "rename": {line.marked_label: line.new_name for line in selection.lines if line.new_name},
        "ours": selection.ours and (selection.ours.new_name or selection.ours.marked_label),
        "metric": list(selection.chosen_metrics),
        "spread": None if selection.spread == "seeds" else selection.spread,
    }
    commands += [*_run_commands(first, files), _command("compare", first.split, [first.split.dataset.name], **table)]
    return "\n".join(commands)


def ablation_commands(selection: Selection) -> list[str]:
    """Return the commands that train the ablations which the selected runs lack."""
    runs = [each.run for own in untrained_ablations(selection).values() for each in own]
    return [
        _command(
            "ablate",
            run.split,
            [run.dataset.name],
            model=run.record.source or run.model,
            seed=run.record.seed,
            set=run.record.changed_settings,
        )
        for run in runs
        if not run.record.trained_with
    ]
