"""Check-ins on a device, and batches of windows over them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from poicore.data.dataset import HOUR, hour_of_week
from poicore.data.split import Split
from poicore.models.occurrences import Occurrences
from poicore.models.transfer import to_device

# Finite, so that a softmax stays a number even for a user who has been everywhere.
_NO_SHARE = -1e9


class Sequences:
    """Users' check-ins end to end, each user's in time order."""

    def __init__(
        self,
        user: np.ndarray,
        poi: np.ndarray,
        time: np.ndarray,
        clock: np.ndarray,
        pois: int,
        device: torch.device,
        new_places: bool = False,
        owner: np.ndarray | None = None,
        stretch: np.ndarray | None = None,
        unranked: np.ndarray | None = None,
    ) -> None:
        """`owner` numbers the copies, where a user has several. Models read nothing from before a change of `stretch`.

        `unranked` marks the POIs that are in no ranking.
        """
        owner = user if owner is None else owner
        read = owner if stretch is None else np.cumsum(np.diff([owner, stretch], prepend=-1).any(axis=0))
        self.pois, self.device, self.new_places = pois, device, new_places
        # Batches are planned from the host's copies, so that no step waits for the device.
        self.host_poi = poi
        self.host_first = np.searchsorted(read, read)
        self.user, self.poi, self.first, self.end, self.hour_of_week = (
            to_device(values, device, torch.long)
            for values in (user, poi, self.host_first, np.searchsorted(read, read, "right"), hour_of_week(clock))
        )
        self.hours = to_device(time / HOUR, device, torch.float64)
        self.unranked = None if unranked is None else to_device(unranked, device)
        self._clock = clock
        if new_places:
            copy = np.searchsorted(owner, owner)
            pairs = np.unique(copy * pois + poi, return_index=True)
            self._copy, self._pairs, self._first_visits = (to_device(each, device) for each in (copy, *pairs))

    @classmethod
    def of(cls, split: Split, device: torch.device, rows: np.ndarray | None = None) -> "Sequences":
        data, rows = split.dataset, split.rows if rows is None else rows
        return cls(
            data.user[rows],
            split.catalogue_number[data.poi[rows]],
            data.time[rows],
            data.clock[rows],
            len(split.catalogue_pois),
            device,
            split.protocol.new_places,
            stretch=split.history_start[rows],
            unranked=split.unranked(data.poi_ids.take(split.catalogue_pois)),
        )

    @cached_property
    def time_of_day(self) -> Tensor:
        since_midnight = self._clock - self._clock.astype("datetime64[D]")
        return to_device(since_midnight / np.timedelta64(1, "D"), self.device, torch.float32)

    @cached_property
    def visits(self) -> Occurrences:
        """By user, or by trajectory if models read no more."""
        return Occurrences(self.host_first, self.host_poi, self.pois, self.device)

    @cached_property
    def moves(self) -> Occurrences:
        """By user and the POI that they came from, which for their first check-in is none."""
        is_first = self.host_first == np.arange(len(self.host_poi))
        origin = np.where(is_first, self.pois, np.roll(self.host_poi, 1))
        return Occurrences(self.host_first * (self.pois + 1) + origin, self.host_poi, self.pois, self.device)

    def first_visit(self, place: Tensor, poi: Tensor) -> Tensor:
        """Under `new_places`: where the user at a place first visits each POI, or one past every place."""
        wanted = self._copy[place] * self.pois + poi
        at = torch.searchsorted(self._pairs, wanted).clamp_max_(len(self._pairs) - 1)
        return self._first_visits[at].masked_fill_(self._pairs[at] != wanted, len(self.poi))


@dataclass(frozen=True, eq=False)
class Batch:
    """B windows of T visits, holding N targets, to be scored against C candidates.

    The visit at a position predicts the one after it. Windows are padded on the right, so a model in which each
    position reads only itself and earlier ones needs no mask.
    """

    sequences: Sequences
    index: Tensor
    """[B, T] each visit's place in the sequences."""
    steps: Tensor
    """[B, Q] the positions that have a target after them, padded."""
    real: Tensor
    """[N] which of the B * Q steps are not padding."""
    candidates: Tensor
    """[C] the POIs to score: all in ranking, and in training perhaps a sample that holds the targets."""
    log_weight: Tensor
    """[C] the log of how many POIs each candidate stands for. Add it to logits before a softmax."""
    columns: Tensor
    """[B, Q] each step's target among the candidates. For losses only."""
    places: Tensor
    """[U] the distinct POIs in the windows."""
    place_of: Tensor
    """[B, T] each visit's POI among `places`."""
    most_places: int
    """The most distinct POIs in one window, with its last target."""
    host_index: np.ndarray
    """The host's copies, from which shapes are worked out with no wait for the device."""
    host_steps: np.ndarray
    host_targets: np.ndarray
    """[N] each target's place in the sequences."""

    @cached_property
    def user(self) -> Tensor:
        """[B] each window's user."""
        return self.sequences.user[self.index[:, 0]]

    @cached_property
    def target_user(self) -> Tensor:
        """[N] each target's user."""
        return self.unpad(self.user[:, None].expand_as(self.steps))

    @cached_property
    def poi(self) -> Tensor:
        """[B, T] each visit's POI."""
        return self.sequences.poi[self.index]

    @cached_property
    def hours(self) -> Tensor:
        """[B, T] hours since 1970, in float64. Subtract before converting."""
        return self.sequences.hours[self.index]

    @cached_property
    def hour_of_week(self) -> Tensor:
        """[B, T] local hours since Monday 00:00."""
        return self.sequences.hour_of_week[self.index]

    @cached_property
    def time_of_day(self) -> Tensor:
        """[B, T] local time, as a share of the day, from 0 at midnight."""
        return self.sequences.time_of_day[self.index]

    @cached_property
    def target_time_of_day(self) -> Tensor:
        """[N] the same for each target. For losses, or a model that says so in `uses_target_time`."""
        return self.unpad(self.sequences.time_of_day[self.target_index])

    @cached_property
    def target_index(self) -> Tensor:
        """[B, Q] each step's target's place in the sequences."""
        return self.index.gather(1, self.steps) + 1

    @cached_property
    def target(self) -> Tensor:
        """[N] the true POIs. For losses and measures only."""
        return self.unpad(self.sequences.poi[self.target_index])

    @cached_property
    def target_hours(self) -> Tensor:
        """[B, Q] when each target happens. A model that reads it must say so in `uses_target_time`."""
        return self.sequences.hours[self.target_index]

    @cached_property
    def back(self) -> Tensor:
        """[B, Q, T] how many visits before each step each visit lies. Negative for the future."""
        return self.steps[..., None] - torch.arange(self.index.shape[1], device=self.index.device)

    @cached_property
    def hidden(self) -> Tensor | None:
        """[B, Q, C] the candidates that are not ranked at each step, or None if all are."""
        return self.hidden_among(self.candidates[None])

    def hidden_among(self, pois: Tensor) -> Tensor | None:
        """[B, Q, K] for POIs [B or 1, K]: under `new_places`, those that the user has visited before each target."""
        if not self.sequences.new_places:
            return None
        return self.sequences.first_visit(self.index[:, :1], pois)[:, None] < self.target_index[..., None]

    def without_hidden(self, logits: Tensor) -> Tensor:
        """`logits` [N, C] or [B, Q, C] in which hidden candidates have no share of a softmax."""
        if self.hidden is None:
            return logits
        return logits.masked_fill(self.unpad(self.hidden) if logits.dim() == 2 else self.hidden, _NO_SHARE)

    def softmax_loss(self, scores: Tensor) -> Tensor:
        """The mean cross-entropy of `scores` [N, C], corrected for the sample and without hidden candidates."""
        return functional.cross_entropy(self.without_hidden(scores + self.log_weight), self.unpad(self.columns))

    def true_and_drawn(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """[N] and [N] from `scores` [N, C]: each target's own, and that of another candidate, drawn uniformly."""
        own, count = self.unpad(self.columns)[:, None], len(self.candidates)
        other = (own + 1 + torch.randint_like(own, max(1, count - 1))) % count
        return scores.gather(1, own)[:, 0], scores.gather(1, other)[:, 0]

    def of_candidates(self, table: nn.Embedding) -> Tensor:
        """[C, d] the candidates' rows of a `table`, with no copy when they are all POIs."""
        return table.weight if len(self.candidates) == self.sequences.pois else table(self.candidates)

    def at_steps(self, values: Tensor) -> Tensor:
        """`values` [B, T, ...] to [B, Q, ...]: those at the positions that have a target after them."""
        windows, length = self.index.shape
        rows = self.steps + length * torch.arange(windows, device=self.steps.device)[:, None]
        return values.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape)

    def unpad(self, values: Tensor) -> Tensor:
        """`values` [B, Q, ...] to [N, ...], without the padding."""
        return values.flatten(0, 1).index_select(0, self.real)

    def at_targets(self, values: Tensor) -> Tensor:
        """`values` [B, T, ...] to [N, ...]: those at the last visit before each target."""
        return self.unpad(self.at_steps(values))

    def visit_counts(self, with_future: bool = False) -> Tensor:
        """[N, all POIs] the visits in each target's history, however long ago."""
        targets = self.unpad(self.target_index)
        before = self.sequences.end[targets] if with_future else targets
        return self.sequences.visits.counts(targets, before, self.host_targets)

    def move_counts(self) -> Tensor:
        """[N, all POIs] how often, before each target, the user went from the last POI to each."""
        targets = self.unpad(self.target_index)
        return self.sequences.moves.counts(targets, targets, self.host_targets)
