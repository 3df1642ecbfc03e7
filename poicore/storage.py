"""Writing and reading stored forms. A write lands whole under its final name, or not at all."""

import errno
import json
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from poicore._version import __version__
from poicore.errors import PoicoreError

FORMAT_VERSION = 1
_SCRATCH_PREFIX = ".partial-"
_ABANDONED_AFTER_S = 24 * 3600


def _scratch_beside(path: Path) -> Path:
    return path.with_name(f"{_SCRATCH_PREFIX}{secrets.token_hex(6)}{path.suffix}")


def _erase(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    elif path.exists():
        path.unlink(missing_ok=True)


def sweep(folder: Path) -> None:
    """Clear what killed writes left behind long ago."""
    for path in folder.glob(f"{_SCRATCH_PREFIX}*"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_AFTER_S:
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
        for file in scratch.iterdir() if folder else [scratch]:
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(path)


def write_bytes(path: Path, data: bytes) -> None:
    with staged(path) as scratch:
        scratch.write_bytes(data)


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


@contextmanager
def reading(what: str, remedy: str) -> Iterator[None]:
    """Turn whatever a damaged file makes its parser raise into a refusal."""
    try:
        yield
    except (PoicoreError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise
        cause = " ".join(str(error).split())[:160] or type(error).__name__
        raise PoicoreError(f"{what} is damaged or incomplete ({cause}). {remedy}") from error
