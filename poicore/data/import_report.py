"""The report of an import: what was read, what was assumed and which rows were dropped."""

from collections.abc import Iterable
from dataclasses import dataclass, field

_WARNING = "Warning: "


def warnings_and_notes(notes: list[str]) -> tuple[list[str], list[str]]:
    """Separate a report's warnings, without their prefix, from its other notes."""
    warnings = [note.removeprefix(_WARNING) for note in notes if note.startswith(_WARNING)]
    return [note[0].upper() + note[1:] for note in warnings], [note for note in notes if not note.startswith(_WARNING)]


class ImportNotes:
    """The notes and warnings that the steps of an import collect."""

    def __init__(self, notes: Iterable[str] = ()) -> None:
        self._notes = list(notes)
        self._warnings: list[str] = []

    def add(self, note: str) -> None:
        self._notes.append(note)

    def warn(self, *warnings: str) -> None:
        self._warnings += [_WARNING + warning for warning in warnings]

    def as_list(self) -> list[str]:
        return list(dict.fromkeys(self._warnings + self._notes))


@dataclass(frozen=True)
class ImportReport:
    """What an import read, assumed and dropped."""

    rows_read: int
    dropped: dict[str, int] = field(default_factory=dict)
    examples: dict[str, list[str]] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """Warnings come first, and start with 'Warning:'."""
    hours: list[int] = field(default_factory=list)
    """The number of check-ins in each local hour of the day."""
    encoding: str | None = None

    @property
    def warnings(self) -> list[str]:
        """The notes that are warnings, without their prefix."""
        return warnings_and_notes(self.notes)[0]
