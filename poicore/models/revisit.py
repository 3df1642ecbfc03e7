"""A strong baseline: choose a past visit to repeat, or else somewhere new."""

import math
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from poicore.data.dataset import HOURS_IN_WEEK
from poicore.models import config, layers
from poicore.models.batch import Batch
from poicore.models.catalogue import Catalogue
from poicore.models.contract import Model
from poicore.models.explanations import RevisitExplanation
from poicore.models.layers import as_array

_PAIR_FEATURES, _TIME_FEATURES, _SUMMARY_FEATURES = 16, 6, 4


class RevisitConfig(config.TrainingConfig):
    search_space: ClassVar = config.usual_space(dim=16)

    epochs: int = config.default("epochs", 10)
    patience: int = config.default("patience", 2)
    learning_rate: float = config.default("learning_rate", 0.005)
    sampled_pois: int = config.default("sampled_pois", 256)
    dim: int = config.width(16)
    hidden: int = Field(
        32, ge=1, le=1_024, title="Hidden layer size", description="Width of the network that scores past visits."
    )
    dropout: float = config.dropout(0.3)
    target_time: bool = Field(False, description="Tell the model when the next visit happens.")


def _likeness(hours: Tensor) -> list[Tensor]:
    """How alike two times are, given the hours between them: in time of day, broadly and sharply, and in weekday."""
    day = torch.cos(hours * (2 * math.pi / 24))
    return [day, (8 * day - 8).exp(), torch.cos(hours * (2 * math.pi / HOURS_IN_WEEK))]


def _log(values: Tensor) -> Tensor:
    return (values + 1.0).log() / 3


def _habits(batch: Batch, same: Tensor, since: Tensor) -> list[Tensor]:
    """[B, Q, T] for each past visit: counts of visits to its POI, and whether it came after the same places as now."""

    def after(flags: Tensor, visits: int) -> Tensor:
        return nn.functional.pad(flags, (visits, 0))[..., :-visits]

    past, is_here = batch.back >= 0, batch.at_steps(same)
    followed_here = after(is_here, 1) & past
    followed_last_two = followed_here & after(batch.at_steps(same.roll(1, 1)), 2)
    is_latest = batch.at_steps(same.tril(-1).cumsum(1)) == 0
    ever, lately, from_here = (
        _log(flags.float() @ same.float()) for flags in (past, past & (since < 12), followed_here)
    )
    return [
        ever,
        3 * lately,
        3 * from_here,
        *(f.float() for f in (is_here, followed_here, followed_last_two, is_latest)),
    ]


class Revisit(Model):
    title = "revisit"
    config_class = RevisitConfig
    explanation_class = RevisitExplanation
    gpu_preset: ClassVar = {"learning_rate": 0.02, "epochs": 20, "patience": 3}
    scoring_batch = 8
    scores_in_threads = True
    poi_embedding_parameter = "pois.weight"
    new_user_prior = 1.0
    new_poi_rows = "mean"
    config: RevisitConfig

    def __init__(self, settings: RevisitConfig, catalogue: Catalogue) -> None:
        super().__init__(settings, catalogue)
        hidden, told = settings.hidden, settings.target_time
        self.distances = layers.Distances(catalogue)
        self.log_popularity = layers.constant(catalogue.popularity, torch.float32)
        self.log_popularity.log1p_()
        self.pairs = nn.Linear(_PAIR_FEATURES + told * _TIME_FEATURES, hidden)
        self.hours = layers.embedding(24, hidden)
        self.visit_score = nn.Linear(hidden, 1, bias=False)
        self.summary = nn.Linear(_SUMMARY_FEATURES + told, hidden)
        # The logit of 'somewhere new', and how it weighs popularity, distance from here and distance from the rest.
        self.new = nn.Linear(hidden, 4)
        self.users, self.pois, self.wanted = (
            layers.embedding(count, settings.dim) for count in (catalogue.users, catalogue.pois, catalogue.pois)
        )
        self.dropout = nn.Dropout(settings.dropout)

    @property
    def uses_target_time(self) -> bool:
        return self.config.target_time

    def _slots(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Log-probabilities of each past visit and then 'somewhere new' [B, Q, T + 1], and that slot's weights."""
        past, same = batch.back >= 0, batch.poi[:, :, None] == batch.poi[:, None]
        since = (batch.at_steps(batch.hours)[..., None] - batch.hours[:, None]).float().clamp_min(0)  # [B, Q, T]
        gap_before = batch.hours.diff(dim=1, prepend=batch.hours[:, :1]).float()[:, None]  # [B, 1, T]
        features = [
            _log(batch.back.clamp_min(0)),
            _log(since),
            *_likeness(since),
            # Whether the visit before this one was made at the present time of day.
            *_likeness(since + gap_before)[:2],
            _log(gap_before).expand_as(since),
            layers.log_distance(self.distances(batch.at_steps(batch.poi), batch.poi)) / 3,
            *_habits(batch, same, since),
        ]
        length = batch.steps + 1.0
        summary = [
            _log(length),
            batch.at_steps(same.tril(-1).any(2).cumsum(1)) / length,  # the share of visits that were repeats
            _log(batch.at_steps(same.tril().sum(2))),  # visits to the present place
            _log(batch.at_steps(gap_before[:, 0])),
        ]
        hour = batch.at_steps(batch.hour_of_week)
        if self.config.target_time:
            wait = (batch.target_hours - batch.at_steps(batch.hours)).float()
            until = since + wait[..., None]
            mismatch = (_log(wait)[..., None] - _log(gap_before)).abs()
            features += [*_likeness(until), _log(until), _log(wait)[..., None].expand_as(since), mismatch]
            summary.append(_log(wait))
            hour = batch.sequences.hour_of_week[batch.target_index]
        now = self.hours(hour % 24)  # [B, Q, H]
        repeat = self.visit_score((self.pairs(torch.stack(features, -1)) + now[:, :, None]).relu_())[..., 0]
        new = self.new((self.summary(torch.stack(summary, -1)) + now).relu()).float()
        logits = torch.cat(
            [repeat.float().masked_fill(~past | batch.sequences.new_places, -math.inf), new[..., :1]], -1
        )
        return logits.log_softmax(-1), new[..., 1:]

    def _somewhere_new(self, batch: Batch, weights: Tensor) -> Tensor:
        """[B, Q, C] log-probabilities."""
        distance = layers.log_distance(self.distances(batch.places, batch.candidates))[batch.place_of]  # [B, T, C]
        past = (batch.back >= 0) / (batch.steps[..., None] + 1.0)
        taste = self.users(batch.user)[:, None] + self.pois(batch.at_steps(batch.poi))
        logits = self.dropout(taste) @ self.wanted(batch.candidates).T + batch.log_weight
        terms = (self.log_popularity[batch.candidates], -batch.at_steps(distance), -past @ distance)
        for weight, term in zip(weights.unbind(-1), terms, strict=True):
            logits = torch.addcmul(logits, weight[..., None] + 0.5, term)
        return batch.without_hidden(logits.float()).log_softmax(-1)

    def _parts(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The probabilities of the slots [N, T + 1], and of each POI as somewhere new [N, C].

        These are the logits of `_somewhere_new`, with the weights moved inside the sums, so no visit meets a POI.
        """
        slots, weights = map(batch.unpad, self._slots(batch))
        popular, from_here, from_rest = (weights + 0.5).split(1, 1)
        back, place_of = batch.unpad(batch.back), batch.unpad(batch.place_of[:, None].expand_as(batch.back))
        by_visit = from_here * (back == 0) + from_rest * (back >= 0) / (back[:, :1] + 1)
        by_place = by_visit.new_zeros(len(back), len(batch.places)).scatter_add_(1, place_of, by_visit)
        taste = self.users(batch.target_user) + self.pois(batch.at_targets(batch.poi))
        logits = torch.addmm(popular * self.log_popularity, taste, self.wanted.weight.T)
        width = max(1, layers.chunk_size(logits.device) // 4 // len(batch.places))
        for start in range(0, logits.shape[1], width):
            distances = self.distances(batch.places, batch.candidates[start : start + width])
            logits[:, start : start + width].addmm_(by_place, layers.log_distance(distances), alpha=-1)
        return slots.exp(), batch.without_hidden(logits).softmax(1).mul_(slots[:, -1:].exp())

    def score(self, batch: Batch) -> Tensor:
        slots, from_new = self._parts(batch)
        return from_new.scatter_add_(1, batch.unpad(batch.poi[:, None].expand_as(batch.back)), slots[:, :-1])

    def loss(self, batch: Batch, epoch: int) -> Tensor:
        slots, weights = self._slots(batch)
        other_poi = batch.poi[:, None] != batch.candidates[batch.columns][..., None]
        as_new = slots[..., -1:] + self._somewhere_new(batch, weights).gather(2, batch.columns[..., None])
        ways = torch.cat([slots[..., :-1].masked_fill(other_poi, -math.inf), as_new], -1)
        return -batch.unpad(ways.logsumexp(-1)).mean()

    def explain(self, batch: Batch, shown: Tensor, truth: int | None) -> RevisitExplanation:
        slots, from_new = self._parts(batch)
        return RevisitExplanation(
            repeat=as_array(slots[0, :-1]),
            somewhere_new=float(slots[0, -1]),
            from_new=as_array(from_new[0, shown]),
        )
