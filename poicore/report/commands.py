"""The shell commands that reproduce a table."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from poicore import text
from poicore.data.split import Split
from poicore.evaluation.comparison import Comparison
from poicore.models.config import setting_text
from poicore.models.registry import baselines_under
from poicore.report.selection import find_line, lines_of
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
        options["uses_target_time"] = record.uses_target_time or None
        return _command("import-predictions", split, [data, predictions_file], **options)
    in_training = record.trained_with or {}
    options |= {"label": record.label, "set": record.changed_settings | in_training}
    return _command("train", split, [data], **options, evaluate={key: record.settings[key] for key in in_training})


def _run_commands(comparison: Comparison) -> Iterator[str]:
    split = comparison.split
    for row in comparison.all_rows:
        if search := row.search:
            seeds = list(dict.fromkeys([search.seed, *(run.record.seed for run in row.runs)]))
            options = {"model": row.record.source or row.record.model, "trials": len(search.trials), "seed": seeds}
            yield _command("tune", split, [split.dataset.name], **options, preset=search.preset, set=search.fixed)
    records = [run.record for row in comparison.all_rows if not row.search for run in row.runs]
    imports = sum(bool(record.imported) for record in records)
    for record in records:
        if record.is_trained_here and record.trained_with is None:
            yield f"# Run {record.id} has the weights of a run that is gone, so this may train them differently."
        # `compare` computes the heuristic baselines itself.
        if record.model not in baselines_under(split.protocol) or record.label or not record.is_trained_here:
            yield _run_command(split, record, f"PREDICTIONS-{record.id}.csv" if imports > 1 else "PREDICTIONS.csv")


def reproduction_commands(
    comparisons: Comparison | Sequence[Comparison], metrics: Sequence[str] = (), spread: str = "seeds", **choice: Any
) -> str:
    """Return the commands that make a table again, once the datasets are imported and any applied model is loaded.

    `choice` has the `rows`, `names` and `ours` of `comparison_table`.
    """
    first, *others = every = [comparisons] if isinstance(comparisons, Comparison) else comparisons
    lines = lines_of(every)
    names = choice.get("names", {})

    def name(row: str) -> str:
        # Run ids will differ, so rows are given by name.
        return row if row in names.values() else find_line(lines, row).marked_name

    switches = text.that_hold({"best": first.other_rows, "common_targets": first.common is not None})
    table = {
        "format": "latex",
        **dict.fromkeys(switches, True),
        "beside": [each.split.id for each in others],
        "row": list(map(name, choice.get("rows", ()))),
        "rename": {name(old): new for old, new in names.items()},
        "ours": name(choice["ours"]) if choice.get("ours") else None,
        "metric": list(metrics),
        "spread": None if spread == "seeds" else spread,
    }
    runs = [command for comparison in (*others, first) for command in _run_commands(comparison)]
    return "\n".join([*runs, _command("compare", first.split, [first.split.dataset.name], **table)])
