"""Hashes of the training check-ins, to recognise them and their users in other data.

Those that travel with a model must not give the check-ins back to someone who tries every POI at every time. So each
hashes two consecutive check-ins, and is so short that even with one of them known, many guesses at the other pass.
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
_USER_TAGS, _EXACT_SLOTS = 16, 2**58
# Of the guesses at a day's next check-in, about this many pass, within the limits on slots for each hash.
_WRONG_GUESSES, _SLOTS_EACH = 100, (16, 4_096)
_BY_CHANCE, _TOO_MANY_FOR_COMPANY = 1e-6, 0.3


def _hashed(ids: Iterable[str]) -> np.ndarray:
    digests = (hashlib.blake2b(each.encode(errors="replace"), digest_size=8).digest() for each in ids)
    return np.frombuffer(b"".join(digests), "<u8")


def _mixed(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser. Stored hashes outlive libraries, so this cannot be one of theirs."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))


def _hashes(dataset: Dataset, slots: int) -> np.ndarray:
    """For each check-in: a slot for its POI and second, then a few bits for whose it is."""
    seconds = (dataset.time // MICROSECONDS).view(np.uint64)
    keys = _mixed(_hashed(dataset.poi_ids.tolist())[dataset.poi] + _mixed(seconds))
    if slots != _EXACT_SLOTS:
        keys = _mixed(keys + _mixed(np.roll(keys, 1)))
    tag = _mixed(keys + _hashed(dataset.users.tolist())[dataset.user]) % np.uint64(_USER_TAGS)
    return (keys % np.uint64(slots) * np.uint64(_USER_TAGS) + tag).astype(np.int64)


def _slots_each(split: Split) -> int:
    seconds = split.dataset.clock.astype(np.int64) // MICROSECONDS
    tick = next(each for each in (86_400, 3_600, 900, 300, 60, 1) if np.mean(seconds % each == 0) > 0.5)
    guesses = len(split.candidates) * 86_400 // tick
    return int(np.clip(guesses // (_WRONG_GUESSES * _USER_TAGS), *_SLOTS_EACH))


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
    slots: int

    @classmethod
    def of(cls, split: Split) -> "Fingerprints":
        """Short ones, to keep with a model."""
        hashed = (split.assignment.part == TRAIN) & (split.dataset.step > 0)
        slots = max(1, int(hashed.sum())) * _slots_each(split)
        return cls(np.sort(_hashes(split.dataset, slots)[hashed]), slots)

    @classmethod
    def exact(cls, split: Split) -> "Fingerprints":
        """For where the check-ins are at hand anyway. They are never stored."""
        return cls(np.sort(_hashes(split.dataset, _EXACT_SLOTS)[split.assignment.part == TRAIN]), _EXACT_SLOTS)

    def recognise(self, dataset: Dataset, trained_visits: np.ndarray) -> Recognised:
        """`trained_visits` is how many the model had under each user's id."""
        from scipy.special import gammainc

        def in_a_row(flags: np.ndarray) -> np.ndarray:
            both = flags[1:] & flags[:-1] & (np.diff(user) == 0)
            return np.r_[both, False] | np.r_[False, both]

        def beyond_chance(count: np.ndarray, rate: float) -> np.ndarray:
            # The upper tail of a Poisson distribution.
            return (count > 0) & (gammainc(count.clip(1), rate * checkins) < _BY_CHANCE)

        hashes, user, checkins = _hashes(dataset, self.slots), dataset.user, np.diff(dataset.user_start)
        matches, as_own = _among(self.hashes // _USER_TAGS, hashes // _USER_TAGS), _among(self.hashes, hashes)
        own, matching = (np.bincount(user[flags], minlength=len(checkins)) for flags in (as_own, matches))
        rate = len(self.hashes) / self.slots
        same = (trained_visits > 0) & (own >= np.minimum(trained_visits, 2)) & (2 * own > matching)
        same &= beyond_chance(own, rate / _USER_TAGS)
        if self.slots != _EXACT_SLOTS:
            renamed = beyond_chance(matching, rate)[user] & in_a_row(matches)
            return Recognised(np.where(same[user], in_a_row(as_own), renamed), same)
        # Two people in company can check in at the same time, now and then.
        renamed = in_a_row(matches) | (matches & (matching >= _TOO_MANY_FOR_COMPANY * checkins)[user])
        return Recognised((as_own & (trained_visits > 0)[user]) | (renamed & ~same[user]), same)

    def write(self, folder: Path) -> None:
        table = pd.DataFrame({"hash": self.hashes, "slots": self.slots})
        encoding = {"use_dictionary": False, "column_encoding": "DELTA_BINARY_PACKED"}
        table.to_parquet(folder / FINGERPRINTS_FILE, index=False, **encoding)

    @classmethod
    def read(cls, folder: Path) -> "Fingerprints":
        """Within `storage.reading`."""
        storage.verify(folder, FINGERPRINTS_FILE)
        table = pd.read_parquet(folder / FINGERPRINTS_FILE)
        hashes, slots = table["hash"].to_numpy(), int(table["slots"].iat[0])
        if hashes.dtype != np.int64 or (np.diff(hashes) < 0).any() or not len(hashes) <= slots < _EXACT_SLOTS:
            raise Unsound("the model's fingerprints are not in the stored form")
        return cls(hashes, slots)
