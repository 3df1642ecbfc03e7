"""Tables that can be understood only beside each other: those with no header, and check-ins in two halves."""

from dataclasses import replace

from poicore.data.reading import values
from poicore.data.reading.fields import headers_for
from poicore.data.reading.options import ReadOptions
from poicore.data.reading.text_table import TextTable

_MOST = 0.9


def _with_header(table: TextTable, headers: dict[str, str], kind: str) -> TextTable:
    cells = table.cells.rename(columns=headers)
    return replace(table, cells=cells, layout=f"{kind}: {', '.join(cells.columns)}")


def with_poi_header(table: TextTable, options: ReadOptions) -> TextTable:
    """Add a header to a table that has none, if its rows are a distinct id, two coordinates and perhaps a name."""
    if table.has_header or not 3 <= len(table.headers) <= 4 or set(options.columns.values()) & set(table.headers):
        return table
    sample = table.cells.head(1000)
    first, *others = table.headers
    degrees = [header for header in others if sample[header].str.fullmatch(r"-?\d{1,3}[.,]\d+").mean() > 0.8]
    names = [header for header in others if sample[header].str.contains("[^\\d\\s:.,/TZ+-]").mean() > 0.5]
    if len(degrees) != 2 or len(degrees + names) != len(others) or not sample[first].is_unique:
        return table
    headers = {first: "poi", degrees[0]: "lat", degrees[1]: "lon", **dict.fromkeys(names, "name")}
    return _with_header(table, headers, "a POI table")


def with_checkin_header(table: TextTable, pois: TextTable, options: ReadOptions) -> TextTable:
    """Add a header to a table that has none, if its rows are a time and two ids, of which the POI table lists one."""
    listed_in = headers_for("poi", pois.headers)
    if table.has_header or options.columns or len(table.headers) != 3 or not listed_in:
        return table
    sample = table.cells.head(1000)
    times = [h for h in table.headers if sample[h].str.fullmatch(r"\d{9,13}(\.\d+)?|\d{4}-\d\d-\d\d.*").mean() > _MOST]
    if len(times) != 1:
        return table
    listed = values.identifiers(pois.cells[listed_in[0]])

    def likeness(header: str) -> float:
        # Users and POIs may both be numbered from 0, so the ids have to agree in both directions.
        ids = values.identifiers(table.cells[header]).drop_duplicates()
        return (shared := ids.isin(listed).sum()) / (len(ids) + len(listed) - shared)

    user, poi = sorted((header for header in table.headers if header not in times), key=likeness)
    if likeness(poi) == likeness(user):
        return table
    return _with_header(table, {user: "user", poi: "poi", times[0]: "time"}, "check-ins")


def checkin_key(checkins: TextTable, other: TextTable) -> str | None:
    """Return the column that joins two tables row by row, if the second gives each check-in's POI."""
    poi = headers_for("poi", other.headers)
    # A table of POIs lists each once, and its own row numbers may resemble those of the check-ins.
    if headers_for("poi", checkins.headers) or not poi or other.cells[poi[0]].is_unique:
        return None
    for header in checkins.headers:
        own, theirs = checkins.cells[header], other.cells.get(header)
        if theirs is not None and own.is_unique and theirs.is_unique and own.isin(theirs).mean() > _MOST:
            return header
    return None


def joined(checkins: TextTable, other: TextTable, key: str) -> TextTable:
    added = other.cells.set_index(key).drop(columns=checkins.headers, errors="ignore")
    return replace(checkins, cells=checkins.cells.join(added, on=key).fillna(""))
