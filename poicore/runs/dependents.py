"""The bookmarks and figure recipes that depend on some runs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from poicore import text
from poicore.errors import Damaged
from poicore.runs.run import Run
from poicore.store.bookmarks import Bookmark, bookmarks
from poicore.store.recipes import recipes_showing


@dataclass(frozen=True)
class Dependents:
    """What names a run by its id, and so loses that run when it is deleted."""

    bookmarks: list[Bookmark]
    recipes: list[Path]
    caveat: ClassVar[str] = (
        "Figure recipes outside the workspace are not checked. Any that shows the earlier import needs the new id."
    )

    @classmethod
    def of(cls, runs: Sequence[Run]) -> "Dependents":
        """Find the dependents of runs that are on one split."""
        if not runs:
            return cls([], [])
        store, ids, kept = runs[0].store, {run.id for run in runs}, []
        # A damaged list of bookmarks must not stop an import.
        with suppress(Damaged):
            kept = bookmarks(store, runs[0].split)
        return cls([each for each in kept if ids.intersection(each.runs)], recipes_showing(store.home, ids))

    def sentences(self) -> list[str]:
        """Name the dependents of an earlier import, and say what replacing it does to them."""
        titles = "; ".join(each.title for each in self.bookmarks)
        paths = "; ".join(map(str, self.recipes))
        return text.that_hold(
            {
                f"These bookmarks show the earlier import, and will open without it: {titles}.": titles,
                f"These figure recipes show the earlier import, and will need the new run's id: {paths}.": paths,
            }
        )

    def to_dict(self) -> dict[str, Any]:
        cases = [each.model_dump(mode="json", include={"user", "step", "note", "runs"}) for each in self.bookmarks]
        return {"bookmarks": cases, "recipes": list(map(str, self.recipes))}
