"""A row's metric within groups of the test targets that a selection scores."""

import pandas as pd

from poicore.evaluation.rows import Row
from poicore.evaluation.slices import groups_of
from poicore.report.selection import Selection


def scored_groups(selection: Selection, column: int, by: str) -> pd.Categorical:
    comparison = selection.comparisons[column]
    return groups_of(comparison.split, by)[comparison.rows[0].targets]


def group_values(row: Row, groups: pd.Categorical, metric: str) -> pd.Series:
    """Return the metric of each group that has a target to which it applies."""
    return pd.Series(row.values(metric).mean(axis=0)).groupby(groups, observed=True).mean().dropna()
