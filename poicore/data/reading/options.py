"""The options and size limits of an import."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Literal, get_args

from poicore.data.reading.region import Region
from poicore.errors import PoicoreError

DateOrder = Literal["day-first", "month-first", "year-first"]
Clock = Literal["local", "utc"]
PointOrder = Literal["lat-first", "lon-first"]

MAX_ROWS = 50_000_000
MAX_BYTES = 4 * 2**30
MAX_COLUMNS = 1_000
MAX_SHIFT_HOURS = 24


@dataclass(frozen=True)
class ReadOptions:
    columns: dict[str, str] = field(default_factory=dict)
    """The header of each field. An empty header leaves the field out."""
    date_order: DateOrder | None = None
    clock: Clock | None = None
    """Whether the times are local or UTC, whatever zone they are marked with."""
    member: str | None = None
    """The file to read from an archive, or the sheet from a workbook: its name, or a part of it."""
    encoding: str | None = None
    point_order: PointOrder | None = None
    """The order of two coordinates in one cell."""
    shift_hours: float = 0
    """The hours to add to every time."""
    region: str | Sequence[float] | None = None
    """The box outside which rows are dropped: west, south, east and north, in degrees."""

    def __post_init__(self) -> None:
        if self.region is not None:
            object.__setattr__(self, "region", Region.of(self.region))
        if not (isinstance(self.shift_hours, Real) and abs(self.shift_hours) <= MAX_SHIFT_HOURS):
            raise PoicoreError(
                f"The times cannot be shifted by {self.shift_hours!r} hours. Give a number from -{MAX_SHIFT_HOURS} to "
                f"{MAX_SHIFT_HOURS}."
            )
        for name, kind in (("date_order", DateOrder), ("clock", Clock), ("point_order", PointOrder)):
            if getattr(self, name) not in (None, *get_args(kind)):
                raise PoicoreError(f"{name} cannot be {getattr(self, name)!r}. Use {' or '.join(get_args(kind))}.")
