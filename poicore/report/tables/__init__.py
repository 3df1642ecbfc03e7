"""A paper's tables, by name."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

import pandas as pd

from poicore import text
from poicore.errors import PoicoreError
from poicore.evaluation.comparison import Comparison
from poicore.metrics import Spread, TableKind
from poicore.report.selection import Selection
from poicore.report.tables import ablations, datasets, deviations, efficiency, groups, results, tuning
from poicore.report.tables.table import NothingToShow, Table

_TABLES: dict[str, Callable[[Selection], Table]] = {
    "results": results.results_table,
    "datasets": datasets.datasets_table,
    "ablations": ablations.ablations_table,
    "efficiency": efficiency.efficiency_table,
    **{kind: partial(groups.groups_table, kind=kind) for kind in groups.GROUPINGS},
    "tuning": tuning.tuning_table,
    "deviations": deviations.deviations_table,
}


def table_of(selection: Selection, kind: str) -> Table:
    if kind not in _TABLES:
        raise PoicoreError(f"There is no table called {kind!r}. Choose from: {', '.join(_TABLES)}.")
    return _TABLES[kind](selection)


def tables_of(selection: Selection) -> dict[str, Table]:
    """Return every table that the selection has runs for, as they go together in a paper."""
    tables = {}
    for kind in _TABLES:
        with suppress(NothingToShow):
            tables[kind] = table_of(selection.in_headline() if kind in groups.GROUPINGS else selection, kind)
    return tables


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

    `rows` chooses and orders the rows, by name, model or run id, and `names` maps some of them to new names. By
    default the rows are all but the ablations. `metrics` are mrr, or acc, recall, hr, precision, ndcg, mrr or map with
    @K. `spread` is seeds, interval or none. The row called `ours` goes last, unless `rows` places it. It is tested
    against the other models that have the same information, and gets a line of improvements.
    """
    return table_of(Selection.of(comparisons, rows, names, ours, metrics, spread), kind)


def comparisons_csv(comparisons: Sequence[Comparison]) -> str:
    return text.csv_bytes(pd.concat([comparison.table() for comparison in comparisons])).decode()
