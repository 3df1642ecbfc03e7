"""Cases kept with a note."""

from dataclasses import asdict, dataclass

from poicore import storage
from poicore.data.split import Split
from poicore.workspace.store import Store

_FILE = "bookmarks.json"


@dataclass(frozen=True)
class Bookmark:
    user: str
    step: int
    note: str


def bookmarks(store: Store, split: Split) -> list[Bookmark]:
    path = store.split_folder(split.id) / _FILE
    with storage.reading("The list of bookmarks", f"Remove {path}."):
        return [Bookmark(**kept) for kept in storage.read_record(path, "Bookmarks")["cases"]] if path.exists() else []


def set_bookmark(store: Store, split: Split, user: str, step: int, note: str | None) -> None:
    """Keep a case with its note or, with no note, forget it."""
    with store.locked():
        store.add_split(split)
        kept = [bookmark for bookmark in bookmarks(store, split) if (bookmark.user, bookmark.step) != (user, step)]
        kept += [] if note is None else [Bookmark(user, int(step), note)]
        storage.write_record(store.split_folder(split.id) / _FILE, {"cases": list(map(asdict, kept))})
