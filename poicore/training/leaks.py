"""The test for leaks, in which targets are scored again, alone and with the future changed or removed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import torch

from poicore.data.dataset import HOUR, TRAIN
from poicore.data.split import Split
from poicore.errors import Leak
from poicore.models import windows
from poicore.models.batch import Sequences
from poicore.models.contract import Model
from poicore.training import randomness
from poicore.training.ranking import make_ready, scoring, window_of

SAMPLE = 16
SMALL_SAMPLE = 4
_FUTURE_KEPT = 20
_FUTURE_IN_WINDOW = 3
# Thresholds, as shares of the range of a target's scores. Rounding moves scores by about a millionth.
_DIFFERENT = 1e-3
_FAR_OFF = 2e-2
# This shift changes both the hour and the weekday.
_LATER = 31 * HOUR + HOUR // 3
_CAUSES = {
    "mask": "later check-ins in its window, including the target. A position may read only itself and earlier ones. "
    "Look for a mask that is off by one. For a bidirectional layer, set one_target_a_pass",
    "id": "the target's own POI. batch.target and batch.columns are for losses only",
    "time": "the target's time. If that is intended, set uses_target_time to true, and tables will say so",
    "other": "the user's later check-ins, or the batch's other windows. Score each target from its own history alone",
}


@dataclass(frozen=True)
class _Probe:
    """Some targets, each in a copy of its user's check-ins, so that changing one's future changes no other's."""

    model: Model
    device: torch.device
    new_places: bool
    owner: np.ndarray
    user: np.ndarray
    poi: np.ndarray
    time: np.ndarray
    offset: np.ndarray
    ahead: np.ndarray
    """How far each check-in lies after its copy's target. The history's are negative."""

    @classmethod
    def of(cls, model: Model, split: Split, device: torch.device, parts: Sequence[int], size: int) -> "_Probe":
        data = split.dataset
        rng = np.random.default_rng(0)
        copies = []
        for part in parts:
            # A check of training targets reads no validation or test check-in.
            rows = np.flatnonzero(split.assignment.part == TRAIN) if part == TRAIN else split.rows
            start = split.history_start[rows]
            has_history, has_future = np.r_[False, np.diff(start) == 0], np.r_[np.diff(start) == 0, False]
            positions = rng.permutation(np.flatnonzero((split.assignment.target[rows] == part) & has_history))
            for at in positions[np.argsort(~has_future[positions], kind="stable")][: size // len(parts)]:
                first, end = np.searchsorted(start, [start[at], start[at] + 1])
                own = np.arange(first, min(end, at + _FUTURE_KEPT))
                copies.append((rows[own], own - at))
        rows, ahead = (np.concatenate([np.empty(0, int), *(copy[n] for copy in copies)]) for n in (0, 1))
        owner = np.repeat(np.arange(len(copies)), [len(own) for own, _ in copies])
        checkins = data.user[rows], split.catalogue_number[data.poi[rows]], data.time[rows]
        offset = data.clock[rows].astype(np.int64) - data.time[rows]
        return cls(model, device, split.protocol.new_places, owner, *checkins, offset, ahead)

    def only(self, kept: np.ndarray) -> "_Probe":
        names = ("owner", "user", "poi", "time", "offset", "ahead")
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    def with_other_pois(self) -> "_Probe":
        pois = self.model.catalogue.pois
        return replace(self, poi=np.where(self.ahead >= 0, (self.poi + 1 + pois // 3) % pois, self.poi))

    def with_other_times(self) -> "_Probe":
        return replace(self, time=self.time + _LATER * (self.ahead >= self.model.uses_target_time))

    def scores(self, shared: bool = False) -> np.ndarray:
        """Return [targets, POIs]. In `shared` windows, as in evaluation, the next few check-ins are targets too."""
        model, clock = self.model, (self.time + self.offset).astype("datetime64[us]")
        pois, window, alone = model.catalogue.pois, window_of(model), model.one_target_a_pass
        sequences = Sequences(self.user, self.poi, self.time, clock, pois, self.device, self.new_places, self.owner)
        starts, targets = [], []
        for at in np.flatnonzero(self.ahead == 0):
            first = sequences.host_first[at]
            # Short enough to leave room for what follows.
            start = max(first, at - max(1, window - _FUTURE_IN_WINDOW * (not alone)))
            more = np.flatnonzero((self.owner == self.owner[at]) & (self.ahead >= 0))[: _FUTURE_IN_WINDOW + 1]
            starts.append(start)
            targets.append(more[more - start <= window] if shared and not alone else more[:1])
        cut = windows.Windows(np.array(starts), np.array(list(map(len, targets))), np.concatenate(targets))
        # Batches are small, since a catalogue may be large.
        groups, found = cut.in_groups(4), []
        with scoring():
            for group, batch in zip(groups, windows.batches(sequences, groups), strict=True):
                found.append(model.score(batch).double().cpu().numpy()[group.firsts])
        return np.concatenate(found)


def _differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Measure how far each target's two rows of scores differ, ignoring a common shift and masked POIs."""
    counts = (np.abs(first) < 1e8) & (np.abs(second) < 1e8)
    change, own = (
        np.ma.masked_array(np.nan_to_num(values), ~counts)
        for values in (np.where(counts, first, 0) - np.where(counts, second, 0), first)
    )
    reach = np.maximum(own.ptp(axis=1), 1e-3 * np.abs(own).max(axis=1))
    ruled_out_otherwise = ((np.abs(first) < 1e8) != (np.abs(second) < 1e8)).any(axis=1)
    return np.maximum((change.ptp(axis=1) / (reach + 1e-30)).filled(0.0), ruled_out_otherwise)


def _find_leak(probe: _Probe) -> str | None:
    count, whole = int((probe.ahead == 0).sum()), probe.scores(shared=True)
    blind = probe.with_other_pois().with_other_times()
    alone = np.concatenate([blind.only((blind.owner == each) & (blind.ahead <= 0)).scores() for each in range(count)])
    if not ((differences := _differences(whole, alone)) > _DIFFERENT).any():
        return None
    # A model that draws at random differs even from itself. A near tie in a top-k can fall either way, now and then.
    noise, least = 3 * _differences(whole, probe.scores(shared=True)).max(), min(count, 2)

    def differ(first: np.ndarray, second: np.ndarray) -> bool:
        return int(np.count_nonzero(_differences(first, second) > _DIFFERENT + noise)) >= least

    cut = probe.scores()
    if differ(cut, probe.with_other_pois().scores()):
        past = probe.only(probe.ahead <= 0)
        return "id" if differ(past.scores(), past.with_other_pois().scores()) else "other"
    if differ(cut, probe.with_other_times().scores()):
        return "other" if probe.model.uses_target_time else "time"
    if differ(whole, blind.scores(shared=True)):
        return "mask"
    return "other" if count >= SAMPLE // 2 and np.mean(differences > _FAR_OFF + noise) > 0.75 else None


def refuse_leaks(model: Model, split: Split, device: torch.device, parts: Sequence[int], size: int = SAMPLE) -> None:
    probe = _Probe.of(model, split, device, parts, size)
    with randomness.seeded(device, 0):
        make_ready(model.to(device))
        cause = _find_leak(probe) if len(probe.poi) else None
    if cause:
        raise Leak(
            f"{model.title or type(model).__name__} leaks future data, so the run is not stored. "
            f"A target's scores depend on {_CAUSES[cause]}."
        )


def probe_scores(model: Model) -> np.ndarray:
    """Score some POIs after a history that is made up from the catalogue alone, to test that a loaded model runs."""
    steps = np.arange(12)
    zeros = np.zeros_like(steps)
    busiest = np.argsort(-model.catalogue.popularity, kind="stable")
    device = next(chain(model.buffers(), model.parameters()), torch.empty(0, device="cpu")).device
    checkins = busiest[steps**2 % 7 % len(busiest)], (438_000 + steps**2) * HOUR
    probe = _Probe(model, device, False, zeros, zeros, *checkins, zeros, steps - steps[-1])
    with randomness.seeded(device, 0):
        make_ready(model)
        return np.nan_to_num(probe.scores()[0, busiest[:200]]).clip(-1e8, 1e8)
