"""The targets' histories as JSON lines, from which to write prompts for a language model."""

import json
import numbers
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from poicore import storage
from poicore.data.assignment import trajectories
from poicore.data.dataset import PARTS
from poicore.data.split import Split
from poicore.errors import PoicoreError

# The ground truth and the target's time have a file of their own, so that a whole line of histories is safe to prompt.
HISTORIES_FILE = "histories.jsonl"
GROUND_TRUTH_FILE = "ground-truth.jsonl"
# The learned models' default window.
DEFAULT_LIMIT = 100
DEFAULT_SETS = ("test",)
_POI_FIELDS = ("poi", "poi_index", "name", "category", "lat", "lon")
_TIME_FIELDS = ("local_time", "weekday")


def _line(record: dict[str, Any]) -> bytes:
    line = json.dumps(record, ensure_ascii=False, separators=(",", ":"))
    # JSON allows these in a string, but str.splitlines would end the line there.
    for mark in "\x85\u2028\u2029":
        line = line.replace(mark, f"\\u{ord(mark):04x}")
    return f"{line}\n".encode()


def _kept_checkins(split: Split) -> list[dict[str, Any]]:
    dataset = split.dataset
    table = dataset.checkins.take(split.rows)
    table = table.assign(
        poi_index=split.candidate_number[dataset.poi[split.rows]],
        weekday=table["local_time"].dt.day_name(),
        local_time=np.datetime_as_string(dataset.clock[split.rows], unit="s"),
        trajectory=trajectories(dataset, split.rows, split.protocol),
    )
    fields = ("step", *_POI_FIELDS, *_TIME_FIELDS, "trajectory")
    return [dict(zip(fields, row, strict=True)) for row in zip(*(table[name].tolist() for name in fields), strict=True)]


def history_files(split: Split, limit: int | None, sets: Sequence[str] | None) -> dict[str, bytes]:
    """Make both files, for the targets of the `sets`. A history keeps its latest `limit` check-ins, or all at 0."""
    limit = DEFAULT_LIMIT if limit is None else limit
    sets = [sets] if isinstance(sets, str) else sets or DEFAULT_SETS
    if not isinstance(limit, numbers.Integral) or limit < 0:
        raise PoicoreError(f"The history limit is {limit!r}. Use a whole number from 1 up, or 0 for no limit.")
    if unknown := [name for name in sets if name not in PARTS]:
        raise PoicoreError(f"There is no set called {unknown[0]!r}. Choose from {', '.join(PARTS)}.")
    dataset, checkins = split.dataset, _kept_checkins(split)
    histories, truths = [], []
    for part, name in enumerate(PARTS):
        for row in split.targets(part) if name in sets else ():
            start, end = np.searchsorted(split.rows, [split.history_start[row], row]).tolist()
            target, user = checkins[end], dataset.user[row]
            case = {"split": split.id, "part": name, "user": dataset.users[user], "step": target["step"]}
            shown = checkins[max(start, end - limit) if limit else start : end]
            past = {"history_length": end - start, "history": shown}
            if split.protocol.new_places:
                # No list may hold these, and a shortened history does not show them all.
                earlier = checkins[np.searchsorted(split.rows, dataset.user_start[user]) : end]
                past["visited"] = list(dict.fromkeys(each["poi"] for each in earlier))
            truth, time = ({key: target[key] for key in fields} for fields in (_POI_FIELDS, _TIME_FIELDS))
            histories.append(_line(case | past))
            truths.append(_line(case | {"ground_truth": truth, "target_time": time}))
    return {HISTORIES_FILE: b"".join(histories), GROUND_TRUTH_FILE: b"".join(truths)}


def remove_outdated(folder: Path, split: Split) -> None:
    """Remove the files that the export of another split left in a folder, which would pass for this split's."""
    for path in (folder / HISTORIES_FILE, folder / GROUND_TRUTH_FILE):
        if path.is_file():
            with storage.writing(path), path.open("rb") as file:
                start = file.read(64)
            if start.startswith(b'{"split":"') and split.id.encode() not in start:
                storage.remove(path)
