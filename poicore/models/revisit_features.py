"""What the revisit model knows of each past check-in, and of the history as a whole."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from poicore.data.dataset import HOURS_IN_WEEK
from poicore.models import layers
from poicore.models.batch import Batch

_DAY = 2 * math.pi / 24
_TODAY_HOURS = 12


def sizes(target_time: bool, context: bool) -> tuple[int, int]:
    """Return the lengths of `Features.of_checkins` and `Features.of_history`."""
    return 16 + 6 * target_time + context * (17 + 2 * target_time), 4 + target_time + context * (2 + target_time)


def _time_similarities(hours: Tensor) -> list[Tensor]:
    """Return, for a time gap, a broad and a sharp similarity in time of day, and a similarity in time of week."""
    day = torch.cos(hours * _DAY)
    return [day, (8 * day - 8).exp(), torch.cos(hours * (2 * math.pi / HOURS_IN_WEEK))]


def _log(values: Tensor) -> Tensor:
    return (values + 1.0).log() / 3


def _after(flags: Tensor, visits: int = 1) -> Tensor:
    return functional.pad(flags, (visits, 0))[..., :-visits]


class Features:
    """The features [B, Q, T] `of_checkins` and [B, Q] `of_history`. Stored weights depend on their order.

    `hour` [B, Q] is the hour of the week of the target if its time is given, and otherwise of the last check-in.
    """

    def __init__(self, batch: Batch, km: Tensor, target_time: bool, category: Tensor | None) -> None:
        """`km` is from the last POI to each check-in. With each one's `category` [B, T], the context is added."""
        self._batch = batch
        self._past = past = batch.back >= 0
        same = batch.poi[:, :, None] == batch.poi[:, None]
        self._same = same.float()
        self._since = since = (batch.at_steps(batch.hours)[..., None] - batch.hours[:, None]).float().clamp_min(0)
        self._pause = pause = layers.pauses(batch)[:, None]  # [B, 1, T]
        is_here = batch.at_steps(same)
        self._followed_here = _after(is_here) & past
        followed_last_two = self._followed_here & _after(batch.at_steps(same.roll(1, 1)), 2)
        is_latest = batch.at_steps(same.tril(-1).cumsum(1)) == 0
        # Whether the check-in before this one was made at the current time of day.
        broad, self._left_at_this_time, _ = _time_similarities(since + pause)
        self.of_checkins = [
            _log(batch.back.clamp_min(0)),
            _log(since),
            *_time_similarities(since),
            broad,
            self._left_at_this_time,
            _log(pause),
            layers.log_distance(km) / 3,
            self._count_at_poi(past),
            3 * self._count_at_poi(past & (since < _TODAY_HOURS)),
            3 * self._count_at_poi(self._followed_here),
            *(flags.float() for flags in (is_here, self._followed_here, followed_last_two, is_latest)),
        ]
        length = batch.steps + 1.0
        self.of_history = [
            _log(length),
            batch.at_steps(same.tril(-1).any(2).cumsum(1)) / length,  # the share of revisits
            _log(batch.at_steps(same.tril().sum(2))),  # check-ins at the last POI
            _log(batch.at_steps(pause[:, 0])),
        ]
        self.hour = batch.at_steps(batch.hour_of_week)
        wait = None
        if target_time:
            wait = layers.waits(batch)[..., None]
            until = since + wait
            self.of_checkins += [*_time_similarities(until), _log(until), _log(wait), (_log(wait) - _log(pause)).abs()]
            self.of_history.append(_log(wait[..., 0]))
            self.hour = batch.sequences.hour_of_week[batch.target_index]
        if category is not None:
            self._add_context(category, wait)

    def _count_at_poi(self, weights: Tensor) -> Tensor:
        """Sum `weights` [B, Q, T] over the check-ins at each check-in's POI."""
        return _log(weights.float() @ self._same)

    def _add_context(self, category: Tensor, wait: Tensor | None) -> None:
        batch, since, pause = self._batch, self._since, self._pause
        until = since if wait is None else since + wait
        same_category = category[:, None] == batch.at_steps(category)[..., None]
        now, then = self.hour[..., None], batch.hour_of_week[:, None]
        followed_now = self._followed_here * self._left_at_this_time
        habits = [
            batch.at_steps(_log(pause[:, 0]).cumsum(1)) / (batch.steps + 1),  # the usual pause
            _log((self._past & (since < _TODAY_HOURS)).sum(-1)),
        ]
        self.of_checkins += [
            # The same time of day, to within about half an hour.
            (100 * torch.cos(_DAY * (since + pause if wait is None else until)) - 100).exp(),
            # These tell a later time of day from an earlier one.
            torch.sin(_DAY * until),
            torch.sin(_DAY * (since + pause)),
            _log(-since % 24),
            (layers.is_weekend(now) == layers.is_weekend(then)).float(),
            (now // 24 == then // 24).float(),
            same_category.float(),
            _after(same_category).float(),
            3 * self._count_at_poi(followed_now),
            *(_log(each.sum(-1, keepdim=True)) for each in (self._followed_here, followed_now)),
            *(each[..., None] for each in (*self.of_history[:4], *habits)),
        ]
        self.of_history += habits
        if wait is not None:
            minutes = layers.log_pause(wait)
            self.of_checkins += [minutes, (minutes - layers.log_pause(pause)).abs()]
            self.of_history.append(minutes[..., 0])
