"""The cells and caption sentences that several tables share."""

from collections.abc import Sequence
from dataclasses import replace

from poicore import text
from poicore.evaluation import statistics
from poicore.evaluation.rows import Row, has_seeds
from poicore.metrics import NEW, metric_text
from poicore.report.labels import merged_sentences
from poicore.report.lines import Line
from poicore.report.section.evaluation import common_sentences
from poicore.report.section.models import coverage_sentences
from poicore.report.selection import Selection
from poicore.report.tables.table import Cell

_TIMED = "Given the time of the next check-in"


def name_cell(name: str, row: Row) -> Cell:
    return Cell(name, mark="†" if row.record.uses_target_time else "")


def metric_cells(selection: Selection, column: int, rows: Sequence[Row]) -> dict[tuple[Row, str], Cell]:
    """Return each row's value and spread in each metric."""
    cells = {}
    comparison = replace(selection.comparisons[column], rows=list(rows))
    for row in rows:
        for metric in selection.metrics:
            spread = ""
            if selection.spread == "interval":
                # Without the leading zeros, six metrics fit a page of LNCS.
                spread = "[{:.3f}, {:.3f}]".format(*comparison.intervals[row.label][metric]).replace("0.", ".")
            elif selection.spread == "seeds" and (deviation := row.deviation(metric)) is not None:
                spread = f"±{deviation:.4f}"
            cells[row, metric] = Cell(metric_text(row.value(metric), row.is_lower_bound(metric)), spread=spread)
    return cells


def titled_lines(selection: Selection) -> list[tuple[str, list[Line]]]:
    """Divide the lines, in their order, under titles. Families are named only if that order keeps each together."""
    titled: list[tuple[str, list[Line]]] = []
    for line in selection.lines:
        title = line.family if line in selection.baselines else ""
        title = _TIMED if line.record.uses_target_time and len(selection.blocks) > 1 else title
        if not titled or titled[-1][0] != title:
            titled.append((title, []))
        titled[-1][1].append(line)
    if len(dict(titled)) == len(titled):
        return titled
    return list(zip(("", _TIMED), selection.blocks, strict=False))


def targets_sentences(selection: Selection) -> list[str]:
    """Say which test instances are left out, or are misses by necessity."""
    said = {}
    for column, comparison in enumerate(selection.comparisons):
        said[column] = common_sentences(comparison)
        for line, row in selection.rows_on(column).items():
            said[column] += coverage_sentences(line.name, row)
    return merged_sentences(selection.comparisons, said)


def best_sentence(selection: Selection) -> str:
    rule = "the best result is in bold and the second best is underlined"
    ranked = [block for block in selection.blocks if len(block) > 1]
    if len(selection.blocks) > len(ranked) == 1:
        return f"Among the models {'with' if ranked[0][0].record.uses_target_time else 'without'} †, {rule}."
    return f"{rule.capitalize()}{', separately for the models with and without †' * (len(ranked) > 1)}."


def spread_sentences(selection: Selection, rows: Sequence[Row]) -> list[str]:
    counts = text.listed(list(map(str, sorted({len(row.runs) for row in rows} - {1}))), "or")
    if selection.spread == "seeds":
        return [f"± gives the standard deviation over {counts} seeds."] if counts else []
    sources = statistics.sources(has_seeds(rows))
    return [f"Brackets give the 95% confidence interval over {sources}."] if selection.spread == "interval" else []


def significance(rows: Sequence[Row], tests: int) -> str:
    """Describe a table's tests, in parentheses."""
    correction = f", Holm-corrected for {tests} tests" if tests > 1 else ""
    return f"(p < {statistics.SIGNIFICANT}, paired test over {statistics.sources(has_seeds(rows))}{correction})"


def legend(rows: Sequence[Row], metrics: Sequence[str] = ()) -> list[str]:
    """Explain the marks on these rows."""
    has_bounds = any(row.is_lower_bound(metric) for row in rows for metric in metrics)
    sentences = {
        "Models marked † are given the time of the next check-in.": any(r.record.uses_target_time for r in rows),
        "New: only POIs that the user had not visited before the test set.": any(n.startswith(NEW) for n in metrics),
        "For log loss, lower is better.": "logloss" in metrics,
        "≥ marks a lower bound, from truncated lists of predictions.": has_bounds,
    }
    return text.that_hold(sentences)
