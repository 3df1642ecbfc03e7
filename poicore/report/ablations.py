"""The ablations of a selection's own runs: the same hyperparameters and seeds, without each mechanism."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from poicore.evaluation import statistics
from poicore.evaluation.ablation import Ablation, ablation_of
from poicore.evaluation.comparison import Comparison
from poicore.evaluation.rows import Row
from poicore.report.lines import Line, model_lines
from poicore.report.selection import Selection
from poicore.runs.run import Run
from poicore.store.records import RunRecord

ABLATION_METRICS = ("acc@1", "acc@10", "mrr")


def _removed(full: RunRecord, other: RunRecord) -> Iterator[str]:
    """Yield the mechanism that the other run was retrained without, if it differs from the full one in nothing else."""
    if full.is_trained_here and other.is_trained_here and (other.model, other.code) == (full.model, full.code):
        differing = {key for key, value in other.settings.items() if value != full.settings.get(key)}
        trained_with = {key: value for key, value in (full.trained_with or {}).items() if key not in differing}
        if other.trained_with == trained_with:
            yield from (name for name, keys in other.switched_off.items() if set(keys) == differing)


def _runs_without(comparison: Comparison, full: Row) -> dict[str, dict[int, Run]]:
    """Return the runs without each mechanism, by seed."""
    found: dict[str, dict[int, Run]] = defaultdict(dict)
    for run in (run for row in comparison.all_rows for run in row.runs):
        for name in _removed(full.record, run.record):
            found[name][run.record.seed] = run
    return found


def ablations_of(selection: Selection) -> dict[tuple[Line, int], dict[str, Row]]:
    """Return each line's ablations in each comparison, by mechanism. One that lacks a seed of the line is left out."""
    found = {}
    for line in model_lines(selection.lines):
        for column, full in line.rows.items():
            seeds = [run.record.seed for run in full.runs]
            found[line, column] = {
                name: Row(f"{full.label} w/o {name}", [runs[seed] for seed in seeds], full.targets)
                for name, runs in _runs_without(selection.comparisons[column], full).items()
                if runs.keys() >= set(seeds)
            }
    return {key: own for key, own in found.items() if own}


def untrained_ablations(selection: Selection) -> dict[Line, list[Ablation]]:
    """Return the runs that lack an ablation. With a line that is ours, another counts only once it has been ablated."""
    found = {}
    for line in model_lines(selection.lines):
        is_begun = any(_runs_without(selection.comparisons[column], row) for column, row in line.rows.items())
        if is_begun or selection.ours in (None, line):
            ablations = (ablation_of(run) for row in line.rows.values() for run in row.runs)
            found[line] = [each for each in ablations if each.missing]
    return {line: own for line, own in found.items() if own}


@dataclass(frozen=True)
class Effect:
    """The change in one metric when a line's mechanism is removed."""

    line: Line
    column: int
    without: str
    row: Row
    metric: str
    p: float

    @property
    def full_value(self) -> float:
        return self.line.rows[self.column].value(self.metric)

    @property
    def value(self) -> float:
        return self.row.value(self.metric)

    @property
    def is_significant(self) -> bool:
        return self.p < statistics.SIGNIFICANT


def effects_of(selection: Selection) -> list[Effect]:
    """Test each ablation against its full model in each metric. The p-values are corrected over the table."""
    selection, found = selection.showing(ABLATION_METRICS), ablations_of(selection)
    tests = len(selection.metrics) * sum(map(len, found.values()))
    effects = []
    for (line, column), ablations in found.items():
        estimate = selection.comparisons[column].estimate
        for without, row in ablations.items():
            p_values = zip(
                selection.metrics, (estimate(row) - estimate(line.rows[column])).p_values(tests), strict=True
            )
            effects += [Effect(line, column, without, row, metric, p) for metric, p in p_values]
    corrected = statistics.holm(np.array([each.p for each in effects]))
    return [replace(each, p=float(p)) for each, p in zip(effects, corrected, strict=True)]
