"""Comparisons as CSV and LaTeX, with the paragraph, citations and commands that go with them."""

import shlex
from collections.abc import Sequence

import pandas as pd

from poicore import text
from poicore.data.protocols import DESCRIPTIONS
from poicore.evaluation import statistics
from poicore.evaluation.comparison import SIGNIFICANT, Comparison, Row, setting_text
from poicore.metrics import GAINS, TITLES

_SIDE_BY_SIDE = ("acc@1", "acc@10", "mrr")


def as_csv(comparisons: Sequence[Comparison]) -> str:
    return text.csv_bytes(pd.concat([comparison.table() for comparison in comparisons])).decode()


def marked_label(row: Row) -> str:
    return row.record.marked(row.label)


def _latex_cell(comparison: Comparison, row: Row | None, metric: str) -> str:
    if row is None:
        return "--"
    shown = f"{row.metrics[metric]:.4f}"
    place = sorted({f"{other.metrics[metric]:.4f}" for other in comparison.rows}, reverse=True).index(shown)
    cell = (rf"\textbf{{{shown}}}", rf"\underline{{{shown}}}", shown)[min(place, 2)]
    bound = r"$\geq$" if metric in row.lower_bounds else ""
    lead = r"$^{*}$" if comparison.significant_leads.get(metric) == row.label else ""
    spread = rf"{{\scriptsize$\pm${row.spread[metric]:.4f}}}" if row.spread else ""
    return bound + cell + lead + spread


def as_latex(comparisons: Sequence[Comparison], metrics: Sequence[str] | None = None) -> str:
    """A booktabs table, with a group of columns for each comparison."""
    metrics = metrics or (tuple(GAINS) if len(comparisons) == 1 else _SIDE_BY_SIDE)
    width, rows = len(metrics), [row for comparison in comparisons for row in comparison.rows]
    names = [c.split.dataset.label for c in comparisons]
    signs = {
        r"$^{\dagger}$: told the target's time.": any(row.record.uses_target_time for row in rows),
        r"$\pm$: standard deviation over seeds.": any(row.spread for row in rows),
        r"$\geq$: a lower bound, from a short list.": any(row.lower_bounds for row in rows),
    }
    caption = [
        "Ranking all POIs on "
        + text.listed([text.latex(f"{n} ({c.split.protocol.label})") for n, c in zip(names, comparisons, strict=True)])
        + ".",
        "Best in bold, second underlined.",
        rf"$^{{*}}$: ahead of the second at $p<{SIGNIFICANT}$ (paired permutation test over users).",
        *text.that_hold(signs),
        *(text.latex(note) for comparison in comparisons for note in comparison.notes),
    ]
    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{' '.join(caption)}}}",
        rf"\begin{{tabular}}{{l{'c' * width * len(comparisons)}}}",
        r"\toprule",
        " & ".join(["", *(rf"\multicolumn{{{width}}}{{c}}{{{text.latex(name)}}}" for name in names)]) + r" \\",
        "".join(rf"\cmidrule(lr){{{2 + n * width}-{1 + (n + 1) * width}}}" for n in range(len(comparisons))),
        " & ".join(["Model", *[TITLES[metric] for metric in metrics] * len(comparisons)]) + r" \\",
        r"\midrule",
    ]
    # Rows share a line only if their settings are the same, so that a label means one thing across the table.
    same: dict[str, dict[int, Row]] = {}
    for column, comparison in enumerate(comparisons):
        for row in comparison.rows:
            record = row.record
            key = repr((record.title, record.uses_target_time, sorted(record.settings.items())))
            same.setdefault(key + (row.label if column in same.get(key, {}) else ""), {})[column] = row
    labels = [max((row.label for row in line.values()), key=len) for line in same.values()]
    for label, line in zip(labels, same.values(), strict=True):
        record = next(iter(line.values())).record
        if labels.count(label) > 1 and record.changed_settings:
            label = f"{record.title} ({_settings(record.changed_settings)})"
        cells = [_latex_cell(c, line.get(n), metric) for n, c in enumerate(comparisons) for metric in metrics]
        dagger = r"$^{\dagger}$" if record.uses_target_time else ""
        lines.append(" & ".join([f"{{{text.latex(label)}}}{dagger}", *cells]) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table*}", ""])


def _settings(settings: dict) -> str:
    return ", ".join(f"{key}={setting_text(value)}" for key, value in settings.items())


def methods_paragraph(comparison: Comparison) -> str:
    split, rows = comparison.split, comparison.rows
    dataset, counts = split.dataset, split.statistics
    simulated = ", a simulated dataset" if dataset.simulated else ""
    made_by = sorted({run.record.versions.get("poicore", "?") for row in rows for run in row.runs})
    sentences = [
        f"We evaluate on {dataset.name}{simulated} ({len(dataset):,} check-ins, "
        f"{len(dataset.users):,} users, {len(dataset.pois):,} POIs) with poicore {text.listed(made_by)}.",
        f"Under the protocol ({split.protocol.label}), {DESCRIPTIONS[split.protocol.name]}.",
        split.describe(),
        f"Every model ranks all {counts['pois']:,} POIs from the user's earlier check-ins, with ties broken by POI id.",
        f"Intervals are from {statistics.RESAMPLES:,} bootstrap resamples of users.",
        *(["Validation MRR chose each model's epoch."] if counts["validation_targets"] else []),
    ]
    for row in rows:
        record = row.record
        if record.imported:
            sentences.append(f"{row.label} is scored from predictions made by another program.")
        elif record.settings:
            settings = f"the defaults except {_settings(record.changed_settings)}" if record.changed_settings else ""
            seeds = f"{len(row.runs)} seeds" if len(row.runs) > 1 else "one seed"
            sentences.append(f"{row.label} uses {settings or 'the default settings'}, with {seeds}.")
        if record.departures:
            sentences.append(f"It departs from its paper as follows: {'; '.join(record.departures)}.")
        if record.uses_target_time:
            sentences.append("It is told the time of the visit that it predicts.")
    return " ".join([*sentences, *comparison.notes])


def bibtex(comparisons: Sequence[Comparison]) -> str:
    citations = (row.record.citation for comparison in comparisons for row in comparison.rows)
    return "\n\n".join(dict.fromkeys(filter(None, citations)))


def commands(comparison: Comparison) -> str:
    """The commands that make this table again, once the dataset is imported."""
    split = comparison.split
    on_split = [split.dataset.name, "--protocol", split.protocol.name]
    for key, value in split.protocol.changed_settings().items():
        flag = key.replace("_", "-")
        on_split += [f"--{'' if value else 'no-'}{flag}"] if isinstance(value, bool) else [f"--{flag}", str(value)]
    lines = []
    for record in (
        run.record for row in comparison.rows for run in row.runs if run.record.imported or run.record.settings
    ):
        options = ["--model", record.model, "--seed", str(record.seed)]
        if record.imported:
            told = ["--uses-target-time"] if record.uses_target_time else []
            lines.append(["import-predictions", on_split[0], "PREDICTIONS.csv", *on_split[1:], *options, *told])
        else:
            changed = [f"{key}={setting_text(value)}" for key, value in record.changed_settings.items()]
            lines.append(["train", *on_split, *options, *(word for pair in changed for word in ("--set", pair))])
    lines.append(["compare", *on_split, "--format", "latex"])
    return "\n".join(shlex.join(["poicore", *line]) for line in lines)
