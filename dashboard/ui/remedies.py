"""The remedies in an error message, worded in terms of the pages' controls."""

import re
from collections.abc import Iterable

from poicore.errors import Remedy, worded

READING_OPTIONS = {
    "pois": "A separate table of POIs",
    "clock": "The times are",
    "shift_hours": "Shift the times by (hours)",
    "date_order": "Dates such as 3/4/12",
    "point_order": "Coordinates in one cell",
    "encoding": "Encoding",
}
ONE_PERSON = "One person's check-ins, with no user id"
MISSING_TARGETS = {"miss": "Count them as misses", "skip": "Compare on the answered targets only"}
ACTIONS = {
    "apply": "press “Apply and show the map” on Data",
    "bring": "restart the dashboard with the command “poicore dashboard --model {argument}”",
    "resume": "press “Resume” on Train",
    "runs": "open Train",
    "unfinished": "open Train",
}
OPTIONS = {
    "as_name": "enter another “Name”",
    "checksum": "press “Import it anyway”",
    "device": "choose {device} for “Device” on Train",
    "history": "choose “A visitor” on Predict",
    "member": "upload only the file or sheet that you want",
    "missing": "press “{missing}”",
    "pois": "upload that file as “A separate table of POIs”, under “Reading options”",
    "protocol": "choose another “Protocol” under “Protocol, training and users”",
    "unknown_pois": "tick “Count unknown POI ids as wrong predictions”",
    "user": "keep only that user's rows in the file",
}


def _on_a_page(remedy: Remedy) -> str:
    name = remedy.name
    value = str(remedy.value)
    if remedy == Remedy("column", "user", ""):
        return f"tick “{ONE_PERSON}”, under “Reading options”"
    if remedy.kind == "column":
        column = "a column" if remedy.value is None else value or "(none)"
        return f"choose {column} for {name} under “Check the columns”"
    if remedy.kind == "setting":
        return f"set {name} to {value} under “Hyperparameters, seeds and grid” on Train"
    if remedy.kind == "action":
        # Double quotes work in every shell.
        return ACTIONS.get(name, "open Train").format(
            argument=f'"{value}"' if re.search(r"[^\w.:/+-]", value) else value
        )
    if name in OPTIONS:
        return OPTIONS[name].format(device=value.replace("cpu", "CPU"), missing=MISSING_TARGETS.get(value))
    verb = "set" if remedy.value is None else f"choose {value} for"
    return f"{verb} “{READING_OPTIONS[name]}”, under “Reading options”" if name in READING_OPTIONS else f"{verb} {name}"


def for_pages(parts: Iterable[str | Remedy]) -> str:
    return worded(parts, _on_a_page)
