"""The recipes of anonymous figures. They identify the user, so they are kept in the workspace."""

import hashlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from poicore import storage, text
from poicore.errors import PoicoreError

_SUFFIX = ".recipe.json"


def kept_recipes(home: Path) -> list[Path]:
    """Return the recipes of anonymous figures in a workspace, the newest first."""
    return sorted((home / "recipes").glob(f"*{_SUFFIX}"), key=lambda path: -path.stat().st_mtime)


def kept_recipe_path(home: Path, stem: str, recipe: bytes) -> Path:
    """Return the path of an anonymous figure's recipe. The hash separates figures of the same name."""
    return home / "recipes" / f"{text.distinct_stem(stem)}-{hashlib.sha256(recipe).hexdigest()[:8]}{_SUFFIX}"


def recipes_showing(home: Path, run_ids: Collection[str]) -> list[Path]:
    """Return the kept recipes that show any of these runs. A damaged recipe shows none."""
    found = []
    for path in kept_recipes(home):
        with suppress(PoicoreError), storage.reading("A recipe"):
            if any(run in run_ids for run in storage.read_record(path, "A recipe")["runs"]):
                found.append(path)
    return found
