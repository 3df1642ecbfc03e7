"""The exploration of a dataset: filtered summaries that are small enough to draw, however large the dataset is."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd

from poicore import geo
from poicore.data.dataset import HOUR, HOURS_IN_WEEK, Dataset, hour_of_week
from poicore.data.split import Split

FINEST_RESOLUTION = 10
_MOST_CELLS = 15_000
_MOST_FLOWS = 40
_TOP = 12
_BINS = 24


@dataclass(frozen=True)
class Filters:
    first_day: date = date.min
    last_day: date = date.max
    hours: tuple[int, int] = (0, 24)
    """Local hours, from the first up to but not including the second."""
    weekdays: tuple[int, ...] = ()
    """Monday is 0. An empty tuple means every day."""
    categories: tuple[str, ...] = ()


@dataclass(frozen=True)
class Histogram:
    """Counts in logarithmic bins. The first bin also holds everything below it."""

    edges: np.ndarray
    counts: np.ndarray
    median: float

    @classmethod
    def of(cls, values: np.ndarray, least: float, whole: bool = False) -> "Histogram":
        if not len(values):
            return cls(np.array([least]), np.zeros(0, int), np.nan)
        edges = np.geomspace(least, max(float(values.max()), 2 * least) * 1.001, _BINS + 1)
        edges = np.unique(np.ceil(edges)) if whole else edges
        ordered = np.sort(values)
        below = np.searchsorted(ordered, edges[1:].astype(ordered.dtype))
        middle = (float(ordered[len(ordered) // 2]) + float(ordered[(len(ordered) - 1) // 2])) / 2
        return cls(edges, np.diff(below, prepend=0), middle)


@dataclass(frozen=True)
class FilteredSummary:
    checkins: int
    users: int
    poi_visits: np.ndarray
    cells: pd.DataFrame
    """The busiest cells: cell, checkins, lat, lon."""
    cells_left_out: int
    flows: pd.DataFrame
    """The most frequent transitions between cells one size larger: their count `moves`, and each end's lat and lon."""
    rhythm: np.ndarray
    """The number of check-ins by [weekday, hour]."""
    by_day: pd.Series
    top_categories: pd.Series
    top_places: pd.DataFrame
    distributions: dict[str, Histogram]


class Explorer:
    """Summarises a dataset. Each check-in's hour, day, distance and gap are computed once, so filters are quick."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = data = dataset
        self._cells: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._hour = hour_of_week(data.clock).astype(np.uint8)
        self._day = data.clock.astype("datetime64[D]").astype(np.int32)
        self._category, self._category_names = pd.factorize(data.pois["category"])
        self._points = geo.unit_vectors(data.lat, data.lon).T.copy()
        lat, lon = data.lat[data.poi], data.lon[data.poi]
        self._jump_km = geo.haversine_km(np.roll(lat, 1), np.roll(lon, 1), lat, lon).astype(np.float32)
        self._gap_hours = (np.diff(data.time, prepend=0) / HOUR).astype(np.float32)

    @property
    def days(self) -> tuple[date, date]:
        return tuple(np.array([self._day.min(), self._day.max()], "datetime64[D]").tolist())

    @cached_property
    def resolution(self) -> int:
        """The finest H3 resolution at which cells are few enough to see, and hold enough check-ins to compare."""
        at_most = int(np.clip(len(self.dataset) / 40, 30, 1_200))
        return geo.h3_families(self.dataset.lat, self.dataset.lon, at_most, FINEST_RESOLUTION - 1)[1]

    def cells_at(self, resolution: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the number of each POI's cell, and the cells."""
        if resolution not in self._cells:
            self._cells[resolution] = pd.factorize(geo.h3_cells(self.dataset.lat, self.dataset.lon, resolution))
        return self._cells[resolution]

    def _rows(self, filters: Filters) -> np.ndarray:
        weekday, hour = np.divmod(np.arange(HOURS_IN_WEEK), 24)
        open_hours = np.isin(hour, range(*filters.hours)) & np.isin(weekday, filters.weekdays or range(7))
        first, last = np.array([filters.first_day, filters.last_day], "datetime64[D]").astype(np.int32)
        kept = open_hours[self._hour] & (self._day >= first) & (self._day <= last)
        if filters.categories:
            kept &= self._category_names.isin(filters.categories)[self._category][self.dataset.poi]
        return np.flatnonzero(kept)

    def summarise(self, filters: Filters, resolution: int) -> FilteredSummary:
        data, rows = self.dataset, self._rows(filters)
        poi, user = data.poi[rows], data.user[rows]
        transitions = rows[data.step[rows] > 0]
        visits, per_user = np.bincount(poi, minlength=len(data.pois)), np.bincount(user)
        cell_of, cells = self.cells_at(resolution)
        per_cell = np.bincount(cell_of, visits).astype(int)
        busiest = _largest(per_cell, _MOST_CELLS)
        # Between the cells drawn, nearly all of the most frequent transitions would be too short to see.
        region_of, regions = self.cells_at(max(0, resolution - 1))
        ends = region_of[data.poi[transitions - 1]], region_of[data.poi[transitions]]
        pairs, counts = np.unique(
            (np.minimum(*ends) * len(regions) + np.maximum(*ends))[ends[0] != ends[1]], return_counts=True
        )
        main = _largest(counts, _MOST_FLOWS)
        starts, stops = (_centres(regions[end]) for end in np.divmod(pairs[main], len(regions)))
        first_day = int(self._day[rows].min()) if len(rows) else 0
        by_day = np.bincount(self._day[rows] - first_day)
        by_category = pd.Series(np.bincount(self._category, visits).astype(int), self._category_names)
        top = _largest(visits, _TOP)
        return FilteredSummary(
            checkins=len(rows),
            users=int(np.count_nonzero(per_user)),
            poi_visits=visits,
            cells=_centres(cells[busiest]).assign(checkins=per_cell[busiest]),
            cells_left_out=int(np.count_nonzero(per_cell)) - len(busiest),
            flows=starts.add_suffix("_a").join(stops.add_suffix("_b")).assign(moves=counts[main]),
            rhythm=np.bincount(self._hour[rows], minlength=HOURS_IN_WEEK).reshape(7, 24),
            by_day=pd.Series(by_day, (first_day + np.arange(len(by_day))).astype("datetime64[D]")),
            top_categories=by_category[by_category > 0].drop("", errors="ignore").nlargest(_TOP),
            top_places=data.places(top).assign(checkins=visits[top]),
            distributions={
                "History length (check-ins)": Histogram.of(per_user[per_user > 0], 1, whole=True),
                "Jump distance (km)": Histogram.of(self._jump_km[transitions], 0.01),
                "Time gap (hours)": Histogram.of(self._gap_hours[transitions], 1 / 60),
                "Radius of gyration (km)": Histogram.of(self._gyration_km(user, poi, per_user), 0.1),
            },
        )

    def _gyration_km(self, user: np.ndarray, poi: np.ndarray, per_user: np.ndarray) -> np.ndarray:
        """Return the root mean square distance from each user's centre of mass, taken through the Earth."""
        active = per_user > 0
        centre = [np.bincount(user, axis[poi])[active] / per_user[active] for axis in self._points]
        return geo.EARTH_RADIUS_KM * np.sqrt(np.maximum(0, 1 - np.sum(np.square(centre), axis=0)))

    def places_in(self, cell: str, resolution: int, summary: FilteredSummary, at_most: int = 200) -> pd.DataFrame:
        cell_of, cells = self.cells_at(resolution)
        inside = _largest(summary.poi_visits * (cells == int(cell, 16))[cell_of], at_most)
        return self.dataset.places(inside).assign(checkins=summary.poi_visits[inside])


def _largest(counts: np.ndarray, at_most: int) -> np.ndarray:
    """Return the indices of the largest counts above zero, largest first."""
    floor = max(1, np.partition(counts, -at_most)[-at_most] if len(counts) > at_most else 0)
    found = np.flatnonzero(counts >= floor)
    return found[np.argsort(-counts[found], kind="stable")[:at_most]]


def _centres(cells: np.ndarray) -> pd.DataFrame:
    import h3

    names = [f"{cell:x}" for cell in cells]
    return pd.DataFrame([h3.cell_to_latlng(name) for name in names], columns=["lat", "lon"]).assign(cell=names)


def trajectory(dataset: Dataset, user: str) -> pd.DataFrame:
    number = dataset.user_number(user)
    rows = slice(*dataset.user_start[number : number + 2])
    return dataset.places(dataset.poi[rows]).assign(step=dataset.step[rows], local_time=dataset.clock[rows])


def paper_statistics(split: Split) -> pd.DataFrame:
    """Return the usual table of dataset statistics. Density is the share of user-POI pairs with a check-in."""
    data, counts = split.dataset, split.statistics
    pairs, categories = len(split.rows) - int(split.revisit.sum()), data.pois["category"].take(split.candidates)
    row = {
        "Dataset": data.label,
        "Users": counts["users"],
        "POIs": counts["pois"],
        "Categories": categories[categories != ""].nunique(),
        "Check-ins": counts["checkins"],
        "Check-ins per user": round(counts["checkins"] / max(1, counts["users"]), 1),
        "Density (%)": round(100 * pairs / max(1, counts["users"] * counts["pois"]), 3),
        "Days": int(np.ptp(data.time[split.rows]) // (24 * HOUR)) + 1 if len(split.rows) else 0,
    }
    return pd.DataFrame([row])
