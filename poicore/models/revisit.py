"""A strong baseline that either repeats a past check-in or explores."""

import math
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from poicore.models import config, layers, revisit_features
from poicore.models.batch import Batch
from poicore.models.catalogue import Catalogue
from poicore.models.contract import Model
from poicore.models.explanations import RevisitExplanation
from poicore.models.layers import as_array


class RevisitConfig(config.TrainingConfig):
    search_space: ClassVar = config.usual_space(dim=16)

    epochs: int = config.setting("epochs", 10)
    patience: int = config.setting("patience", 2)
    learning_rate: float = config.setting("learning_rate", 0.005)
    sampled_pois: int = config.setting("sampled_pois", 256)
    dim: int = config.setting("dim", 16)
    hidden: int = Field(
        32, ge=1, le=1_024, title="Hidden layer size", description="Width of the network that scores past check-ins."
    )
    dropout: float = config.setting("dropout", 0.3)
    target_time: bool = Field(False, description="Give the model the time of the next check-in.")
    context: bool = Field(False, description="Also use weekdays, categories, finer times and the user's habits.")


class Revisit(Model):
    """P(POI) = Σ P(repeat j) over the past check-ins j at that POI + P(explore) P(POI | explore).

    One softmax covers the past check-ins and exploring. P(POI | explore) is a softmax over all POIs.
    """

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
        hidden = settings.hidden
        self.distances = layers.Distances(catalogue)
        self.log_popularity = layers.constant(catalogue.popularity, torch.float32)
        self.log_popularity.log1p_()
        of_checkins, of_history = revisit_features.sizes(settings.target_time, settings.context)
        self.pairs = nn.Linear(of_checkins, hidden)
        self.hours = layers.embedding(24, hidden)
        self.visit_score = nn.Linear(hidden, 1, bias=False)
        self.summary = nn.Linear(of_history, hidden)
        # The logit of exploring, and its weights on popularity, on distance from the last POI and on mean distance.
        self.new = nn.Linear(hidden, 4)
        self.users, self.pois, self.wanted = (
            layers.embedding(count, settings.dim) for count in (catalogue.users, catalogue.pois, catalogue.pois)
        )
        self.dropout = nn.Dropout(settings.dropout)
        if settings.context:
            categories, names = catalogue.categories
            self.category = layers.constant(categories)
            self.weekdays, self.past_hours, self.last_categories, self.past_categories = (
                layers.embedding(count, hidden) for count in (7, 24, len(names), len(names))
            )

    @property
    def uses_target_time(self) -> bool:
        return self.config.target_time

    def _choices(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities [B, Q, T + 1] of each repeat and of exploring, and exploring's three weights."""
        category = self.category[batch.poi] if self.config.context else None
        km = self.distances(batch.at_steps(batch.poi), batch.poi)
        features = revisit_features.Features(batch, km, self.config.target_time, category)
        now = self.hours(features.hour % 24)  # [B, Q, H]
        stacked = torch.stack(torch.broadcast_tensors(*features.of_checkins))
        pairs = self.pairs(stacked.flatten(1).T).unflatten(0, km.shape)  # [B, Q, T, H]
        if category is not None:
            last = self.dropout(self.last_categories(batch.at_steps(category)))
            now = now + self.weekdays(features.hour // 24) + last
            own = self.past_hours(batch.hour_of_week % 24) + self.dropout(self.past_categories(category))
            pairs = pairs + own[:, None]
        repeat = self.visit_score((pairs + now[:, :, None]).relu_())[..., 0]
        new = self.new((self.summary(torch.stack(features.of_history, -1)) + now).relu()).float()
        past = batch.back >= 0
        logits = torch.cat(
            [repeat.float().masked_fill(~past | batch.sequences.new_places, -math.inf), new[..., :1]], -1
        )
        return logits.log_softmax(-1), new[..., 1:]

    def _exploration(self, batch: Batch, weights: Tensor) -> Tensor:
        """Return ln P(POI | explore) [B, Q, C]."""
        km = self.distances(batch.distinct_pois, batch.candidates)
        distance = layers.log_distance(km)[batch.distinct_index]  # [B, T, C]
        past = (batch.back >= 0) / (batch.steps[..., None] + 1.0)
        taste = self.users(batch.user)[:, None] + self.pois(batch.at_steps(batch.poi))
        logits = self.dropout(taste) @ self.wanted(batch.candidates).T + batch.log_weight
        terms = (self.log_popularity[batch.candidates], -batch.at_steps(distance), -past @ distance)
        for weight, term in zip(weights.unbind(-1), terms, strict=True):
            logits = torch.addcmul(logits, weight[..., None] + 0.5, term)
        return batch.without_hidden(logits.float()).log_softmax(-1)

    def _probabilities(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the probabilities of the choices [N, T + 1], and P(explore) P(POI | explore) [N, C], for ranking.

        The logits are those of `_exploration`, with the weights moved inside the sums to avoid a [B, T, C] tensor.
        """
        choices, weights = map(batch.unpad, self._choices(batch))
        popular, from_here, from_rest = (weights + 0.5).split(1, 1)
        back = batch.unpad(batch.back)
        distinct_index = batch.unpad(batch.distinct_index[:, None].expand_as(batch.back))
        by_visit = from_here * (back == 0) + from_rest * (back >= 0) / (back[:, :1] + 1)
        by_poi = by_visit.new_zeros(len(back), len(batch.distinct_pois)).scatter_add_(1, distinct_index, by_visit)
        taste = self.users(batch.target_user) + self.pois(batch.at_targets(batch.poi))
        logits = torch.addmm(popular * self.log_popularity, taste, self.wanted.weight.T)
        width = max(1, layers.chunk_size(logits.device) // 4 // len(batch.distinct_pois))
        for start in range(0, logits.shape[1], width):
            distances = self.distances(batch.distinct_pois, batch.candidates[start : start + width])
            logits[:, start : start + width].addmm_(by_poi, layers.log_distance(distances), alpha=-1)
        return choices.exp(), batch.without_hidden(logits).softmax(1).mul_(choices[:, -1:].exp())

    def score(self, batch: Batch) -> Tensor:
        choices, from_new = self._probabilities(batch)
        return from_new.scatter_add_(1, batch.unpad(batch.poi[:, None].expand_as(batch.back)), choices[:, :-1])

    def loss(self, batch: Batch, epoch: int) -> Tensor:
        choices, weights = self._choices(batch)
        other_poi = batch.poi[:, None] != batch.candidates[batch.columns][..., None]
        as_new = choices[..., -1:] + self._exploration(batch, weights).gather(2, batch.columns[..., None])
        ways = torch.cat([choices[..., :-1].masked_fill(other_poi, -math.inf), as_new], -1)
        return -batch.unpad(ways.logsumexp(-1)).mean()

    def explain(self, batch: Batch, shown: Tensor, truth: int | None) -> RevisitExplanation:
        choices, from_new = self._probabilities(batch)
        return RevisitExplanation(
            repeat=as_array(choices[0, :-1]),
            somewhere_new=float(choices[0, -1]),
            from_new=as_array(from_new[0, shown]),
        )
