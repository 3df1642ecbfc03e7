"""Writing and reading stored forms. A file appears under its final name complete, or not at all."""

import errno
import hashlib
import json
import os
import secrets
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from poicore._version import __version__
from poicore.errors import Damaged, Part, PoicoreError, Unsound, is_out_of_memory

FORMAT_VERSION = 3
CHECKSUMS = "checksums.json"
# A longer search may replace it, and a file and its checksum cannot be replaced together.
SEARCH_FILE = "search.json"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
_SCRATCH_PREFIX = ".partial-"
_ABANDONED_AFTER_S = 24 * 3600


def _scratch_beside(path: Path) -> Path:
    return path.with_name(f"{_SCRATCH_PREFIX}{secrets.token_hex(6)}{path.suffix}")


def _erase(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    elif path.exists():
        path.unlink(missing_ok=True)


def is_abandoned(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > _ABANDONED_AFTER_S


def sweep(folder: Path) -> None:
    """Clear what killed writes left behind long ago."""
    for path in folder.glob(f"{_SCRATCH_PREFIX}*"):
        with suppress(OSError):
            if is_abandoned(path):
                _erase(path)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PoicoreError(
            f"Could not write {path}: {error.strerror or error}. Check the free space and the folder's permissions."
        ) from error


@contextmanager
def scratch_for(path: Path, *, folder: bool = False) -> Iterator[Path]:
    """A temporary file or folder beside `path`, gone when the block ends."""
    if not folder and path.is_dir():
        raise PoicoreError(f"Could not write {path}: it is a folder. Give a file's name.")
    scratch = _scratch_beside(path)
    try:
        with writing(path):
            (scratch if folder else path.parent).mkdir(parents=True, exist_ok=True)
            yield scratch
    finally:
        _erase(scratch)


@contextmanager
def staged(path: Path, *, folder: bool = False) -> Iterator[Path]:
    """A temporary file or folder to fill, which becomes `path` if the block succeeds."""
    with scratch_for(path, folder=folder) as scratch:
        yield scratch
        for file in filter(Path.is_file, scratch.rglob("*")) if folder else [scratch]:
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(path)


def write_bytes(path: Path, data: bytes) -> None:
    with staged(path) as scratch:
        scratch.write_bytes(data)


def write_together(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write files that belong together, over any earlier ones. Old and new versions are never mixed."""
    with ExitStack() as scratches:
        new = {folder / name: scratches.enter_context(scratch_for(folder / name)) for name in files}
        for (path, scratch), data in zip(new.items(), files.values(), strict=True):
            with writing(path), scratch.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        old = {path: _scratch_beside(path) for path in new if path.exists()}
        with writing(folder), ExitStack() as undo:
            for source, target in [*old.items(), *((scratch, path) for path, scratch in new.items())]:
                source.replace(target)
                undo.callback(target.replace, source)
            undo.pop_all()
        for path in old.values():
            _erase(path)


def remove(folder: Path) -> None:
    """Delete a folder or a file. It is renamed first, so that a kill leaves nothing half deleted in view."""
    scratch = _scratch_beside(folder)
    with writing(folder), suppress(FileNotFoundError):
        folder.replace(scratch)
    _erase(scratch)


def entries(folder: Path) -> list[Path]:
    """The finished entries of a folder."""
    return sorted(path for path in folder.glob("*") if path.is_dir() and not path.name.startswith("."))


def record_bytes(record: dict[str, Any]) -> bytes:
    stamped = {"format": FORMAT_VERSION, "written_by": __version__, **record}
    return json.dumps(stamped, indent=1, ensure_ascii=False, allow_nan=False).encode()


def write_record(path: Path, record: dict[str, Any]) -> None:
    write_bytes(path, record_bytes(record))


def parse_record(data: bytes, what: str) -> dict[str, Any]:
    record = json.loads(data)
    version, writer = record.pop("format"), record.pop("written_by")
    if version > FORMAT_VERSION:
        raise PoicoreError(
            f"{what} was written by poicore {writer} in format {version}, and this is poicore {__version__}, "
            f"which reads up to format {FORMAT_VERSION}. Upgrade poicore."
        )
    return record


def read_record(path: Path, what: str) -> dict[str, Any]:
    return parse_record(path.read_bytes(), what)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def seal(folder: Path) -> None:
    """Store the checksum of each file in a folder."""
    sums = {
        path.name: _checksum(path) for path in sorted(folder.iterdir()) if path.name not in (CHECKSUMS, SEARCH_FILE)
    }
    write_record(folder / CHECKSUMS, {"sha256": sums})


def is_sealed(folder: Path) -> bool:
    return (folder / CHECKSUMS).exists()


def verify(folder: Path, *names: str) -> None:
    """Check files against their checksums, within `reading`. A folder that has no checksums passes."""
    sums = read_record(folder / CHECKSUMS, "A list of checksums")["sha256"] if is_sealed(folder) else {}
    for name in names:
        if name in sums and _checksum(folder / name) != sums[name]:
            raise Unsound(f"{name} does not match its checksum")


@contextmanager
def reading(what: str, *remedy: Part) -> Iterator[None]:
    """Turn whatever a damaged file makes its parser raise into a refusal. The parser's own words mean little."""
    try:
        yield
    except PoicoreError:
        raise
    except Exception as error:
        if is_out_of_memory(error) or (isinstance(error, OSError) and error.errno in _NO_ROOM):
            raise
        if isinstance(error, PermissionError):
            raise PoicoreError(f"{what} cannot be read: permission is denied. Check who owns it.") from error
        cause = "a file is missing" if isinstance(error, FileNotFoundError) else error
        detail = f" ({cause})" if isinstance(error, FileNotFoundError | Unsound) else ""
        raise Damaged(f"{what} is damaged or incomplete{detail}. ", *remedy) from error
