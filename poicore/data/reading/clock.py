"""Whether the times are local or UTC: what the file says, and whether the nights then have the fewest check-ins."""

import numpy as np
import pandas as pd

from poicore.data.dataset import HOUR, local_clock
from poicore.data.import_report import ImportNotes
from poicore.data.reading.fields import plain
from poicore.data.reading.options import Clock
from poicore.data.reading.text_table import TextTable
from poicore.data.reading.times import ParsedTimes
from poicore.errors import AmbiguousInput, Remedy, question

_WEEPLACES_HEADER = ["userid", "placeid", "datetime", "lat", "lon", "city", "category"]
_QUIET_HOURS = 6
_NIGHT_STARTS = [23, 0, 1]
# In real datasets the night has 3 to 11% of the check-ins, and 18% or more if American ones are read on UTC.
_BUSY_NIGHT_SHARE = 0.125
_CONTRAST = 1.4
_FEWEST_TO_ASK = 100
_FEWEST_DAYS = 3


def _is_libcity(table: TextTable) -> bool:
    """LibCity marks every time with Z, which means local time in some of its datasets and UTC in others."""
    return "dynaid" in map(plain, table.headers)


def assumed_zones(
    table: TextTable, columns: dict[str, str], times: ParsedTimes, stated: Clock | None, notes: ImportNotes
) -> np.ndarray | float:
    """Return the offset from UTC that each time is written in, or NaN for local time, and note the assumption."""
    header = columns["time"]
    readable = times.zone[~np.isnat(times.clock)]
    if stated:
        notes.add(f"Times were read as {'UTC' if stated == 'utc' else 'local'}, as specified.")
        return 0.0 if stated == "utc" else np.nan
    if _is_libcity(table):
        notes.add("LibCity marks even local times with Z, so the times were read as local.")
        return np.nan
    if "local" in header.lower() and len(readable) and (readable == 0).all():
        doubt = f"The header {header!r} says local, but the times are marked as UTC. Are they local or UTC?"
        raise question(doubt, "option", "clock", ["local", "utc"])
    if not (unmarked := np.isnan(readable)).any():
        notes.add("The times include their time zone.")
    elif plain(header) == "utctimeoffset":
        notes.add(f"In STHGCN's files, {header} already includes the offset, so it was read as local time.")
    elif list(map(plain, table.headers)) == _WEEPLACES_HEADER:
        notes.add("The header is that of Weeplaces, whose times are UTC, so they were read as UTC.")
        return np.nan_to_num(times.zone)
    elif any(word in columns.get(field, "").lower() for field in ("time", "date") for word in ("utc", "gmt")):
        notes.add("Times have no zone and were read as UTC, as their header says.")
        return np.nan_to_num(times.zone)
    elif unmarked.all():
        notes.add("Times have no zone and were read as local. If they are UTC, import again with the clock set to utc.")
    else:
        notes.warn(
            f"In {header!r}, some times have a time zone and {unmarked.sum():,} do not. Those were read as local. If "
            "they are not local, add their time zone."
        )
    return times.zone


def hour_counts(clock: np.ndarray) -> np.ndarray:
    return np.bincount(clock.astype(np.int64) // HOUR % 24, minlength=24)


def _period_counts(clock: np.ndarray) -> np.ndarray:
    """Count the check-ins in the period of _QUIET_HOURS that starts at each hour of the day."""
    counts = hour_counts(clock)
    return np.sum([np.roll(counts, -hour) for hour in range(_QUIET_HOURS)], axis=0)


def _has_busy_nights(periods: np.ndarray, total: int) -> bool:
    night, quietest = periods[_NIGHT_STARTS].min(), periods.min()
    # Check-ins that are spread evenly have no quiet hours, so the difference must be more than chance.
    is_significant = night - quietest > 3 * np.sqrt(night + quietest)
    return is_significant and night > max(_BUSY_NIGHT_SHARE * total, _CONTRAST * quietest)


def check_quiet_nights(
    rows: pd.DataFrame,
    local: np.ndarray,
    offset: np.ndarray,
    table: TextTable,
    stated: Clock | None,
    notes: ImportNotes,
) -> None:
    """Ask or warn if the `local` times do not have their fewest check-ins at night."""
    own = _period_counts(local)
    days = local.astype("datetime64[D]")
    if not _has_busy_nights(own, len(local)) or (days.max() - days.min()).astype(int) + 1 < _FEWEST_DAYS:
        return
    written, is_local = rows["clock"].to_numpy(), np.isnan(rows["zone"].to_numpy())
    on_other_clock = _period_counts(np.where(is_local, local_clock(written.astype(np.int64), offset), written))
    used, other = ("local", "UTC") if is_local.mean() > 0.5 else ("UTC", "local")
    start = int(own.argmin())
    finding = (
        f"With the times read as {used}, the quietest local hours are {start:02}:00 to "
        f"{(start + _QUIET_HOURS) % 24:02}:00, and {hour_counts(local)[1:6].sum() / len(local):.0%} of check-ins "
        "fall between 01:00 and 06:00."
    )
    shift = "If all times are off by the same number of hours, correct them with the option to shift hours."
    is_clearly_quieter = _CONTRAST * on_other_clock[_NIGHT_STARTS].min() <= own[_NIGHT_STARTS].min()
    if _has_busy_nights(on_other_clock, len(local)) or not is_clearly_quieter:
        notes.warn(f"{finding} The clock may be wrong: check the times and their time zone. {shift}")
        return
    finding += f" Read as {other}, the nights would be quiet."
    # A few check-ins are too little evidence against what the file says. LibCity's files say nothing reliable.
    if stated or (len(rows) < _FEWEST_TO_ASK and not _is_libcity(table)):
        notes.warn(f"{finding} If that is right, import again with the clock set to {other.lower()}. {shift}")
        return
    doubt = (
        f"{finding} Are the times local or UTC? It may be neither: times that were converted on a machine in another "
        "time zone are all off by some hours."
    )
    choices = [other.lower(), used.lower()]
    first, second = (Remedy("option", "clock", choice) for choice in choices)
    remedies = (first, ", or ", second, ". If neither fits, ", Remedy("option", "shift_hours"), ".")
    raise AmbiguousInput(doubt, "clock", choices, remedies)
