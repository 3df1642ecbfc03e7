"""Metrics within groups of test targets, such as revisits or long time gaps."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from poicore.data.dataset import TEST, TRAIN
from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.evaluation.rows import Row
from poicore.evaluation.targets import target_facts, top1_predictions
from poicore.metrics import SLICE_NAMES

_DISTANCES = ("km", [0.1, 0.5, 2, 10, 50], ["under 100 m", "100–500 m", "0.5–2 km", "2–10 km", "10–50 km", "50+ km"])
# For each slice: its column of `target_facts`, the inner edges of its bins, and their names.
_BINS: dict[str, tuple[str, Sequence[float], list[str]]] = {
    "Revisit or new": ("revisit", [1], ["new place", "revisit"]),
    "History length": ("history", [10, 30, 100, 300], ["1–9", "10–29", "30–99", "100–299", "300+"]),
    "Time gap": ("hours", [1, 6, 24, 168], ["under 1 h", "1–6 h", "6–24 h", "1–7 days", "7+ days"]),
    "Jump distance": _DISTANCES,
    "Hour": ("hour", [6, 10, 14, 18, 22], ["0–6", "6–10", "10–14", "14–18", "18–22", "22–24"]),
    "POI popularity": ("popularity", [1, 10, 30, 100], ["unseen", "1–9", "10–29", "30–99", "100+"]),
}
# Each slice's name in commands and Python, and its title on the page.
SLICES = dict(zip(SLICE_NAMES, (*_BINS, "Category", "User activity"), strict=True))
_CATEGORIES_SHOWN = 10


def training_checkins(split: Split) -> np.ndarray:
    """Return, for each test target, the number of its user's check-ins in the training set."""
    user = split.dataset.user
    return np.bincount(user[split.assignment.part == TRAIN], minlength=user.max() + 1)[user[split.targets(TEST)]]


def _activity(split: Split) -> pd.Categorical:
    """Divide the users that have a test target into thirds. Users with equal counts stay together."""
    counts = training_checkins(split)
    of_users = counts[np.unique(split.dataset.user[split.targets(TEST)], return_index=True)[1]]
    edges = np.quantile(of_users, [1 / 3, 2 / 3], method="inverted_cdf")
    return pd.Categorical.from_codes(np.searchsorted(edges, counts), ["low", "medium", "high"])


def groups_of(split: Split, by: str) -> pd.Categorical:
    """Return each test target's group."""
    title = SLICES.get(by, by)
    if title not in SLICES.values():
        raise PoicoreError(f"There is no slice called {by!r}. Choose from: {', '.join(SLICES)}.")
    if title == SLICES["activity"]:
        return _activity(split)
    facts = target_facts(split)
    if title in _BINS:
        column, edges, names = _BINS[title]
        return pd.Categorical.from_codes(np.searchsorted(edges, facts[column].to_numpy(float), side="right"), names)
    category = facts["category"].replace("", "(none)")
    frequent = category.value_counts().index[:_CATEGORIES_SHOWN]
    return pd.Categorical(category.where(category.isin(frequent), "(others)"), dict.fromkeys([*frequent, "(others)"]))


def metric_by_group(split: Split, rows: Sequence[Row], by: str, metric: str) -> tuple[pd.DataFrame, pd.Series]:
    """Return the metric for each group (index) and row (column), and the number of targets in each group."""
    gains = pd.DataFrame({row.label: row.gains(metric) for row in rows})
    groups = gains.groupby(groups_of(split, by)[rows[0].targets], observed=True)
    return groups.mean(), groups.size()


def slices_of(split: Split) -> dict[str, str]:
    """Return the names and titles of the slices that the split's data allows."""
    return {name: title for name, title in SLICES.items() if name != "category" or len(split.dataset.categories)}


def slice_table(split: Split, rows: Sequence[Row], by: str | None, metric: str) -> pd.DataFrame:
    tables = []
    for name in [by] if by else slices_of(split):
        values, counts = metric_by_group(split, rows, name, metric)
        groups = pd.DataFrame({"slice": name, "group": counts.index.astype("str"), "targets": counts.to_numpy()})
        tables.append(pd.concat([groups, values.reset_index(drop=True)], axis=1))
    return pd.concat(tables, ignore_index=True)


def miss_distances(rows: Sequence[Row]) -> pd.DataFrame:
    """Return the share of top-1 predictions that lie within each distance (index, in km) of the ground truth."""
    errors = {
        row.label: np.sort(np.concatenate([top1_predictions(run)["km"].iloc[row.targets] for run in row.runs]))
        for row in rows
    }
    radii = np.geomspace(0.05, max(1.0, *map(np.nanmax, errors.values())), 60)
    return pd.DataFrame({label: np.searchsorted(km, radii, "right") / len(km) for label, km in errors.items()}, radii)
