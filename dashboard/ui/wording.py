"""A refusal's remedies, in terms of the pages' controls."""

from collections.abc import Iterable

from poicore.errors import Part, Remedy, worded

LABELS = {
    "pois": "A separate table of POIs",
    "clock": "The times are",
    "shift_hours": "Shift the times by (hours)",
    "date_order": "Dates such as 3/4/12",
    "point_order": "Coordinates in one cell",
    "encoding": "Encoding",
    "device": "Device",
}


def _on_a_page(remedy: Remedy) -> str:
    name, value = remedy.name, remedy.value
    if (remedy.kind, name) == ("action", "bring"):
        return f"start the dashboard as: poicore dashboard --model {value}"
    if remedy.kind == "action":
        return {"resume": "press Resume on Train", "apply": "press Apply on Data"}.get(name, "open Train")
    if name == "unknown_pois":
        return "tick “Count unknown POI ids as wrong guesses”"
    if name in ("user", "history"):
        return "keep only their rows in the file" if name == "user" else "choose “A visitor” on Predict"
    if remedy.kind == "setting":
        return f"set {name} to {value} under “Settings, seeds and a grid”"
    if remedy.kind == "column":
        return f"choose {'a column' if value is None else value or '(none)'} for {name} under “Check the columns”"
    where = "" if name == "device" else ", under “Reading options”"
    return f"{'fill in' if value is None else f'choose {value} for'} “{LABELS.get(name, name)}”{where}"


def for_pages(parts: Iterable[Part]) -> str:
    return worded(parts, _on_a_page)
