"""Short hashes of the training check-ins, to recognise them and their users in other data.

One guess in 4,096 matches by chance, so trying every POI at every second finds far more noise than check-ins.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from poicore import storage
from poicore.data.dataset import MICROSECONDS, TRAIN, Dataset
from poicore.data.split import Split
from poicore.errors import Unsound

FINGERPRINTS_FILE = "fingerprints.parquet"
_SLOTS_EACH, _USER_TAGS = 4_096, 16


def _hashed(ids: Iterable[str]) -> np.ndarray:
    digests = (hashlib.blake2b(each.encode(errors="replace"), digest_size=8).digest() for each in ids)
    return np.frombuffer(b"".join(digests), "<u8")


def _mixed(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser. Stored hashes outlive libraries, so this cannot be one of theirs."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))


def _hashes(dataset: Dataset, rows: np.ndarray, count: int) -> np.ndarray:
    """A slot for the POI and the second, then a few bits for whose check-in it is."""
    seconds = (dataset.time[rows] // MICROSECONDS).view(np.uint64)
    pois, poi = np.unique(dataset.poi[rows], return_inverse=True)
    checkin = _mixed(_hashed(dataset.poi_ids.take(pois).tolist())[poi] + _mixed(seconds))
    tag = _mixed(checkin + _hashed(dataset.users.tolist())[dataset.user[rows]]) % np.uint64(_USER_TAGS)
    return (checkin % np.uint64(count * _SLOTS_EACH) * np.uint64(_USER_TAGS) + tag).astype(np.int64)


def _among(ascending: np.ndarray, values: np.ndarray) -> np.ndarray:
    return ascending[np.searchsorted(ascending, values).clip(max=len(ascending) - 1)] == values


@dataclass(frozen=True)
class Recognised:
    seen: np.ndarray
    """For each of a dataset's check-ins, whether training saw it, under whatever user id."""
    same_users: np.ndarray
    """For each of its users, whether training saw their check-ins under the same id."""


@dataclass(frozen=True, eq=False)
class Fingerprints:
    hashes: np.ndarray
    """Ascending, and so in no user's order."""

    @classmethod
    def of(cls, split: Split) -> "Fingerprints":
        rows = np.flatnonzero(split.assignment.part == TRAIN)
        return cls(np.sort(_hashes(split.dataset, rows, len(rows))))

    def recognise(self, dataset: Dataset, trained_visits: np.ndarray, at_known_poi: np.ndarray) -> Recognised:
        """`trained_visits` is how many the model had under each user's id. `at_known_poi` flags check-ins."""
        rows, users = np.flatnonzero(at_known_poi), len(dataset.users)
        hashes, user = _hashes(dataset, rows, len(self.hashes)), dataset.user[rows]
        matches, as_own = _among(self.hashes // _USER_TAGS, hashes // _USER_TAGS), _among(self.hashes, hashes)
        own, matching = (np.bincount(user[flags], minlength=users) for flags in (as_own, matches))
        same = (trained_visits > 0) & (own >= np.minimum(trained_visits, 2)) & (2 * own > matching)
        # A lone match may be chance, and two in a row are not.
        in_a_row = matches[1:] & matches[:-1] & (np.diff(user) == 0)
        is_seen = (np.r_[in_a_row, False] | np.r_[False, in_a_row])[: len(rows)]
        seen = np.zeros(len(dataset), bool)
        seen[rows] = np.where(same[user], as_own, is_seen)
        return Recognised(seen, same)

    def write(self, folder: Path) -> None:
        encoding = {"use_dictionary": False, "column_encoding": "DELTA_BINARY_PACKED"}
        pd.DataFrame({"hash": self.hashes}).to_parquet(folder / FINGERPRINTS_FILE, index=False, **encoding)

    @classmethod
    def read(cls, folder: Path) -> "Fingerprints":
        """Within `storage.reading`."""
        storage.verify(folder, FINGERPRINTS_FILE)
        hashes = pd.read_parquet(folder / FINGERPRINTS_FILE)["hash"].to_numpy()
        if hashes.dtype != np.int64 or not len(hashes) or (np.diff(hashes) < 0).any():
            raise Unsound("the model's fingerprints are not in the stored form")
        return cls(hashes)
