"""Comparisons as CSV and LaTeX, with the paragraph, citations and commands that go with them."""

import shlex
from collections.abc import Sequence
from typing import Any

import pandas as pd

from poicore import text
from poicore.data.protocols import DESCRIPTIONS, HISTORIES, Protocol
from poicore.evaluation import statistics
from poicore.evaluation.comparison import SIGNIFICANT, Comparison, Row
from poicore.metrics import GAINS, TITLES
from poicore.models import papers
from poicore.models.config import setting_text, settings_text
from poicore.models.registry import baselines_under
from poicore.workspace.records import variant_notes
from poicore.workspace.stored_run import trained_with

_SIDE_BY_SIDE = ("acc@1", "acc@10", "mrr")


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
        r"$\geq$: a lower bound, from a short list, and never the second in that test.": any(
            row.lower_bounds for row in rows
        ),
    }
    hiding = {c.split.protocol.new_places for c in comparisons}
    unvisited = (
        ""
        if not any(hiding)
        else " that the user has not visited"
        if all(hiding)
        else r" (under new\_places, all unvisited ones)"
    )
    known = {c.split.protocol.known_only for c in comparisons}
    of_training = "" if not any(known) else " of training" if all(known) else " (under known only, those of training)"
    histories = list(dict.fromkeys(c.split.protocol.history_text for c in comparisons))
    read = histories[0] if len(histories) == 1 else f"{HISTORIES['all']}, unless the protocol says history=trajectory"
    caption = [
        f"Ranking all POIs{of_training}{unvisited} on "
        + text.listed([text.latex(f"{n} ({c.split.protocol.label})") for n, c in zip(names, comparisons, strict=True)])
        + ".",
        text.latex(f"Models read {read}."),
        "Best in bold, second underlined.",
        rf"$^{{*}}$: ahead of the second at $p<{SIGNIFICANT}$ (paired permutation test over users).",
        *text.that_hold(signs),
        *map(text.latex, variant_notes(row.record for row in rows)),
        *(text.latex(note) for comparison in comparisons for note in comparison.notes),
    ]
    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{' '.join(caption)}}}",
        rf"\label{{tab:{own_name(comparisons)}}}",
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
            earlier = sorted((trained_with(row.runs[0]) or {}).items())
            key = repr(
                (record.full_title, record.code, record.uses_target_time, sorted(record.all_settings.items()), earlier)
            )
            same.setdefault(key + (row.label if column in same.get(key, {}) else ""), {})[column] = row
    labels = [max((row.label for row in line.values()), key=len) for line in same.values()]
    for label, line in zip(labels, same.values(), strict=True):
        run = next(iter(line.values())).runs[0]
        record, trained = run.record, settings_text(trained_with(run) or {})
        details = text.that_hold(
            {settings_text(record.changed_settings): record.changed_settings, f"trained with {trained}": trained}
        )
        if labels.count(label) > 1 and details:
            label = f"{record.title} ({', '.join([*record.origin_marks, *details])})"
        cells = [_latex_cell(c, line.get(n), metric) for n, c in enumerate(comparisons) for metric in metrics]
        dagger = r"$^{\dagger}$" if record.uses_target_time else ""
        lines.append(" & ".join([f"{{{text.latex(label)}}}{dagger}", *cells]) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table*}", ""])


def _settings_in_words(protocol: Protocol) -> list[str]:
    changed, least = protocol.changed_settings(), protocol.min_trajectory
    return text.that_hold(
        {
            f"Trajectories of fewer than {least} check-ins are dropped.": least > 1,
            "Only each trajectory's last check-in is scored.": changed.get("last_only"),
            "Only targets whose user and POI occur in training are scored.": protocol.known_only,
            "Only a user's first visit to a POI is a target, in training too.": protocol.new_places,
        }
    )


def methods_paragraph(comparison: Comparison) -> str:
    split, rows = comparison.split, comparison.rows
    dataset, counts = split.dataset, split.statistics
    simulated = ", a simulated dataset" if dataset.simulated else ""
    made_by = sorted({run.record.versions.get("poicore", "?") for row in rows for run in row.runs})
    sentences = [
        f"We evaluate on {dataset.name}{simulated} ({len(dataset):,} check-ins, "
        f"{len(dataset.users):,} users, {len(dataset.pois):,} POIs) with poicore {text.listed(made_by)}.",
        f"Under the protocol ({split.protocol.label}), {DESCRIPTIONS[split.protocol.name]}.",
        *_settings_in_words(split.protocol),
        split.describe(),
        f"Every model ranks {comparison.ranked_pois} from {split.protocol.history_text}, with ties broken by POI id.",
        f"Intervals are from {statistics.RESAMPLES:,} bootstrap resamples of users.",
        *(["Validation MRR chose each model's epoch."] if counts["validation_targets"] else []),
    ]
    for row in rows:
        record = row.record
        if record.imported:
            sentences.append(f"{row.label} is scored from predictions made by another program.")
        elif record.settings:
            settings = (
                f"the defaults except {settings_text(record.changed_settings)}" if record.changed_settings else ""
            )
            seeds = f"{len(row.runs)} seeds" if len(row.runs) > 1 else "one seed"
            sentences.append(f"{row.label} uses {settings or 'the default settings'}, with {seeds}.")
        if origin := record.trained_on:
            under = Protocol(**origin.protocol).label
            sentences.append(
                f"{row.label} was trained on {origin.dataset} ({under}), and is applied with no retraining."
            )
        if earlier := trained_with(row.runs[0]):
            sentences.append(f"Its weights were trained with {settings_text(earlier)}.")
        sentences += record.variant_note
        if record.departures:
            paper = f"{record.variant_of}'s" if record.variant_of else "its"
            sentences.append(f"It departs from {paper} paper as follows: {'; '.join(record.departures)}.")
        if record.uses_target_time:
            sentences.append("It is told the time of the visit that it predicts.")
    return " ".join([*sentences, *comparison.notes])


def bibtex(comparisons: Sequence[Comparison]) -> str:
    # A run keeps the citation that it was stored with, which may have been completed since.
    records = (row.record for comparison in comparisons for row in comparison.rows)
    citations = (papers.current_citation(record.citation) for record in records if record.citation)
    return "\n\n".join(dict.fromkeys(citations))


def commands(comparison: Comparison) -> str:
    """The commands that make this table again, once the dataset is imported and any applied model is loaded."""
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

    runs = [run for row in comparison.rows for run in row.runs]
    imported, lines = [run for run in runs if run.record.imported], []
    for run in runs:
        record, options = run.record, ["--model", run.record.source or run.model, "--seed", str(run.record.seed)]
        if record.imported:
            file = f"PREDICTIONS-{run.id}.csv" if len(imported) > 1 else "PREDICTIONS.csv"
            options += _repeated("--set", record.settings) + ["--unknown-pois", "skip"] * bool(record.unknown_pois)
            lines.append(line("import-predictions", options + ["--uses-target-time"] * record.uses_target_time, file))
        elif record.trained_on:
            said = [] if record.same_users is None else [f"--{'' if record.same_users else 'no-'}same-users"]
            lines.append(line("apply", said, run=record.trained_on.run))
        elif run.model not in baselines_under(split.protocol) or record.label:
            options += ["--label", record.label] if record.label else []
            if (earlier := trained_with(run)) is None:
                lines.append(f"# Run {run.id} has the weights of a run that is gone, so this may train them otherwise.")
            options += _repeated("--set", record.changed_settings | (earlier or {}))
            lines.append(
                line("train", options + _repeated("--evaluate", {k: record.settings[k] for k in earlier or {}}))
            )
    return "\n".join(
        [*lines, line("compare", ["--format", "latex", *["--common-targets"] * comparison.is_on_common_targets])]
    )


def _repeated(flag: str, settings: dict[str, Any]) -> list[str]:
    return [word for key, value in settings.items() for word in (flag, f"{key}={setting_text(value)}")]
