"""A split's check-ins as a model reads them: matched by POI id, and without the POIs that the model does not know."""

from collections.abc import Iterator

import numpy as np
import torch

from poicore.data.split import Split
from poicore.metrics import NO_POI, TOP_KEPT
from poicore.models.batch import Sequences
from poicore.models.catalogue import UNKNOWN, Catalogue
from poicore.models.contract import Model
from poicore.training.ranking import OnBatch, Ranked, rank_targets

_VISITS_AT_ONCE = 2**21


class Histories:
    def __init__(
        self, catalogue: Catalogue, split: Split, device: torch.device, rows: np.ndarray | None = None
    ) -> None:
        """Hold some ascending `rows`, or by default all that the split keeps."""
        self._split = split
        self._data = split.dataset
        self._device = device
        self._pois = catalogue.pois
        self._unranked = split.unranked(catalogue.poi_ids)
        self._number = catalogue.numbers_of(split.dataset.poi_ids)
        rows = split.rows if rows is None else rows
        self.rows = rows[self.knows(rows)]
        self.sequences = self._sequences(self.rows)

    @classmethod
    def up_to(cls, targets: np.ndarray, catalogue: Catalogue, split: Split, device: torch.device) -> "Histories":
        """Hold only the check-ins up to each user's last target."""
        last = np.full(len(split.dataset.users), -1)
        np.maximum.at(last, split.dataset.user[targets], targets)
        return cls(catalogue, split, device, split.rows[split.rows <= last[split.dataset.user[split.rows]]])

    def knows(self, rows: np.ndarray) -> np.ndarray:
        return self._number[self._data.poi[rows]] != UNKNOWN

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Return where each row is in the sequences, or would be inserted."""
        return np.searchsorted(self.rows, rows)

    def lengths(self, rows: np.ndarray) -> np.ndarray:
        """Count the check-ins in each row's history."""
        return self.positions(rows) - self.positions(self._split.history_start[rows])

    def _earlier(self, rows: np.ndarray) -> np.ndarray:
        """Count the earlier check-ins of each row's user, whether or not models read them."""
        return self.positions(rows) - self.positions(self._data.user_start[self._data.user[rows]])

    def _sequences(self, rows: np.ndarray, owner: np.ndarray | None = None) -> Sequences:
        data, split = self._data, self._split
        # An unknown POI is only ever a target, which no score reads.
        checkins = data.user[rows], self._number[data.poi[rows]].clip(0), data.time[rows], data.clock[rows]
        start, trajectory, new_places = split.history_start[rows], split.trajectory[rows], split.protocol.new_places
        return Sequences(*checkins, self._pois, self._device, new_places, owner, start, self._unranked, trajectory)

    def _separate_copies(self, rows: np.ndarray) -> Iterator[tuple[Sequences, np.ndarray]]:
        """Yield sequences in which each target follows its own copy of its history, and is in no other's."""
        batch = np.cumsum(self._earlier(rows)) // _VISITS_AT_ONCE
        for some in np.split(rows, np.flatnonzero(np.diff(batch)) + 1) if len(rows) else []:
            sizes = self._earlier(some) + 1
            owner, ends = np.repeat(np.arange(len(some)), sizes), np.cumsum(sizes) - 1
            copied = self.rows.take(np.arange(len(owner)) + (self.positions(some) - ends)[owner], mode="clip")
            copied[ends] = some
            yield self._sequences(copied, owner), ends

    def rank(self, model: Model, rows: np.ndarray, on_batch: OnBatch = None, k: int = TOP_KEPT) -> Ranked:
        """Rank ascending rows. A target at an unknown POI, or with no known history, has an infinite rank."""
        has_history, is_known = self.lengths(rows) > 0, self.knows(rows)
        ranked, unknown = np.flatnonzero(has_history & is_known), np.flatnonzero(has_history & ~is_known)
        shape = (len(rows), min(k, self._pois))
        result = Ranked(np.full(len(rows), np.inf), np.full(shape, NO_POI), np.full(shape, np.nan, np.float32), {})
        if len(ranked):
            part = rank_targets(model, self.sequences, self.positions(rows[ranked]), on_batch, k)
            if len(ranked) == len(rows):
                return part
            result.ranks[ranked], result.top[ranked], result.top_scores[ranked] = part.ranks, part.top, part.top_scores
            for name, values in part.details.items():
                result.details[name] = np.full(len(rows), np.nan)
                result.details[name][ranked] = values
        for sequences, targets in self._separate_copies(rows[unknown]):
            part = rank_targets(model, sequences, targets, on_batch, k)
            own, unknown = np.split(unknown, [len(targets)])
            result.top[own], result.top_scores[own] = part.top, part.top_scores
        return result
