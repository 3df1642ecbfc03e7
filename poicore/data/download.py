"""The file of a public dataset: taken from the cache, a mirror or its publisher, then checked and opened."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import pooch
import requests

from poicore import storage
from poicore._version import __version__
from poicore.data.import_report import ImportNotes
from poicore.data.public import Checksum, PublicDataset
from poicore.data.reading.options import ReadOptions
from poicore.data.reading.tables import Tables, open_tables
from poicore.data.reading.unsupported import WEB_PAGE
from poicore.errors import PoicoreError, Remedy

MIRROR_SETTING = "POICORE_DATA_MIRROR"
Report = Callable[[str, float], None]
"""A function that is given the stage, and the fraction of it that is done."""


@dataclass
class _Bar:
    """A progress bar in the form that pooch expects."""

    file: str
    report: Report
    total: int = 0
    done: int = 0

    def update(self, count: int) -> None:
        self.done = min(self.done + count, self.total or self.done + count)
        of = f" of {self.total / 1e6:.1f}" if self.total else ""
        self.report(f"Downloading {self.file}: {self.done / 1e6:.1f}{of} MB", self.total and self.done / self.total)

    def reset(self) -> None:
        """Keep the count, which pooch would clear and fill again at the end."""

    close = reset


def _failure(public: PublicDataset, address: str, cause: str, cached: Path) -> PoicoreError:
    source = "the file" if address == public.url else public.url
    return PoicoreError(
        f"Could not download {address}: {cause}. Try again later, or download {source} yourself and save it as {cached}"
    )


def _cause(error: requests.RequestException) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}"
    causes = {
        requests.exceptions.ChunkedEncodingError: "the transfer was cut short",
        requests.exceptions.SSLError: "the server's certificate could not be verified",
        requests.TooManyRedirects: "the server redirects it endlessly",
        ValueError: "the address is not valid",
    }
    return next((words for kind, words in causes.items() if isinstance(error, kind)), "the server does not answer")


def _download(public: PublicDataset, address: str, target: Path, report: Report) -> str | None:
    """Write what is at an address to a file, and return the cause of any failure."""
    # Without compression in transit, the stated length is the file's, and a cut transfer is noticed.
    headers = {"User-Agent": f"poicore/{__version__}", "Accept-Encoding": "identity"}
    try:
        pooch.HTTPDownloader(_Bar(public.file, report), 2**18, headers=headers)(address, target, None)
    except requests.RequestException as error:
        return _cause(error)
    with target.open("rb") as file:
        start = file.read(1000)
    if re.match(WEB_PAGE, start):
        return "the server sent a web page in place of the file"
    return None if start else "the server sent an empty file"


def _verify(public: PublicDataset, path: Path, origin: object, checksum: Checksum, advice: str) -> list[str]:
    """Refuse a file that is not the published one, unless that is allowed. Returns notes for the report."""
    with storage.reading(str(origin)):
        found = pooch.file_hash(str(path))
    notes = ImportNotes([f"This is {public.title} ({public.publisher.authors}), from {public.file}."])
    if public.sha256 is None:
        stated = f"Its authors report {public.checkins:,} check-ins."
        notes.add(f"No checksum is known for that file, so it was not verified. {stated} Its SHA-256 is {found}.")
    elif found != public.sha256:
        differs = f"is not the published file: its SHA-256 is {found}, and should be {public.sha256}."
        if checksum == "require":
            anyway = Remedy("option", "checksum", "ignore")
            raise PoicoreError(f"{origin} {differs} {advice}. To import it as it is, ", anyway, ".")
        notes.warn(f"The file {public.file} {differs} Results may not be comparable with published ones.")
    return notes.as_list()


def _fetch(public: PublicDataset, cached: Path, checksum: Checksum, report: Report) -> tuple[Path, list[str]]:
    """Return the file's path, and notes on it. Only a whole and accepted download enters the cache."""
    mirror = os.environ.get(MIRROR_SETTING, "").strip()
    if cached.is_file():
        return cached, _verify(public, cached, cached, checksum, "Delete it to download it again")
    if mirror and not re.match("(?i)https?://", mirror):
        if not (path := Path(mirror).expanduser() / public.file).is_file():
            raise PoicoreError(
                f"There is no {public.file} in the folder {mirror}, which {MIRROR_SETTING} names. Download "
                f"{public.url} and put it there, or save it as {cached}"
            )
        return path, _verify(public, path, path, checksum, f"Replace it with {public.url}")
    address = f"{mirror.rstrip('/')}/{public.file}" if mirror else public.url
    storage.sweep(cached.parent)
    with storage.staged(cached) as scratch:
        if cause := _download(public, address, scratch, report):
            raise _failure(public, address, cause, cached)
        return cached, _verify(public, scratch, address, checksum, f"Try again, or save {public.url} as {cached}")


def open_public(public: PublicDataset, cache: Path, checksum: Checksum, report: Report) -> Tables:
    if checksum not in get_args(Checksum):
        raise PoicoreError(f"checksum cannot be {checksum!r}. Use {' or '.join(get_args(Checksum))}.")
    path, notes = _fetch(public, cache / public.file, checksum, report)
    report(f"Reading {public.file}", 1)
    try:
        tables = open_tables([path], None, ReadOptions(member=public.member))
    except PoicoreError as error:
        raise PoicoreError(*error.parts, f" To try again, delete {path}, or replace it with {public.url}") from error
    return replace(tables, notes=notes + tables.notes)
