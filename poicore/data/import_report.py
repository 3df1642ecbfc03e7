"""The report of an import: what was read, what was assumed and which rows were dropped."""

from collections.abc import Sequence
from dataclasses import dataclass, field

_WARNING = "Warning: "


def warnings_and_notes(notes: list[str]) -> tuple[list[str], list[str]]:
    """Separate a report's warnings, without their prefix, from its other notes."""
    warnings = [note.removeprefix(_WARNING) for note in notes if note.startswith(_WARNING)]
    return [note[0].upper() + note[1:] for note in warnings], [note for note in notes if not note.startswith(_WARNING)]


class ImportNotes:
    """The notes and warnings that the steps of an import collect."""

    def __init__(self, notes: Sequence[str] = ()) -> None:
        self._notes = [note for note in notes if not note.startswith(_WARNING)]
        self._warnings = [note for note in notes if note.startswith(_WARNING)]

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
    region: list[float] | None = None
    """The box that the check-ins were cut to: west, south, east and north."""
    public: str | None = None
    """The name of the public dataset, if it was downloaded."""

    @property
    def warnings(self) -> list[str]:
        """The notes that are warnings, without their prefix."""
        return warnings_and_notes(self.notes)[0]
