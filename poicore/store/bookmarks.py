"""Cases kept with a note, and with what was on screen."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict

from poicore import storage, text
from poicore.data.split import Split
from poicore.store.store import Store

_FILE = "bookmarks.json"


class Bookmark(BaseModel):
    """A kept case: a `user` and a `step`, with a `note` and the ids of the `runs` that were shown."""

    model_config = ConfigDict(frozen=True)

    user: str
    step: int
    note: str = ""
    runs: tuple[str, ...] = ()
    leave_out: tuple[int, ...] = ()
    add: tuple[str, ...] = ()
    time: datetime | None = None
    display: dict[str, int | bool] = {}
    """How much the page showed."""

    @property
    def is_edited(self) -> bool:
        return bool(self.leave_out or self.add or self.time)

    @property
    def title(self) -> str:
        note = f": {text.shorten(self.note, 40)}" if self.note else ""
        return f"User {self.user}, step {self.step}{note}"

    def stands_for(self, other: "Bookmark") -> bool:
        """Whether two bookmarks have the same case, what-if and runs."""
        case = {"user", "step", "leave_out", "add", "time"}
        return self.model_dump(include=case) == other.model_dump(include=case) and self.runs in ((), other.runs)


def bookmarks(store: Store, split: Split) -> list[Bookmark]:
    path = store.split_folder(split.id) / _FILE
    with storage.reading("The list of bookmarks", f"Remove {path}."):
        return [Bookmark(**kept) for kept in storage.read_record(path, "Bookmarks")["cases"]] if path.exists() else []


def _write(store: Store, split: Split, kept: list[Bookmark]) -> None:
    store.add_split(split)
    storage.write_record(
        store.split_folder(split.id) / _FILE, {"cases": [each.model_dump(mode="json") for each in kept]}
    )


def keep(store: Store, split: Split, bookmark: Bookmark) -> None:
    """Add a bookmark, in place of any with the same case, what-if and runs."""
    with store.locked():
        _write(store, split, [*(kept for kept in bookmarks(store, split) if not kept.stands_for(bookmark)), bookmark])


def forget(store: Store, split: Split, bookmark: Bookmark) -> None:
    with store.locked():
        _write(store, split, [kept for kept in bookmarks(store, split) if kept != bookmark])
