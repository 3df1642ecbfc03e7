"""A paper's tables, by name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import get_args

import pandas as pd

from poicore import text
from poicore.errors import PoicoreError
from poicore.evaluation.comparison import Comparison
from poicore.metrics import GAINS, Spread, TableKind, checked_metrics
from poicore.report.labels import file_stem_of
from poicore.report.selection import chosen_lines, lines_of, select_lines
from poicore.report.tables import ablations, datasets, efficiency, results, revisits, tuning
from poicore.report.tables.spec import TableSpec
from poicore.report.tables.table import Table

_TABLES = {
    "results": results.results_table,
    "datasets": datasets.datasets_table,
    "ablations": ablations.ablations_table,
    "efficiency": efficiency.efficiency_table,
    "revisits": revisits.revisits_table,
    "tuning": tuning.tuning_table,
}
_METRICS = {"revisits": ("mrr",), "ablations": ("acc@1", "acc@10", "mrr")}


def comparison_table(
    comparisons: Comparison | Sequence[Comparison],
    kind: TableKind = "results",
    *,
    rows: Sequence[str] = (),
    names: Mapping[str, str] | None = None,
    metrics: Sequence[str] = (),
    spread: Spread = "seeds",
    ours: str | None = None,
) -> Table:
    """Make a `kind` of table, with a group of columns for each of the `comparisons`.

    `rows` chooses and orders the rows, by name, model or run id, and `names` maps some of them to new names. `metrics`
    are mrr, acc@K, recall@K, hr@K or ndcg@K. `spread` is seeds, interval or none. The row called `ours` goes last,
    unless `rows` places it. It is tested against the others that have the same information, and gets a line of
    improvements.
    """
    for noun, value, known in (("table", kind, _TABLES), ("spread", spread, get_args(Spread))):
        if value not in known:
            raise PoicoreError(f"There is no {noun} called {value!r}. Choose from: {', '.join(known)}.")
    shown = checked_metrics(metrics) or _METRICS.get(kind, tuple(GAINS))
    given = [comparisons] if isinstance(comparisons, Comparison) else comparisons
    every = [replace(each, metrics=shown) for each in given]
    if not every or not all(each.rows for each in every):
        raise PoicoreError("A table needs at least one run on each dataset. Train or apply a model first.")
    if kind == "ablations":
        # This table shows only runs that were trained here, and those skip no target.
        every = [each.scored_for([]) for each in every]
        lines, own = chosen_lines(lines_of(every), rows, names, ours)
    else:
        every, lines, own = select_lines(every, rows, names, ours)
    stem = file_stem_of(every) if kind == "results" else file_stem_of(every, kind)
    return _TABLES[kind](TableSpec(every, lines, own, spread, f"tab:{stem}"))


def comparisons_csv(comparisons: Sequence[Comparison]) -> str:
    return text.csv_bytes(pd.concat([comparison.table() for comparison in comparisons])).decode()
