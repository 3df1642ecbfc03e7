"""DisenPOI's hyperparameters, and the model that connects its layers."""

import math
from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional

from poicore.models import config, papers
from poicore.models.batch import Batch
from poicore.models.catalogue import Catalogue
from poicore.models.contract import Model
from poicore.models.disenpoi import graphs, layers
from poicore.models.explanations import CONTRASTIVE_LOSS, GEOGRAPHICAL_BRANCH, DisentangledExplanation
from poicore.models.layers import as_array, embedding


class DisenPoiConfig(config.TrainingConfig):
    search_space: ClassVar = config.usual_space(dim=32)

    validation_targets: int = config.setting("validation_targets", 1_500)
    sampled_pois: int = Field(
        32, ge=1, title="Sampled POIs", description="Random POIs in each window's loss, in addition to its own."
    )
    dim: int = config.setting("dim", 32)
    hidden: int = Field(32, ge=1, le=2_048, title="Hidden layer size", description="Width of the MLP's hidden layer.")
    dropout: float = config.setting("dropout", 0.1)
    geo_graph: bool = config.switch("Use the geographical branch.")
    sequence_graph: bool = config.switch("Use the sequential branch.")
    geo_layers: int = Field(2, ge=1, le=4, title="Geographic layers", description="Layers of geographic propagation.")
    radius_km: float = Field(
        1.0, gt=0, le=1_000, title="Neighbour radius, in km", description="POIs within this distance are neighbours."
    )
    neighbours: int = Field(8, ge=1, le=128, description="Maximum number of neighbours of a POI.")
    contrastive: bool = config.switch("Add the contrastive loss, which separates the two branches' representations.")
    contrastive_weight: float = Field(0.2, ge=0, description="Final weight of the contrastive loss.")
    curriculum: bool = config.switch("Raise the contrastive weight gradually.")
    curriculum_epochs: int = Field(5, ge=1, description="Epochs until the contrastive weight is final.")
    dot_product: bool = config.switch("Add a dot product of candidate and check-in to the attention weights.")
    ranking_loss: bool = config.switch("Add a softmax loss over the user's other POIs and sampled ones.")
    scaled_sums: bool = config.switch("Divide the attention sums by the square root of the history's length.")

    @model_validator(mode="after")
    def _require_a_branch(self) -> Self:
        if not (self.geo_graph or self.sequence_graph):
            raise ValueError("geo_graph and sequence_graph cannot both be off")
        return self


class DisenPoi(Model):
    """DisenPOI: propagation and soft attention on a sequential and a geographical graph, then an MLP on both."""

    title = "DisenPOI"
    config_class = DisenPoiConfig
    paper = papers.DISENPOI
    explanation_class = DisentangledExplanation
    gpu_preset: ClassVar = {"learning_rate": 0.03, "epochs": 20}
    scores_in_threads = True
    poi_embedding_parameter = "pois.weight"
    new_row_rate = 3.0
    scores_are_logits = True
    mechanisms: ClassVar = {GEOGRAPHICAL_BRANCH: "geo_graph", "the sequential branch": "sequence_graph"}
    ablations: ClassVar = {CONTRASTIVE_LOSS: {"contrastive": False}}
    config: DisenPoiConfig

    def __init__(self, settings: DisenPoiConfig, catalogue: Catalogue) -> None:
        super().__init__(settings, catalogue)
        dim = settings.dim
        self.pois = embedding(catalogue.pois, dim, std=0.5)
        self.geography = graphs.GeographicalPropagation(
            catalogue, dim, settings.geo_layers, settings.radius_km, settings.neighbours
        )
        self.transitions = graphs.SequentialPropagation(dim)
        self.sequential = layers.Branch(dim, settings.hidden, settings.dot_product)
        self.geographical = layers.Branch(dim, settings.hidden, settings.dot_product)
        self.output = nn.Linear(settings.hidden, 1)
        self.prediction = layers.PredictionLayer(self.output)
        self.disentanglement = layers.Disentanglement(self.pois, self.geography)
        self.dropout = nn.Dropout(settings.dropout)

    def prepare(self) -> None:
        pois = torch.arange(self.catalogue.pois, device=self.pois.weight.device)
        self.propagated = self.geography(self.pois.weight, pois)

    def _scale(self, batch: Batch) -> Tensor:
        """Return the factor [B, Q, 1] of each step's attention sums."""
        lengths = batch.steps[..., None] + 1.0
        return lengths.rsqrt() if self.config.scaled_sums else torch.ones_like(lengths)

    def forward(self, batch: Batch, candidates: Tensor) -> dict[str, layers.BranchOutput]:
        """Return each branch's attention for `candidates` [B or 1, C]."""
        inputs = {}
        if self.config.sequence_graph:
            nodes = self.transitions(batch, self.dropout(self.pois(batch.poi)))
            inputs[layers.SEQUENTIAL] = (self.sequential, nodes, self.pois(candidates))
        if self.config.geo_graph:
            pois = torch.cat([batch.distinct_pois, candidates.flatten()])
            states = self.geography(self.pois.weight, pois) if self.training else self.propagated[pois]
            nodes = graphs.distinct_nodes(batch, self.dropout(functional.embedding(batch.distinct_index, states)))
            queries = states[len(batch.distinct_pois) :].unflatten(0, candidates.shape)
            inputs[layers.GEOGRAPHICAL] = (self.geographical, nodes, queries)
        return {name: layers.BranchOutput(*each, self._scale(batch)) for name, each in inputs.items()}

    def score(self, batch: Batch) -> Tensor:
        branches = self(batch, batch.candidates[None]).values()
        if torch.is_grad_enabled():
            return batch.unpad(self.prediction.logits(branches))
        return batch.unpad(self.prediction.running_logits(batch, branches, self._scale(batch)))

    def representations(self, batch: Batch, queries: Tensor) -> dict[str, Tensor]:
        """Return the representations and proxies of a batch with one target per window, queried by POIs [B]."""
        return self.disentanglement.vectors(batch, self(batch, queries[:, None]), torch.zeros_like(batch.steps))

    def poi_spaces(self) -> tuple[Tensor, Tensor]:
        """Return the POI embeddings before and after geographical propagation."""
        return self.pois.weight.detach(), self.propagated

    def _training_candidates(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Return each window's own POIs followed by random ones [B, C], their log weights, and the targets' columns."""
        targets = batch.candidates[batch.columns]
        pois = torch.cat([batch.poi, targets[:, -1:]], 1)
        first = graphs.is_first_visit(pois)
        positions = graphs.first_true(first, batch.most_distinct)
        own = pois.gather(1, positions)
        drawn = torch.randint(self.catalogue.pois, (len(own), self.config.sampled_pois), device=own.device)
        outside = (drawn[..., None] != own[:, None]).all(2)
        weight = torch.cat([first.gather(1, positions), outside * (self.catalogue.pois / self.config.sampled_pois)], 1)
        return torch.cat([own, drawn], 1), weight.log(), (targets[..., None] == own[:, None]).byte().argmax(2)

    def contrastive_weight(self, epoch: int) -> float:
        """Return the curriculum's beta = min(final weight, rate * epochs so far)."""
        progress = min(1.0, (epoch + 1) / self.config.curriculum_epochs) if self.config.curriculum else 1.0
        return self.config.contrastive_weight * progress

    def loss(self, batch: Batch, epoch: int) -> Tensor:
        """Return L_rec + beta L_con, where L_rec = -ln y(ground truth) - ln(1 - y(a POI outside the window))."""
        candidates, log_weight, columns = self._training_candidates(batch)
        branches = self(batch, candidates)
        logits = self.prediction.logits(branches.values())
        positive = logits.gather(2, columns[..., None])[..., 0]
        log_weight = log_weight[:, None]
        if (hidden := batch.hidden_among(candidates)) is not None:
            log_weight = log_weight.masked_fill(hidden, -math.inf)
        # The term of the paper's one negative is averaged over all the random POIs.
        drawn = slice(-self.config.sampled_pois, None)
        outside = log_weight[..., drawn].isfinite()
        negative = (functional.softplus(logits[..., drawn]) * outside).sum(2) / outside.sum(2).clamp_min(1)
        losses = functional.softplus(-positive) + negative
        if self.config.ranking_loss:
            losses = losses + (logits + log_weight).logsumexp(2) - positive
        loss = batch.unpad(losses).mean()
        if self.config.contrastive and len(branches) == 2:
            for term in self.disentanglement.losses(batch, branches, columns):
                loss = loss + self.contrastive_weight(epoch) * term
        return loss

    def assess(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        scores = self.score(batch)
        # The paper tests the ground truth against one POI that the user never visits.
        visited = batch.visit_counts(with_future=True) > 0
        negative = batch.drawn_outside(visited)[:, None]
        return scores, {
            "truth logit": scores.gather(1, batch.target[:, None])[:, 0],
            "negative logit": scores.gather(1, negative)[:, 0].masked_fill(visited.all(1), math.nan),
        }

    def measures(self, details: Mapping[str, np.ndarray]) -> dict[str, float]:
        paired = np.isfinite(details["negative logit"])
        if not paired.any():
            return {}
        truth, negative = details["truth logit"][paired], details["negative logit"][paired]
        ordered = np.sort(negative)
        wins = (np.searchsorted(ordered, truth) + np.searchsorted(ordered, truth, side="right")).sum() / 2
        log_loss = np.logaddexp(0, np.concatenate([-truth, negative])).mean()
        return {"auc": float(wins / len(truth) ** 2), "log loss": float(log_loss)}

    def explain(self, batch: Batch, shown: Tensor, truth: int | None) -> DisentangledExplanation:
        branches = self(batch, shown[None])
        terms, from_candidate = self.prediction.contributions(branches.values())
        attention, shares = {}, {}
        for (name, each), term in zip(branches.items(), terms, strict=True):
            # A check-in has the weight of its POI's current state.
            current = (each.nodes.pois[0][:, None] == batch.poi[0]) & (each.nodes.counts[0, 0][:, None] > 0)  # [E, T]
            attention[name] = as_array(each.weights[0] @ current.float())
            shares[name] = as_array(term @ current.float())
        vectors = self.disentanglement.vectors(batch, branches, torch.zeros_like(batch.steps))
        return DisentangledExplanation(
            attention=attention,
            vectors={name: as_array(vector[0]) for name, vector in vectors.items()},
            shares=shares,
            from_candidate=as_array(from_candidate),
        )
