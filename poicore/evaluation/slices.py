"""Where a model does well: test targets by their kind and their place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from poicore import geo
from poicore.data.assignment import positions
from poicore.data.dataset import HOUR, TEST, hour_of_week
from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.metrics import GAINS, NO_POI, SLICE_NAMES, TITLES, checked_metric
from poicore.runs.cases import case_split
from poicore.runs.run import Run
from poicore.store.results import TOP_COLUMNS

if TYPE_CHECKING:
    from poicore.evaluation.rows import Row

_DISTANCES = ("km", [0.1, 0.5, 2, 10, 50], ["under 100 m", "100–500 m", "0.5–2 km", "2–10 km", "10–50 km", "50+ km"])
# Slice: its column of `target_facts`, the bands' inner edges, and their names.
_BANDS: dict[str, tuple[str, Sequence[float], list[str]]] = {
    "Revisit or new": ("revisit", [1], ["new place", "revisit"]),
    "History length": ("history", [10, 30, 100, 300], ["1–9", "10–29", "30–99", "100–299", "300+"]),
    "Time gap": ("hours", [1, 6, 24, 168], ["under 1 h", "1–6 h", "6–24 h", "1–7 days", "7+ days"]),
    "Jump distance": _DISTANCES,
    "Hour": ("hour", [6, 10, 14, 18, 22], ["0–6", "6–10", "10–14", "14–18", "18–22", "22–24"]),
    "POI popularity": ("popularity", [1, 10, 30, 100], ["unseen", "1–9", "10–29", "30–99", "100+"]),
}
# Each slice's name in commands and Python, and on the page.
SLICES = dict(zip(SLICE_NAMES, (*_BANDS, "Category"), strict=True))
_CATEGORIES_SHOWN = 10


@lru_cache(maxsize=4)
def target_facts(split: Split) -> pd.DataFrame:
    """A row for each test target."""
    data, rows = split.dataset, split.targets(TEST)
    place = np.searchsorted(split.rows, rows)
    before = split.rows[place - 1]
    truth, last = data.poi[rows], data.poi[before]
    return data.places(truth).assign(
        user=data.users.take(data.user[rows]),
        step=data.step[rows],
        revisit=split.revisit[rows],
        history=positions(data.user[split.rows])[0][place],
        hours=(data.time[rows] - data.time[before]) / HOUR,
        km=geo.haversine_km(data.lat[last], data.lon[last], data.lat[truth], data.lon[truth]),
        hour=hour_of_week(data.clock[rows]) % 24,
        popularity=split.popularity[truth],
    )


_SOLID_TARGETS = 10


def _banded(values: np.ndarray, edges: Sequence[float], names: Sequence[str]) -> pd.Categorical:
    return pd.Categorical.from_codes(np.searchsorted(edges, values, side="right"), names)


def _groups(split: Split, by: str) -> pd.Categorical:
    facts, by = target_facts(split), SLICES.get(by, by)
    if by not in SLICES.values():
        raise PoicoreError(f"There is no slice called {by!r}. Choose from: {', '.join(SLICES)}.")
    if by in _BANDS:
        column, edges, names = _BANDS[by]
        return _banded(facts[column].to_numpy(float), edges, names)
    category = facts["category"].replace("", "(none)")
    commonest = category.value_counts().index[:_CATEGORIES_SHOWN]
    return pd.Categorical(category.where(category.isin(commonest), "(others)"), dict.fromkeys([*commonest, "(others)"]))


def _gains(row: Row, metric: str) -> np.ndarray:
    return GAINS[checked_metric(metric)](row.ranks).mean(axis=0)


def sliced(split: Split, rows: Sequence[Row], by: str, metric: str) -> tuple[pd.DataFrame, pd.Series]:
    """The metric for each group (index) and row (column), and how many targets each group has."""
    groups = pd.DataFrame({row.label: _gains(row, metric) for row in rows}).groupby(
        _groups(split, by)[rows[0].targets], observed=True
    )
    return groups.mean(), groups.size()


def slices_of(split: Split) -> dict[str, str]:
    return {name: title for name, title in SLICES.items() if name != "category" or len(split.dataset.categories)}


def slice_table(split: Split, rows: Sequence[Row], by: str | None, metric: str) -> pd.DataFrame:
    tables = []
    for name in [by] if by else slices_of(split):
        values, counts = sliced(split, rows, name, metric)
        groups = pd.DataFrame({"slice": name, "group": counts.index.astype("str"), "targets": counts.to_numpy()})
        tables.append(pd.concat([groups, values.reset_index(drop=True)], axis=1))
    return pd.concat(tables, ignore_index=True)


def by_cell(split: Split, row: Row, metric: str, against: Row | None = None, cells: int = 450) -> pd.DataFrame:
    """The metric, or its lead over another row, in the H3 cell of the true place: cell, value, targets."""
    facts = target_facts(split).iloc[row.targets]
    region = geo.h3_regions(facts["lat"].to_numpy(), facts["lon"].to_numpy(), cells)
    gains = _gains(row, metric) - (_gains(against, metric) if against else 0)
    table = pd.Series(gains).groupby(region).agg(value="mean", targets="size")
    return table.assign(cell=[f"{cell:x}" for cell in table.index]).reset_index(drop=True)


@dataclass(frozen=True, eq=False)
class CellMap:
    """A row's metric by cell, or its lead over another row, and how a map shades it."""

    split: Split
    row: Row
    metric: str
    against: Row | None
    cells: pd.DataFrame

    @classmethod
    def of(cls, split: Split, row: Row, metric: str, against: Row | None = None) -> CellMap:
        if against and metric in row.lower_bounds + against.lower_bounds:
            raise PoicoreError(
                f"One of these has only a lower bound of {TITLES[metric]}, so they cannot be subtracted."
            )
        return cls(split, row, metric, against, by_cell(split, row, metric, against))

    @property
    def _fewest(self) -> int:
        return min(_SOLID_TARGETS, int(self.cells["targets"].max()))

    @property
    def solid(self) -> np.ndarray:
        """Cells with a handful of targets swing widely, so they neither set the scale nor stand out."""
        return self.cells["targets"].to_numpy() >= self._fewest

    @property
    def faint_note(self) -> str:
        return "" if self.solid.all() else f"Faint cells hold fewer than {self._fewest} targets."

    @property
    def _reach(self) -> float:
        return max(float(self.cells["value"][self.solid].abs().max()), 1e-9)

    @property
    def shades(self) -> np.ndarray:
        """From 0 to 1."""
        values = self.cells["value"].to_numpy() / self._reach
        return np.clip((values + 1) / 2 if self.against else values, 0, 1)

    @property
    def ends(self) -> list[str]:
        """What the two ends of the scale stand for."""
        if self.against:
            return [f"{row.label} ahead by {self._reach:.2f}" for row in (self.against, self.row)]
        return ["0", f"{self._reach:.2f}"]


def first_guesses(run: Run) -> pd.DataFrame:
    """For each test target, the run's first choice and its distance from the truth, NaN if it made none."""
    first, facts = run.results(TOP_COLUMNS[0])[TOP_COLUMNS[0]].to_numpy(), target_facts(run.split)
    guesses = case_split(run).dataset.places(np.maximum(first, 0))
    guesses["km"] = geo.haversine_km(guesses["lat"], guesses["lon"], facts["lat"], facts["lon"])
    return guesses.where(pd.Series(first != NO_POI), axis=0)


def miss_distances(rows: Sequence[Row]) -> pd.DataFrame:
    """The share of targets whose first guess lands within each distance (index, in km) of the truth."""
    misses = {
        row.label: np.sort(np.concatenate([first_guesses(run)["km"].iloc[row.targets] for run in row.runs]))
        for row in rows
    }
    farthest = max(np.nanmax(km) for km in misses.values())
    reach = np.geomspace(0.05, max(farthest, 1.0), 60)
    return pd.DataFrame({label: np.searchsorted(km, reach, "right") / len(km) for label, km in misses.items()}, reach)


def varied_settings(rows: Sequence[Row]) -> dict[tuple[str, str], list[Row]]:
    """For each model and setting, the most rows that differ in that setting alone, in its order."""
    groups: dict[tuple[str, str, str], dict[str, Row]] = defaultdict(dict)
    for row in rows:
        for key, value in row.record.settings.items():
            rest = {other: kept for other, kept in sorted(row.record.settings.items()) if other != key}
            earlier = {other: kept for other, kept in (row.record.trained_with or {}).items() if other != key}
            groups[
                row.record.full_title, key, repr((rest, earlier, row.record.experiment.weights_from, row.record.code))
            ].setdefault(repr(value), row)
    return {
        (title, key): sorted(group.values(), key=lambda row: row.record.settings[key])
        for (title, key, _), group in sorted(groups.items(), key=lambda item: len(item[1]))
        if len(group) > 1
    }
