"""The POI table: reading one that comes as a separate file, and building the dataset's own from the check-ins."""

import re

import numpy as np
import pandas as pd

from poicore import geo, text
from poicore.data.dataset import EXTRA
from poicore.data.import_report import ImportNotes
from poicore.data.reading import values
from poicore.data.reading.options import ReadOptions
from poicore.data.reading.text_table import TextTable
from poicore.errors import some_of

# A column of row numbers, or one with no header.
_UNNAMED = re.compile(r"(?i)index|unnamed: \d+|column \d+")
_FAR_KM = 1.0
_HIGH_FAR_SHARE = 0.1


def poi_fields(table: TextTable, columns: dict[str, str], options: ReadOptions) -> pd.DataFrame:
    """Parse the POI id, coordinates, category and name in each row."""
    lat, lon = values.coordinates(table, columns, options.point_order)
    poi, category, name = (values.field_cells(table, columns, field) for field in ("poi", "category", "name"))
    labels = {"category": values.categories(category), "name": values.labels(name)}
    return pd.DataFrame({"poi": values.identifiers(poi), "lat": lat, "lon": lon, **labels})


class PoiFile:
    """A table of POIs that is given apart from the check-ins."""

    def __init__(self, table: TextTable, columns: dict[str, str], options: ReadOptions) -> None:
        self.table = table
        self.columns = columns
        self.rows = poi_fields(table, columns, options)

    def look_up(self, ids: pd.Series) -> pd.DataFrame:
        """Return the first row for each of these POI ids, or NaN for an id that the table lacks."""
        return self.rows.drop_duplicates("poi").set_index("poi").reindex(ids).set_axis(ids.index)

    def extra_columns(self, ids: pd.Series) -> pd.DataFrame:
        """Return, for these POIs, the named columns that are no field of the import."""
        cells = self.table.cells
        headers = [name for name in cells if name not in self.columns.values() and not _UNNAMED.fullmatch(name)]
        extra = pd.DataFrame({EXTRA + name: values.without_nulls(cells[name]) for name in sorted(headers)}, cells.index)
        first = ~self.rows["poi"].duplicated()
        return extra[first].set_axis(self.rows["poi"][first]).reindex(ids, fill_value="").set_axis(ids.index)

    def faults(self, unlisted: pd.Series) -> list[str]:
        """Describe unusable and conflicting rows, and the `unlisted` ids, which the check-ins have and it lacks."""
        name, overlong = self.table.name, self.table.overlong
        faults = []
        if len(overlong):
            faults.append(
                f"{name} has {text.counted(len(overlong), 'row')} with more cells than its header, which "
                f"could not be used, such as line {overlong.index[0]}: {overlong.iloc[0][:200]!r}. Put quotation "
                "marks around text that contains the separator, or give every column a header."
            )
        ids = self.rows[self.rows["poi"] != ""].drop_duplicates()["poi"]
        if len(repeated := ids[ids.duplicated()].unique()):
            faults.append(
                f"{name} has rows that disagree for {text.counted(len(repeated), 'POI')}, such as "
                f"{some_of(repeated[:1])}. The first row of each POI was used."
            )
        if len(unlisted) and len(self.rows):
            faults.append(
                f"The check-ins have POI ids such as {some_of(unlisted[:1])} that are not in {name}, whose ids look "
                f"like {some_of(self.rows['poi'][:1])}."
            )
        return faults


def build_poi_table(rows: pd.DataFrame, poi: np.ndarray, ids: pd.Index, notes: ImportNotes) -> pd.DataFrame:
    """Give each POI its most frequent coordinates, category and name. `poi` has each row's POI number."""
    lat, lon = rows["lat"].to_numpy(), rows["lon"].to_numpy()
    (lat_code, _), (lon_code, lons) = pd.factorize(lat, sort=True), pd.factorize(lon, sort=True)
    chosen, _ = _most_frequent(poi, pd.factorize(lat_code * len(lons) + lon_code, sort=True)[0])
    pois = pd.DataFrame({"poi": ids, "lat": lat[chosen] + 0.0, "lon": lon[chosen] + 0.0, "category": "", "name": ""})
    _check_spread(poi, lat, lon, pois, notes)
    for field, cells in {"category": _usual_spelling(rows["category"]), "name": rows["name"]}.items():
        if len(filled := np.flatnonzero(cells != "")):
            codes, labels = pd.factorize(cells.take(filled), sort=True)
            chosen, conflicts = _most_frequent(poi[filled], codes)
            pois[field] = pd.Series(labels.take(codes[chosen]), poi[filled][chosen]).reindex(pois.index, fill_value="")
            if conflicts:
                notes.add(f"The {field} varies for {text.counted(conflicts, 'POI')}. The most frequent one was used.")
    return pois


def _usual_spelling(categories: pd.Series) -> pd.Series:
    spellings = categories.value_counts().sort_index().sort_values(ascending=False, kind="stable").index.to_series()
    usual = spellings.groupby(values.spelling_key(spellings)).transform("first")
    return categories if usual.equals(spellings) else categories.map(usual)


def _most_frequent(poi: np.ndarray, value: np.ndarray) -> tuple[np.ndarray, int]:
    """Return a row with each POI's most frequent value (the lowest, in a tie), and how many POIs have several."""
    pairs, rows, counts = np.unique(poi * (value.max() + 1) + value, return_index=True, return_counts=True)
    owner = poi[rows]
    order = np.lexsort((pairs, -counts, owner))
    return rows[order][np.r_[True, np.diff(owner[order]) != 0]], int((np.bincount(owner) > 1).sum())


def _check_spread(poi: np.ndarray, lat: np.ndarray, lon: np.ndarray, pois: pd.DataFrame, notes: ImportNotes) -> None:
    """Report how far rows lie from the coordinates that their POI was given."""
    own_lat, own_lon = pois["lat"].to_numpy(), pois["lon"].to_numpy()
    if not len(moved := np.flatnonzero((lat != own_lat[poi]) | (lon != own_lon[poi]))):
        return
    km = geo.haversine_km(lat[moved], lon[moved], own_lat[poi[moved]], own_lon[poi[moved]])
    worst = moved[km.argmax()]
    widest = geo.haversine_km(lat[worst], lon[worst], lat[poi == poi[worst]], lon[poi == poi[worst]]).max()
    notes.add(
        f"The coordinates vary for {text.counted(len(np.unique(poi[moved])), 'POI')}. The most frequent ones were "
        f"used. For example, those of {pois['poi'].iat[poi[worst]]!r} are {text.distance(widest)} apart."
    )
    if (far := np.count_nonzero(km > _FAR_KM) / len(poi)) > _HIGH_FAR_SHARE:
        notes.warn(
            f"Different POIs seem to share an id. Giving each id one position moves {far:.0%} of check-ins by over "
            f"{text.distance(_FAR_KM)}, and by up to {text.distance(km.max())}. If POIs are numbered separately for "
            "each user, cluster all users' points together, or import again with no column for poi."
        )
