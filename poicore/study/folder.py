"""A study's folder. It replaces only files that a study wrote, and that nobody has changed since."""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from poicore import storage
from poicore.errors import Damaged, PoicoreError, some_of

_WRITTEN = "written.json"


def _checksum(data: bytes) -> str:
    # git on Windows may have changed the ends of lines.
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()


def _untouched(folder: Path) -> set[str]:
    """The names of the files that a study wrote, and that have not changed since."""
    with suppress(Damaged), storage.reading("The list of a study's files"):
        sums = storage.read_record(folder / _WRITTEN, str(folder / _WRITTEN))["sha256"]
        written = (path for path in folder.iterdir() if path.name in sums and path.is_file())
        return {path.name for path in written if _checksum(path.read_bytes()) == sums[path.name]}
    return set()


def require_room(folder: Path, names: Iterable[str]) -> None:
    if folder.exists() and not folder.is_dir():
        raise PoicoreError(f"{folder} is a file. Name a folder to write to.")
    if others := sorted({name for name in names if (folder / name).exists()} - _untouched(folder)):
        raise PoicoreError(
            f"{folder} has {some_of(others)}, which a study did not write, or which changed since. Move that, or name "
            "another folder. Nothing that was trained will be trained again."
        )


def write_files(folder: Path, files: Mapping[str, bytes]) -> list[Path]:
    require_room(folder, files)
    stale, sums = _untouched(folder) - files.keys(), {name: _checksum(data) for name, data in files.items()}
    storage.write_together(folder, {**files, _WRITTEN: storage.record_bytes({"sha256": sums})})
    for name in stale:
        storage.remove(folder / name)
    return [folder / name for name in sorted(files)]
