"""The fields of a check-in, the headers they go by, and the layouts that come without a header."""

import re
from dataclasses import dataclass

FIELDS = {
    "user": "who checked in",
    "poi": "the place's id",
    "lat": "latitude",
    "lon": "longitude",
    "time": "when",
    "date": "the date, if the time column holds only the time of day",
    "point": "both coordinates, as WKT, [lon, lat] or lat, lon",
    "category": "the kind of place",
    "name": "the place's name",
    "utc_offset": "local time's offset from UTC",
    "split": "train, validation or test",
    "trajectory": "the trip's id",
}
REQUIRED_FIELDS, COORDINATES = ("user", "time"), ("lat", "lon")
PLACE_FIELDS = ("lat", "lon", "point", "category", "name")

_PLACE = "(poi|venue|location|loc|place|spot|item|business|gmap)"
_ID = "(id|idx|index|no)"
# For each field, patterns of its header in lower case without punctuation. An earlier pattern beats a later one, and
# two headers that match the same pattern are a question for the user.
LAT_FIRST, LON_FIRST = "lat(itude)?(lon|lng|long|longitude)", "(lon|lng|long|longitude)lat(itude)?"
HOUR = "(local)?(hour|hourofday|timeofday|hhmm)"
_HEADERS = {
    "user": [f"(user|person|entity|customer|participant){_ID}?|uid", "(device|agent)id|username|u"],
    "poi": [f"{_PLACE}{_ID}|poi|[plv]id", f"{_PLACE}|geoid"],
    "lat": [f"{_PLACE}?(lat|latitude)(deg)?", "y"],
    "lon": [f"{_PLACE}?(lon|lng|long|longitude)(deg)?", "x"],
    "point": ["geom|geometry|wkt|point|coordinates", f"{LAT_FIRST}|{LON_FIRST}|coords|geocoordinates"],
    "time": [
        "(checkin)?(utc(date)?time(stamp)?|(date)?time(stamp)?utc|utc)",
        "(local|final|checkin|visit|start|arrival|unix|epoch)?(date)?(time|timestamp)(local|true|s|ms)?"
        "|(unix|epoch)(s|ms|seconds)?|(started|created|tracked|visited)at|ts|when",
        "datetaken|utctimeoffset",
    ],
    "date": ["(local|utc|checkin|visit)?date(utc|local)?"],
    "category": [
        f"{_PLACE}?cat(egory)?name",
        f"{_PLACE}?cat(egory|egories)?",
        f"{_PLACE}?cat(egory)?{_ID}|{_PLACE}type",
        f"{_PLACE}?theme",
    ],
    "name": [f"{_PLACE}name", "name"],
    "utc_offset": ["(utc|tz|timezone|time)?offset(in)?(min|mins|minutes|h|hours)?", "timezone|zone|tz"],
    "split": ["split|splittag|part|partition|subset"],
    "trajectory": [f"(traj|trajectory|trail|trip|session){_ID}?", f"(seq|sequence|pseudosessiontrajectory){_ID}"],
}


def plain(header: str) -> str:
    """A header without case, punctuation, or a RecBole type such as ':token'."""
    return re.sub(r"[\W_]", "", re.sub(r":(token|float)(_seq)?$", "", header.strip().lower()))


def headers_for(field: str, headers: list[str]) -> list[str]:
    """The headers that best name a field."""
    for pattern in _HEADERS[field]:
        if matches := [header for header in headers if re.fullmatch(pattern, plain(header))]:
            return matches
    return []


def names_a_field(header: str) -> bool:
    return any(headers_for(field, [header]) for field in FIELDS)


def count_fields(headers: list[str]) -> int:
    return sum(bool(headers_for(field, headers)) for field in FIELDS)


@dataclass(frozen=True)
class Layout:
    """A public set that has no header, known by the shape of its cells."""

    name: str
    cells: dict[str, str]
    """Header to the pattern of its cells."""

    def fits(self, row: list[str]) -> bool:
        return len(row) == len(self.cells) and all(map(re.fullmatch, self.cells.values(), map(str.strip, row)))


_WORD, _TEXT, _DEGREES, _MINUTES = r"\w+", ".*", r"-?\d+([.,]\d+)?", r"-?\d+"
_ISO, _FOURSQUARE_TIME = r"\d{4}-\d\d-\d\d[T ].*", r"\w{3} \w{3} .* \d{4}"
_WHERE = {"lat": _DEGREES, "lon": _DEGREES}
LAYOUTS = (
    Layout("SNAP Gowalla or Brightkite", {"user": _WORD, "utc_time": _ISO, **_WHERE, "poi": _WORD}),
    Layout(
        "Foursquare TSMC2014",
        {"user": _WORD, "poi": _WORD, "category_id": _WORD, "category": _TEXT, **_WHERE}
        | {"utc_offset": _MINUTES, "utc_time": _FOURSQUARE_TIME},
    ),
    Layout(
        "Foursquare global check-ins",
        {"user": _WORD, "poi": _WORD, "utc_time": _FOURSQUARE_TIME, "utc_offset": _MINUTES},
    ),
    Layout("Foursquare global POIs", {"poi": _WORD, **_WHERE, "category": _TEXT, "country": "[A-Z]{2}"}),
)
