"""Whether the times were read by the right clock: people check in least at night."""

import numpy as np

from poicore.data.dataset import HOUR, warning
from poicore.errors import AmbiguousInput, Remedy

_QUIET_HOURS = 6
_NIGHT_STARTS = (23, 0, 1)
# In real sets those hours hold 3 to 11% of the check-ins, and 18% or more when America is read by UTC.
_BUSY_NIGHT, _CONTRAST = 0.125, 1.4
ENOUGH_TO_ASK = 100
_FEWEST_DAYS = 3
_SHIFT = "If all times are off by some hours, the option to shift hours corrects them."


def hour_counts(clock: np.ndarray) -> np.ndarray:
    return np.bincount(clock.astype(np.int64) // HOUR % 24, minlength=24)


def _stretches(clock: np.ndarray) -> np.ndarray:
    """The check-ins in the stretch that starts at each hour."""
    counts = hour_counts(clock)
    return np.sum([np.roll(counts, -hour) for hour in range(_QUIET_HOURS)], axis=0)


def _night(stretches: np.ndarray) -> int:
    return int(stretches[list(_NIGHT_STARTS)].min())


def _is_awake_at_night(stretches: np.ndarray, total: int) -> bool:
    """Check-ins that are spread evenly have no quiet hours, so the difference must be more than chance."""
    night, quietest = _night(stretches), stretches.min()
    return night > max(_BUSY_NIGHT * total, _CONTRAST * quietest) and night - quietest > 3 * np.sqrt(night + quietest)


def check_clock(local: np.ndarray, otherwise: np.ndarray, read_as_local: bool, may_ask: bool) -> list[str]:
    """A caution, if one is needed. `otherwise` has the local times that the other clock would give."""
    own, others = _stretches(local), _stretches(otherwise)
    days = local.astype("datetime64[D]")
    if not _is_awake_at_night(own, len(local)) or (days.max() - days.min()).astype(int) + 1 < _FEWEST_DAYS:
        return []
    used, other = ("local", "UTC") if read_as_local else ("UTC", "local")
    start, night = int(own.argmin()), hour_counts(local)[1:6].sum() / len(local)
    finding = (
        f"With the times read as {used}, the quietest local hours are {start:02}:00 to "
        f"{(start + _QUIET_HOURS) % 24:02}:00, and {night:.0%} of check-ins fall between 01:00 and 06:00."
    )
    if _is_awake_at_night(others, len(local)) or _CONTRAST * _night(others) > _night(own):
        return [warning(f"{finding} The clock may be wrong: check the times and their zone. {_SHIFT}")]
    finding += f" Read as {other}, the nights would be quiet."
    if not may_ask:
        return [warning(f"{finding} If that is right, import again with the clock set to {other.lower()}. {_SHIFT}")]
    choices = [other.lower(), used.lower()]
    first, second = (Remedy("option", "clock", choice) for choice in choices)
    doubt = (
        f"{finding} Which clock are they on? It may be neither: times that were converted on a machine in another "
        "time zone are all off by some hours."
    )
    shift = Remedy("option", "shift_hours")
    raise AmbiguousInput(doubt, "clock", choices, [first, ", or ", second, ". If neither fits, ", shift, "."])
