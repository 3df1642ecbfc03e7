"""The labels of a timeline's days, in print and on screen."""

from collections.abc import Sequence
from datetime import date


def day_labels(days: Sequence[date], anonymous: bool = False) -> list[list[str]]:
    """Return the labels of all the days in each format, longest first. Years are given if they differ."""
    if anonymous:
        forms = ["{0:%A}", "{0:%a}", "{1:.2}"]
    else:
        with_year = ["{0:%a} {0.day} {0:%b %Y}", "{0.day} {0:%b %Y}", "{0.day} {0:%b} ’{0:%y}"]
        forms = [
            *(with_year if days[0].year != days[-1].year else ["{0:%a} {0.day} {0:%b}"]),
            "{0.day} {0:%b}",
            "{0.day}",
        ]
    return [[form.format(day, f"{day:%a}") for day in days] for form in forms]
