"""What goes with a comparison into a paper: names for its files and charts, its citations and its commands."""

import shlex
from collections.abc import Sequence
from typing import Any

import pandas as pd

from poicore import text
from poicore.evaluation.comparison import Comparison
from poicore.evaluation.rows import Row
from poicore.metrics import TITLES
from poicore.models import papers
from poicore.models.config import setting_text
from poicore.models.registry import baselines_under
from poicore.report.lines import Line, find_line, lines_of


def own_name(comparisons: Sequence[Comparison], *more: object) -> str:
    """For files and labels, so that those of other data or protocols do not overwrite them."""
    splits = [part for each in comparisons for part in (each.split.dataset.name, each.split.protocol.label)]
    return text.distinct_stem(*splits, *more)


def as_csv(comparisons: Sequence[Comparison]) -> str:
    return text.csv_bytes(pd.concat([comparison.table() for comparison in comparisons])).decode()


def marked_label(row: Row, metric: str | None = None) -> str:
    """With a `metric`, for a chart of it. A lower bound is marked."""
    return ("≥ " if metric in row.lower_bounds else "") + row.record.marked(row.label)


def axis_title(rows: Sequence[Row], metric: str) -> str:
    bounded = any(metric in row.lower_bounds for row in rows)
    return f"Test {TITLES[metric]}" + (" (≥: a lower bound)" if bounded else "")


def bibtex(lines: Sequence[Line]) -> str:
    rows = [row for line in lines for row in line.rows.values()]
    records = (row.record for row in rows)
    citations = (record.citation for record in records if record.citation)
    searched = [papers.OPTUNA.bibtex] * any(row.search for row in rows)
    return "\n\n".join(dict.fromkeys([*citations, *searched]))


def table_flags(comparisons: Sequence[Comparison], metrics: Sequence[str], spread: str, **choice: Any) -> list[str]:
    """For the first comparison's command. `choice` has rows, names and ours, which go by the rows' own names."""
    lines = lines_of(comparisons)

    def name(row: str) -> str:
        is_new = row in choice.get("names", {}).values()
        return row if is_new else find_line(lines, row).marked_name

    renames = [f"{name(old)}={new}" for old, new in choice.get("names", {}).items()]
    flags = {"--beside": [each.split.id for each in comparisons[1:]], "--row": list(map(name, choice.get("rows", ())))}
    flags |= {"--rename": renames, "--ours": [name(each) for each in [choice.get("ours")] if each]}
    flags |= {"--metric": list(metrics), "--spread": [spread] * (spread != "seeds")}
    return [word for flag, values in flags.items() for value in values for word in (flag, value)]


def commands(comparison: Comparison, flags: Sequence[str] | None = ()) -> str:
    """The commands that make this table again, once the dataset is imported and any applied model is loaded.

    The last one takes the `flags`, and with None is left out.
    """
    split = comparison.split
    on_split = ["--protocol", split.protocol.name]
    for key, value in split.protocol.changed_settings().items():
        flag = key.replace("_", "-")
        on_split += [f"--{'' if value else 'no-'}{flag}"] if isinstance(value, bool) else [f"--{flag}", str(value)]

    def line(command: str, options: list[str], *files: str, run: str = "") -> str:
        named, options = [*filter(None, [run]), split.dataset.name, *files], [*on_split, *options]
        # Only after "--" can a name start with a dash.
        words = [*options, "--", *named] if split.dataset.name.startswith("-") else [*named, *options]
        return shlex.join(["poicore", command, *words])

    runs, lines = [run for row in comparison.all_rows if not row.search for run in row.runs], []
    for row in comparison.all_rows:
        if search := row.search:
            options = ["--model", row.record.source or row.record.model, "--trials", str(len(search.trials))]
            for seed in dict.fromkeys([search.seed, *(run.record.seed for run in row.runs)]):
                options += ["--seed", str(seed)]
            options += ["--preset", search.preset] if search.preset else []
            lines.append(line("tune", options + _repeated("--set", search.fixed)))
    imported = [run for run in runs if run.record.imported]
    for run in runs:
        record, options = run.record, ["--model", run.record.source or run.model, "--seed", str(run.record.seed)]
        if record.imported:
            file = f"PREDICTIONS-{run.id}.csv" if len(imported) > 1 else "PREDICTIONS.csv"
            options += _repeated("--set", record.settings) + ["--unknown-pois", "skip"] * bool(
                record.imported.unknown_pois
            )
            options += ["--missing", record.imported.missing] * (record.imported.missing != "refuse")
            lines.append(line("import-predictions", options + ["--uses-target-time"] * record.uses_target_time, file))
        elif record.applied:
            said = (
                []
                if record.applied.same_users is None
                else [f"--{'' if record.applied.same_users else 'no-'}same-users"]
            )
            lines.append(
                line("apply", ["--fit", record.applied.fit or "embeddings", *said], run=record.applied.sources[0].run)
            )
        elif run.model not in baselines_under(split.protocol) or record.label:
            options += ["--label", record.label] if record.label else []
            if (earlier := run.record.trained_with) is None:
                lines.append(f"# Run {run.id} has the weights of a run that is gone, so this may train them otherwise.")
            options += _repeated("--set", record.changed_settings | (earlier or {}))
            lines.append(
                line("train", options + _repeated("--evaluate", {k: record.settings[k] for k in earlier or {}}))
            )
    switches = text.that_hold({"--best": comparison.passed_over, "--common-targets": comparison.common is not None})
    return "\n".join(lines + ([] if flags is None else [line("compare", ["--format", "latex", *switches, *flags])]))


def all_commands(comparisons: Sequence[Comparison], flags: Sequence[str]) -> str:
    return "\n".join(
        filter(None, [*(commands(each, None) for each in comparisons[1:]), commands(comparisons[0], flags)])
    )


def _repeated(flag: str, settings: dict[str, Any]) -> list[str]:
    return [word for key, value in settings.items() for word in (flag, f"{key}={setting_text(value)}")]
