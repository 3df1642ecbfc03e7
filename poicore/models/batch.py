"""Check-ins on a device, and batches of windows over them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from poicore.data.dataset import HOUR, hour_of_week
from poicore.models.occurrences import Occurrences
from poicore.models.transfer import to_device

# Finite, so that a softmax is defined even for a user who has visited every POI.
_HIDDEN_LOGIT = -1e9


class Sequences:
    """All users' check-ins end to end, each user's in time order. An index is a position in this order.

    `owner` numbers the copies of a history, where a user has several. A model reads nothing from before a change of
    `subsequence`. `unranked` marks the POIs that no ranking includes. A trajectory ends where `trajectory` changes
    or, without that, at a gap of over a day.
    """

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
        subsequence: np.ndarray | None = None,
        unranked: np.ndarray | None = None,
        trajectory: np.ndarray | None = None,
    ) -> None:
        owner = user if owner is None else owner
        group = owner if subsequence is None else np.cumsum(np.diff([owner, subsequence], prepend=-1).any(axis=0))
        self.pois = pois
        self.device = device
        self.new_places = new_places
        # Batches are planned from copies on the CPU, so that no step waits for the GPU.
        self.host_poi = poi
        self.host_first = np.searchsorted(group, group)
        self.host_user_start = np.searchsorted(owner, owner)
        self.host_unranked = unranked
        self.user, self.poi, self.first, self.end, self.hour_of_week = (
            to_device(values, device, torch.long)
            for values in (user, poi, self.host_first, np.searchsorted(group, group, "right"), hour_of_week(clock))
        )
        self.hours = to_device(time / HOUR, device, torch.float64)
        self.unranked = None if unranked is None else to_device(unranked, device)
        self._clock = clock
        self._continues = np.diff(time) <= 24 * HOUR if trajectory is None else np.diff(trajectory) == 0
        if new_places:
            copy = self.host_user_start
            pairs = np.unique(copy * pois + poi, return_index=True)
            self._copy, self._pairs, self._first_visits = (to_device(each, device) for each in (copy, *pairs))

    @cached_property
    def time_of_day(self) -> Tensor:
        since_midnight = self._clock - self._clock.astype("datetime64[D]")
        return to_device(since_midnight / np.timedelta64(1, "D"), self.device, torch.float32)

    @cached_property
    def trajectory(self) -> Tensor:
        number = np.cumsum(np.r_[False, ~self._continues])
        return to_device(number - number[self.host_first], self.device, torch.long)

    @cached_property
    def visits(self) -> Occurrences:
        """Occurrences of POIs, grouped by history."""
        return Occurrences(self.host_first, self.host_poi, self.pois, self.device)

    @cached_property
    def transitions(self) -> Occurrences:
        """Occurrences of POIs, grouped by history and by the preceding POI, if there is one."""
        is_first = self.host_first == np.arange(len(self.host_poi))
        origin = np.where(is_first, self.pois, np.roll(self.host_poi, 1))
        return Occurrences(self.host_first * (self.pois + 1) + origin, self.host_poi, self.pois, self.device)

    def first_visit(self, index: Tensor, poi: Tensor) -> Tensor:
        """Under `new_places`, return the index of the first visit to `poi` by the user at `index`, else the length."""
        wanted = self._copy[index] * self.pois + poi
        at = torch.searchsorted(self._pairs, wanted).clamp_max_(len(self._pairs) - 1)
        return self._first_visits[at].masked_fill_(self._pairs[at] != wanted, len(self.poi))


@dataclass(frozen=True, eq=False)
class Batch:
    """B windows of T check-ins, with up to Q targets each and N in all, to be scored against C candidates.

    A step is the position just before a target. Windows are padded on the right, so a model in which each position
    reads only itself and earlier positions needs no padding mask.
    """

    sequences: Sequences
    index: Tensor
    """[B, T] each check-in's index in the sequences."""
    steps: Tensor
    """[B, Q] each window's steps, padded."""
    real: Tensor
    """[N] which of the B * Q steps are not padding."""
    candidates: Tensor
    """[C] the POIs to score: all of them in ranking, and in training possibly a sample that includes the targets."""
    log_weight: Tensor
    """[C] the log of the number of POIs that each candidate represents. Add it to logits before a softmax."""
    columns: Tensor
    """[B, Q] each step's target among the candidates. For losses only."""
    distinct_pois: Tensor
    """[U] the distinct POIs in the windows."""
    distinct_index: Tensor
    """[B, T] each check-in's index in `distinct_pois`."""
    most_distinct: int
    """The largest number of distinct POIs in one window, including its last target."""
    host_index: np.ndarray
    """The `host_` arrays are copies on the CPU, which give shapes without waiting for the GPU."""
    host_steps: np.ndarray
    host_targets: np.ndarray
    """[N] each target's index in the sequences."""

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
        """[B, T] each check-in's POI."""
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
        """[B, T] local time, as a fraction of the day, from 0 at midnight."""
        return self.sequences.time_of_day[self.index]

    @cached_property
    def trajectory(self) -> Tensor:
        """[B, T] each check-in's trajectory, counted from 0 at the start of its history."""
        return self.sequences.trajectory[self.index]

    @cached_property
    def target_trajectory(self) -> Tensor:
        """[N] each target's trajectory. For losses only, since it tells whether a long gap comes next."""
        return self.unpad(self.sequences.trajectory[self.target_index])

    @cached_property
    def target_hour_of_week(self) -> Tensor:
        """[N] each target's hour of the week. Use it only in a loss, unless the model sets `uses_target_time`."""
        return self.unpad(self.sequences.hour_of_week[self.target_index])

    @cached_property
    def target_time_of_day(self) -> Tensor:
        """[N] each target's time of day. Use it only in a loss, unless the model sets `uses_target_time`."""
        return self.unpad(self.sequences.time_of_day[self.target_index])

    @cached_property
    def target_index(self) -> Tensor:
        """[B, Q] the index in the sequences of each step's target."""
        return self.index.gather(1, self.steps) + 1

    @cached_property
    def target(self) -> Tensor:
        """[N] the ground-truth POIs. For losses and measures only."""
        return self.unpad(self.sequences.poi[self.target_index])

    @cached_property
    def target_hours(self) -> Tensor:
        """[B, Q] the time of each target. A model that reads this must set `uses_target_time`."""
        return self.sequences.hours[self.target_index]

    @cached_property
    def back(self) -> Tensor:
        """[B, Q, T] each step's position minus each check-in's position, which is negative for the future."""
        return self.steps[..., None] - torch.arange(self.index.shape[1], device=self.index.device)

    @cached_property
    def hidden(self) -> Tensor | None:
        """[B, Q, C] the candidates that are not ranked at each step, or None if all are."""
        return self.hidden_among(self.candidates[None])

    def hidden_among(self, pois: Tensor) -> Tensor | None:
        """Under `new_places`, mark [B, Q, K] the `pois` [B or 1, K] that the user visited before each target."""
        if not self.sequences.new_places:
            return None
        return self.sequences.first_visit(self.index[:, :1], pois)[:, None] < self.target_index[..., None]

    def without_hidden(self, logits: Tensor) -> Tensor:
        """Mask `logits` [N, C] or [B, Q, C], so that hidden candidates get no probability in a softmax."""
        if self.hidden is None:
            return logits
        return logits.masked_fill(self.unpad(self.hidden) if logits.dim() == 2 else self.hidden, _HIDDEN_LOGIT)

    def softmax_loss(self, scores: Tensor, counted: Tensor | None = None) -> Tensor:
        """Return the mean cross-entropy of `scores` [N, C], corrected for sampling and without hidden candidates.

        Only the targets that are `counted` [N] have a loss, and by default all.
        """
        logits, columns = self.without_hidden(scores + self.log_weight), self.unpad(self.columns)
        if counted is None:
            return functional.cross_entropy(logits, columns)
        return (functional.cross_entropy(logits, columns, reduction="none") * counted).mean()

    def true_and_drawn(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """From `scores` [N, C], return the score [N] of the ground truth and that of another, random, candidate."""
        own = self.unpad(self.columns)[:, None]
        count = len(self.candidates)
        other = (own + 1 + torch.randint_like(own, max(1, count - 1))) % count
        return scores.gather(1, own)[:, 0], scores.gather(1, other)[:, 0]

    def drawn_outside(self, excluded: Tensor) -> Tensor:
        """Return for each target a candidate that is not `excluded` [N, C]. A hash of the target picks it."""
        shuffled = (self.unpad(self.target_index)[:, None] + 1) * 48_271 % 2_147_483_647 + self.candidates
        for _ in range(2):
            shuffled = shuffled * (shuffled + 16_807) % 2_147_483_647
        return shuffled.masked_fill(excluded, -1).argmax(1)

    def of_candidates(self, table: nn.Embedding) -> Tensor:
        """Return the candidates' rows [C, d] of a `table`, without a copy if all POIs are candidates."""
        return table.weight if len(self.candidates) == self.sequences.pois else table(self.candidates)

    @cached_property
    def _step_rows(self) -> Tensor:
        starts = torch.arange(0, self.index.numel(), self.index.shape[1], device=self.steps.device)
        return (self.steps + starts[:, None]).flatten()

    @cached_property
    def _target_rows(self) -> Tensor:
        return self._step_rows[self.real]

    def at_steps(self, values: Tensor) -> Tensor:
        """Select from `values` [B, T, ...] those at the steps [B, Q, ...]."""
        return values.flatten(0, 1).index_select(0, self._step_rows).unflatten(0, self.steps.shape)

    def unpad(self, values: Tensor) -> Tensor:
        """Flatten `values` [B, Q, ...] to [N, ...], without the padding."""
        return values.flatten(0, 1).index_select(0, self.real)

    def at_targets(self, values: Tensor) -> Tensor:
        """Select from `values` [B, T, ...] those at the last check-in before each target [N, ...]."""
        return values.flatten(0, 1).index_select(0, self._target_rows)

    def visit_counts(self, with_future: bool = False, among: Tensor | None = None) -> Tensor:
        """Count the check-ins [N, POIs] in each target's whole history, at all POIs or the ascending ones `among`."""
        targets = self.unpad(self.target_index)
        before = self.sequences.end[targets] if with_future else targets
        return self.sequences.visits.counts(targets, before, self.host_targets, among)

    def transition_counts(self, among: Tensor | None = None) -> Tensor:
        """Count the user's transitions [N, POIs] from the last POI to each, as `visit_counts` counts check-ins."""
        targets = self.unpad(self.target_index)
        return self.sequences.transitions.counts(targets, targets, self.host_targets, among)
