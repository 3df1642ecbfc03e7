"""Soft attention on each graph, the click-through MLP, and the contrastive loss."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional

from poicore.models import config, layers, papers
from poicore.models.batch import Batch
from poicore.models.catalogue import Catalogue
from poicore.models.contract import Model
from poicore.models.disenpoi import graphs
from poicore.models.explanations import CONTRASTIVE_LOSS, DisentangledExplanation
from poicore.models.layers import as_array

SEQUENTIAL, GEOGRAPHICAL = "sequential", "geographical"


class DisenPoiConfig(config.TrainingConfig):
    search_space: ClassVar = config.usual_space(dim=32)

    validation_targets: int = config.default("validation_targets", 1_500)
    sampled_pois: int = Field(
        32, ge=1, title="Sampled POIs", description="POIs drawn for each window's loss, beside the window's own."
    )
    dim: int = config.width(32)
    hidden: int = Field(32, ge=1, le=2_048, title="Hidden layer size", description="Width of the MLP's hidden layer.")
    dropout: float = config.dropout(0.1)
    geo_graph: bool = config.switch("Use the geographical branch.")
    sequence_graph: bool = config.switch("Use the sequential branch.")
    geo_layers: int = Field(2, ge=1, le=4, title="Geographic layers", description="Layers of geographic propagation.")
    radius_km: float = Field(
        1.0, gt=0, le=1_000, title="Neighbour radius, in km", description="POIs within this distance are neighbours."
    )
    neighbours: int = Field(8, ge=1, le=128, description="Most neighbours of a POI.")
    contrastive: bool = config.switch("Pull each branch's representation to its own proxy, away from the other.")
    contrastive_weight: float = Field(0.2, ge=0, description="Final weight of the contrastive loss.")
    curriculum: bool = config.switch("Raise the contrastive weight by degrees.")
    curriculum_epochs: int = Field(5, ge=1, description="Epochs until the contrastive weight is full.")
    dot_product: bool = config.switch("Add a dot product of candidate and visit to the attention weights.")
    ranking_loss: bool = config.switch("Also train a softmax against the user's other POIs and sampled ones.")
    scaled_sums: bool = config.switch("Divide the attention's sums by the root of the history's length.")

    @model_validator(mode="after")
    def _one_branch_at_least(self) -> Self:
        if not (self.geo_graph or self.sequence_graph):
            raise ValueError("geo_graph and sequence_graph cannot both be off")
        return self


class SoftAttention(nn.Module):
    """A signed weight for each pair of candidate and node. There is no softmax."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(dim, dim, bias=False), nn.Linear(dim, dim, bias=False)
        self.alpha = nn.Parameter(torch.randn(dim) / dim)

    def forward(self, candidates: Tensor, nodes: Tensor, dot_product: bool) -> Tensor:
        """[B or 1, C, d] and [B, E, d] to [B, C, E]."""
        query, key = self.query(candidates), self.key(nodes)
        if not torch.is_grad_enabled():
            weights = self._by_dimension(query, key)
            if dot_product:
                weights.baddbmm_(nodes, candidates.mT.expand(len(nodes), -1, -1), alpha=nodes.shape[-1] ** -0.5)
            return weights.mT
        weights = (query[:, :, None] + key[:, None]).sigmoid_() @ self.alpha
        return weights + candidates @ nodes.mT / math.sqrt(nodes.shape[-1]) if dot_product else weights

    def _by_dimension(self, query: Tensor, key: Tensor) -> Tensor:
        """[B, E, C]. sigmoid(q + k) = exp(k) / (exp(k) + exp(-q)), which takes the exponentials out of the pairs."""
        query = query.permute(2, 0, 1)[:, :, None].contiguous().neg_().clamp_(-80, 80).exp_()  # [d, B or 1, 1, C]
        key = key.permute(2, 0, 1)[..., None].contiguous().clamp_(-80, 80).exp_()  # [d, B, E, 1]
        weights, above = key.new_zeros(*key.shape[1:3], query.shape[3]), key * self.alpha[:, None, None, None]
        width = max(1, layers.chunk_size(key.device) // 2 // max(1, key[0].numel()))
        for block, queries in zip(weights.split(width, 2), query.split(width, 3), strict=True):
            below = torch.empty_like(block, memory_format=torch.contiguous_format)
            for own_query, own_key, own_above in zip(queries, key, above, strict=True):
                block.addcdiv_(own_above, torch.add(own_key, own_query, out=below))
        return weights


class Branch(nn.Module):
    """One influence's attention, its columns of the MLP's first layer, and its projection head."""

    def __init__(self, dim: int, hidden: int) -> None:
        super().__init__()
        self.attention = SoftAttention(dim)
        self.from_history, self.from_candidate = nn.Linear(dim, hidden, bias=False), nn.Linear(dim, hidden)
        self.projection = nn.Linear(dim, dim, bias=False)


@dataclass(frozen=True)
class Attended:
    branch: Branch
    nodes: graphs.Nodes
    counts: Tensor
    """[B, Q, E] scaled, if the sums are."""
    candidates: Tensor
    weights: Tensor
    """[B, C, E]"""


def _first_layer(parts: Collection[Attended]) -> tuple[Tensor, Tensor]:
    """The MLP's first layer on each node [B, E, H], and on each candidate [B or 1, C, H]."""
    values = torch.cat([part.branch.from_history(part.nodes.states) for part in parts], 1)
    return values, torch.stack([part.branch.from_candidate(part.candidates) for part in parts]).sum(0)


class DisenPoi(Model):
    title = "DisenPOI"
    config_class = DisenPoiConfig
    paper = papers.DISENPOI
    explanation_class = DisentangledExplanation
    gpu_preset: ClassVar = {"learning_rate": 0.03, "epochs": 20}
    scores_in_threads = True
    poi_embedding_parameter = "pois.weight"
    new_row_rate = 3.0
    mechanisms: ClassVar = {"the geographical branch": "geo_graph", "the sequential branch": "sequence_graph"}
    ablations: ClassVar = {CONTRASTIVE_LOSS: {"contrastive": False}}
    config: DisenPoiConfig

    def __init__(self, settings: DisenPoiConfig, catalogue: Catalogue) -> None:
        super().__init__(settings, catalogue)
        dim = settings.dim
        self.pois = layers.embedding(catalogue.pois, dim, std=0.5)
        self.geography = graphs.GeographicGraph(
            catalogue, dim, settings.geo_layers, settings.radius_km, settings.neighbours
        )
        self.transitions = graphs.TransitionGraph(dim)
        self.sequential, self.geographical = Branch(dim, settings.hidden), Branch(dim, settings.hidden)
        self.output = nn.Linear(settings.hidden, 1)
        self.dropout = nn.Dropout(settings.dropout)
        self.propagated = torch.empty(0, device="cpu")

    def prepare(self) -> None:
        self.propagated = self.geography(self.pois.weight, torch.arange(self.catalogue.pois, device=self._device))

    @property
    def _device(self) -> torch.device:
        return self.pois.weight.device

    def _scale(self, batch: Batch) -> Tensor:
        """[B, Q, 1] of each step's sums."""
        lengths = batch.steps[..., None] + 1.0
        return lengths.rsqrt() if self.config.scaled_sums else torch.ones_like(lengths)

    def _attend(self, batch: Batch, candidates: Tensor) -> dict[str, Attended]:
        """Each branch's attention for candidates [B or 1, C]."""
        inputs = {}
        if self.config.sequence_graph:
            nodes = self.transitions(batch, self.dropout(self.pois(batch.poi)))
            inputs[SEQUENTIAL] = (self.sequential, nodes, self.pois(candidates))
        if self.config.geo_graph:
            wanted = torch.cat([batch.places, candidates.flatten()])
            states = self.geography(self.pois.weight, wanted) if self.training else self.propagated[wanted]
            nodes = graphs.visited_places(batch, self.dropout(functional.embedding(batch.place_of, states)))
            inputs[GEOGRAPHICAL] = (
                self.geographical,
                nodes,
                states[len(batch.places) :].unflatten(0, candidates.shape),
            )
        scale = self._scale(batch)
        return {
            name: Attended(
                branch,
                nodes,
                nodes.counts * scale,
                asking,
                branch.attention(asking, nodes.states, self.config.dot_product),
            )
            for name, (branch, nodes, asking) in inputs.items()
        }

    def _logits(self, attended: Mapping[str, Attended]) -> Tensor:
        """[B, Q, C]. The MLP's first layer goes inside the sum over nodes, which makes the sum one product."""
        parts = attended.values()
        weights = torch.cat([part.weights for part in parts], 2)  # [B, C, E]
        values, own = _first_layer(parts)
        counts = torch.cat([part.counts for part in parts], 2)  # [B, Q, E]
        by_step = counts.mT.contiguous()[..., None] * values[:, :, None]  # [B, E, Q, H]
        stride = max(1, layers.chunk_size(self._device) // by_step[:, 0].numel())
        logits = []
        for weight, bias in zip(weights.split(stride, 1), own.split(stride, 1), strict=True):
            hidden = (weight @ by_step.flatten(2)).unflatten(2, by_step.shape[2:]) + bias[:, :, None]
            logits.append(functional.leaky_relu(hidden, inplace=True) @ self.output.weight[0])
        return torch.cat(logits, 1).mT.float() + self.output.bias

    def _running_logits(self, batch: Batch, attended: Mapping[str, Attended]) -> Tensor:
        """The same for ranking. Each step's sum is that of the step before, and the few nodes whose counts changed."""
        parts, scale, output = (
            attended.values(),
            self._scale(batch),
            self.output.weight.expand(len(batch.steps), -1, -1),
        )
        weights, (values, own) = torch.cat([part.weights.mT for part in parts], 1), _first_layer(parts)  # [B, E, C]
        counts, own = torch.cat([part.nodes.counts for part in parts], 2), own.mT.contiguous()
        sums = (counts[:, 0, :, None] * values).mT @ weights  # [B, H, C]
        hidden, changes, logits = torch.empty_like(sums), counts.diff(dim=1), []
        most = min(counts.shape[2], graphs.most_changes(batch))
        changed = changes.abs().topk(most).indices  # [B, Q - 1, K]
        rows = changed + counts.shape[2] * torch.arange(len(changed), device=changed.device)[:, None, None]
        added = (changes.gather(2, changed)[..., None] * values.flatten(0, 1)[rows]).mT  # [B, Q - 1, H, K]
        for step in range(counts.shape[1]):
            if step:
                sums.baddbmm_(added[:, step - 1], functional.embedding(rows[:, step - 1], weights.flatten(0, 1)))
            logits.append(output @ functional.leaky_relu_(torch.addcmul(own, sums, scale[:, step, None], out=hidden)))
        return torch.cat(logits, 1) + self.output.bias

    def score(self, batch: Batch) -> Tensor:
        attended = self._attend(batch, batch.candidates[None])
        return batch.unpad(self._logits(attended) if torch.is_grad_enabled() else self._running_logits(batch, attended))

    def _vectors(self, batch: Batch, attended: Mapping[str, Attended], columns: Tensor) -> dict[str, Tensor]:
        """[N, d] each branch's projected representation, queried by the candidates at `columns`, and its proxy."""
        sums, sizes = self.geography.neighbour_sums(self.pois.weight, batch.places)
        pooled = {
            SEQUENTIAL: (self.pois(batch.poi), torch.ones_like(batch.poi)),
            GEOGRAPHICAL: (functional.embedding(batch.place_of, sums), sizes[batch.place_of]),
        }
        vectors = {}
        for name, part in attended.items():
            representation = batch.unpad((graphs.rows_at(part.weights, columns) * part.counts) @ part.nodes.states)
            total, count = (batch.at_targets(values.cumsum(1)) for values in pooled[name])
            vectors[name] = part.branch.projection(representation)
            vectors[f"{name} proxy"] = part.branch.projection(total / count[:, None])
        return vectors

    def representations(self, batch: Batch, queries: Tensor) -> dict[str, Tensor]:
        """The vectors of a batch with one target a window, queried by POIs [B]."""
        return self._vectors(batch, self._attend(batch, queries[:, None]), torch.zeros_like(batch.steps))

    def poi_spaces(self) -> tuple[Tensor, Tensor]:
        return self.pois.weight.detach(), self.propagated

    def _training_candidates(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """For each window: its own POIs then drawn ones [B, C], their log weights, and the targets' columns."""
        targets = batch.candidates[batch.columns]
        everything = torch.cat([batch.poi, targets[:, -1:]], 1)
        first = graphs.is_first_visit(everything)
        positions = graphs.first_true(first, batch.most_places)
        own, distinct = everything.gather(1, positions), first.gather(1, positions)
        drawn = torch.randint(self.catalogue.pois, (len(own), self.config.sampled_pois), device=own.device)
        outside = (drawn[..., None] != own[:, None]).all(2)
        weight = torch.cat([distinct, outside * (self.catalogue.pois / self.config.sampled_pois)], 1)
        return torch.cat([own, drawn], 1), weight.log(), (targets[..., None] == own[:, None]).byte().argmax(2)

    def contrastive_weight(self, epoch: int) -> float:
        progress = min(1.0, (epoch + 1) / self.config.curriculum_epochs) if self.config.curriculum else 1.0
        return self.config.contrastive_weight * progress

    def loss(self, batch: Batch, epoch: int) -> Tensor:
        candidates, log_weight, columns = self._training_candidates(batch)
        attended = self._attend(batch, candidates)
        logits = self._logits(attended)
        positive = logits.gather(2, columns[..., None])[..., 0]
        # The paper's loss, with its one negative from outside the window averaged over the draws.
        drawn = slice(-self.config.sampled_pois, None)
        log_weight = log_weight[:, None]
        if (hidden := batch.hidden_among(candidates)) is not None:
            log_weight = log_weight.masked_fill(hidden, -math.inf)
        outside = log_weight[..., drawn].isfinite()
        negative = (functional.softplus(logits[..., drawn]) * outside).sum(2) / outside.sum(2).clamp_min(1)
        losses = functional.softplus(-positive) + negative
        if self.config.ranking_loss:
            losses = losses + (logits + log_weight).logsumexp(2) - positive
        loss = batch.unpad(losses).mean()
        if self.config.contrastive and len(attended) == 2:
            vectors = self._vectors(batch, attended, columns)
            for name, other in ((SEQUENTIAL, GEOGRAPHICAL), (GEOGRAPHICAL, SEQUENTIAL)):
                margin = (vectors[name] * (vectors[f"{other} proxy"] - vectors[f"{name} proxy"])).sum(1)
                loss = loss + self.contrastive_weight(epoch) * functional.softplus(margin).mean()
        return loss

    def assess(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        scores = self.score(batch)
        # The paper's test: the truth against one POI that the user never visits, here fixed by a hash of the target.
        visited = batch.visit_counts(with_future=True) > 0
        shuffled = (batch.unpad(batch.target_index)[:, None] + 1) * 48_271 % 2_147_483_647 + batch.candidates
        for _ in range(2):
            shuffled = shuffled * (shuffled + 16_807) % 2_147_483_647
        negative = shuffled.masked_fill(visited, -1).argmax(1, keepdim=True)
        return scores, {
            "truth logit": scores.gather(1, batch.target[:, None])[:, 0],
            "negative logit": scores.gather(1, negative)[:, 0].masked_fill(visited.all(1), math.nan),
        }

    def measures(self, details: Mapping[str, np.ndarray]) -> dict[str, float]:
        paired = np.isfinite(details["negative logit"])
        truth, negative, count = details["truth logit"][paired], details["negative logit"][paired], paired.sum()
        if not count:
            return {}
        ordered = np.sort(negative)
        wins = (np.searchsorted(ordered, truth) + np.searchsorted(ordered, truth, side="right")).sum() / 2
        log_loss = np.logaddexp(0, np.concatenate([-truth, negative])).mean()
        return {"auc": float(wins / count**2), "log loss": float(log_loss)}

    def explain(self, batch: Batch, shown: Tensor, truth: int | None) -> DisentangledExplanation:
        attended = self._attend(batch, shown[None])
        attention = {}
        for name, part in attended.items():
            # A visit has the weight of its POI's present state.
            holds = (part.nodes.pois[0][:, None] == batch.poi[0]) & (part.nodes.counts[0, 0][:, None] > 0)  # [E, T]
            attention[name] = as_array(part.weights[0] @ holds.float())
        vectors = self._vectors(batch, attended, torch.zeros_like(batch.steps))
        return DisentangledExplanation(
            attention=attention, vectors={name: as_array(vector[0]) for name, vector in vectors.items()}
        )
