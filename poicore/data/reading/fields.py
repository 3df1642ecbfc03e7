"""The fields of a check-in, their usual headers, and the layouts of public datasets that have no header."""

import re
from dataclasses import dataclass

FIELDS = {
    "user": "the user's id",
    "poi": "the POI's id",
    "lat": "latitude",
    "lon": "longitude",
    "time": "the time of the check-in",
    "date": "the date, if the time column holds only the time of day",
    "point": "both coordinates, as WKT, WKB, [lon, lat] or lat, lon",
    "category": "the POI's category",
    "name": "the POI's name",
    "utc_offset": "local time's offset from UTC",
    "split": "train, validation or test",
    "trajectory": "the trajectory's id",
}
REQUIRED_FIELDS = ("user", "time")
COORDINATES = ("lat", "lon")
POI_FIELDS = ("lat", "lon", "point", "category", "name")

_POI = "(poi|venue|location|loc|place|spot|item|business|gmap)"
_ID = "(id|idx|index|no)"
LAT_FIRST, LON_FIRST = "lat(itude)?(lon|lng|long|longitude)", "(lon|lng|long|longitude)lat(itude)?"
HOUR_HEADER = "(local)?(hour|hourofday|timeofday|hhmm)"
# For each field, patterns of its header in lower case without punctuation. An earlier pattern takes precedence, and
# the user is asked if two headers match the same pattern.
_HEADERS = {
    "user": [f"(user|person|entity|customer|participant){_ID}?|uid", "(device|agent)id|username|u"],
    "poi": [f"{_POI}{_ID}|poi|[plv]id", f"{_POI}|geoid"],
    "lat": [f"{_POI}*(lat|latitude)(deg|e[567])?", "y"],
    "lon": [f"{_POI}*(lon|lng|long|longitude)(deg|e[567])?", "x"],
    "point": [
        "(the|wkb)?(geom|geometry)|geog|geography|wkt|wkb|point|coordinates",
        f"{LAT_FIRST}|{LON_FIRST}|coords|geocoordinates",
    ],
    "time": [
        "(checkin)?(utc(date)?time(stamp)?|(date)?time(stamp)?utc|utc)",
        "(local|final|checkin|visit|start|arrival|unix|epoch)?(date)?(time|timestamp)(local|true|s|ms)?"
        "|(unix|epoch)(s|ms|seconds)?|(started|created|tracked|visited)at|ts|when",
        "datetaken|utctimeoffset",
    ],
    "date": ["(local|utc|checkin|visit)?date(utc|local)?"],
    "category": [
        f"{_POI}?cat(egory)?name",
        f"{_POI}?cat(egory|egories)?",
        f"{_POI}?cat(egory)?{_ID}|{_POI}type",
        f"{_POI}?theme",
    ],
    "name": [f"{_POI}name", "name"],
    "utc_offset": ["(utc|tz|timezone|time)?offset(in)?(min|mins|minutes|h|hours)?", "timezone|zone|tz"],
    "split": ["split|splittag|part|partition|subset"],
    "trajectory": [f"(traj|trajectory|trail|trip|session){_ID}?", f"(seq|sequence|pseudosessiontrajectory){_ID}"],
}


def plain(header: str) -> str:
    """Return a header without case, punctuation, or a RecBole type such as ':token'."""
    return re.sub(r"[\W_]", "", re.sub(r":(token|float)(_seq)?$", "", header.strip().lower()))


def headers_for(field: str, headers: list[str]) -> list[str]:
    """List the headers that match a field best."""
    for pattern in _HEADERS[field]:
        if matches := [header for header in headers if re.fullmatch(pattern, plain(header))]:
            return matches
    return []


def names_a_field(header: str) -> bool:
    return any(headers_for(field, [header]) for field in FIELDS)


def count_fields(headers: list[str]) -> int:
    return sum(bool(headers_for(field, headers)) for field in FIELDS)


@dataclass(frozen=True)
class KnownLayout:
    """The columns of a public dataset that has no header, which are recognised by their cells."""

    name: str
    cells: dict[str, str]
    """The pattern of each column's cells, by header."""

    def fits(self, row: list[str]) -> bool:
        return len(row) == len(self.cells) and all(map(re.fullmatch, self.cells.values(), map(str.strip, row)))


_WORD = r"\w+"
_MINUTES = r"-?\d+"
_FOURSQUARE_TIME = r"\w{3} \w{3} .* \d{4}"
_WHERE = dict.fromkeys(COORDINATES, r"-?\d+([.,]\d+)?")
LAYOUTS = (
    KnownLayout(
        "SNAP Gowalla or Brightkite", {"user": _WORD, "utc_time": r"\d{4}-\d\d-\d\d[T ].*", **_WHERE, "poi": _WORD}
    ),
    KnownLayout(
        "Foursquare TSMC2014",
        {"user": _WORD, "poi": _WORD, "category_id": _WORD, "category": ".*", **_WHERE}
        | {"utc_offset": _MINUTES, "utc_time": _FOURSQUARE_TIME},
    ),
    KnownLayout(
        "Foursquare global check-ins",
        {"user": _WORD, "poi": _WORD, "utc_time": _FOURSQUARE_TIME, "utc_offset": _MINUTES},
    ),
    KnownLayout("Foursquare global POIs", {"poi": _WORD, **_WHERE, "category": ".*", "country": "[A-Z]{2}"}),
)
