"""How far our model, or else the best one, is ahead of the others. The results table and its text share these tests."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product

import numpy as np

from poicore.evaluation import statistics
from poicore.metrics import direction_of
from poicore.report.lines import Line
from poicore.report.selection import Selection


@dataclass(frozen=True)
class Lead:
    """One line against the best of the others that have the same information, on one dataset and in one metric."""

    line: Line
    best: Line
    metric: str
    value: float
    best_value: float
    bound: str
    """≥ if the line's value is a lower bound, and ≤ if another's is. They qualify the improvement."""
    p: float
    """If the line is ahead, the largest p-value against any other. If it is behind, that against the best."""

    @property
    def sign(self) -> int:
        """1 if the line is ahead, -1 if it is behind, and 0 if the two values print alike."""
        return int(np.sign(round(self.value, 4) - round(self.best_value, 4))) * direction_of(self.metric)

    @property
    def is_significant(self) -> bool:
        return self.p < statistics.SIGNIFICANT

    @property
    def improvement(self) -> float | None:
        if not self.best_value or len(self.bound) > 1:
            return None
        return direction_of(self.metric) * (self.value / self.best_value - 1) + 0.0


Leads = dict[tuple[int, Line, str], Lead]
"""By comparison, tested line and metric."""


def _lead(selection: Selection, column: int, line: Line, others: list[Line], metric: str, tests: int) -> Lead:
    row = line.rows[column]
    best = max(others, key=lambda other: other.rows[column].merit(metric))
    exact = [other for other in others if not other.rows[column].is_lower_bound(metric)]
    bound = ("≥" if row.is_lower_bound(metric) else "") + ("≤" if len(exact) < len(others) else "")
    lead = Lead(line, best, metric, row.value(metric), best.rows[column].value(metric), bound, np.nan)
    # A lower bound proves nothing about the row that has it being behind.
    if not (against := exact if lead.sign >= 0 else [] if row.is_lower_bound(metric) else [best]):
        return lead
    own, *theirs = (selection.comparisons[column].estimate(each.rows[column], [metric]) for each in (line, *against))
    differences = statistics.Estimate.joined([own - each for each in theirs])
    return replace(lead, p=float(differences.p_values(tests).max()) if lead.sign else 1.0)


@lru_cache(maxsize=1)
def leads_of(selection: Selection) -> Leads:
    """Test ours against the baselines, or else the best line of each block. P-values are corrected over the table."""
    ours = selection.ours
    blocks = [block for block in selection.blocks if not ours or ours in block]
    cells = list(product(blocks, range(len(selection.comparisons)), selection.metrics))
    leads: Leads = {}
    for block, column, metric in cells:
        values = {line: line.rows[column].merit(metric) for line in block if column in line.rows}
        tested = ours or max(values, key=values.__getitem__, default=None)
        others = [line for line in values if line is not tested and line in selection.baselines]
        if tested in values and others:
            leads[column, tested, metric] = _lead(selection, column, tested, others, metric, len(cells))
    corrected = statistics.holm(np.array([lead.p for lead in leads.values()]))
    return {key: replace(lead, p=float(p)) for (key, lead), p in zip(leads.items(), corrected, strict=True)}
