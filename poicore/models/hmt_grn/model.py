"""The graph recurrent network, its six heads and the selectivity layer."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field, field_validator
from torch import Tensor, nn
from torch.nn import functional

from poicore.models import config, layers, papers
from poicore.models.batch import Batch
from poicore.models.catalogue import Catalogue
from poicore.models.contract import Model
from poicore.models.explanations import RANKED_BY_BEAM, BeamExplanation, BeamLevel, Neighbours
from poicore.models.hmt_grn import beam, graphs
from poicore.models.layers import as_array

_PRUNED_SHOWN = 300


class HmtGrnConfig(config.TrainingConfig):
    search_space: ClassVar = config.usual_space(dim=64)

    epochs: int = config.default("epochs", 20)
    dim: int = config.width(64)
    dropout: float = config.dropout(0.5)
    spatial_graph: bool = config.switch("Attend to POIs in the same geohash cell.")
    temporal_graph: bool = config.switch("Attend to POIs visited at the same times of the week.")
    neighbours: int = Field(8, ge=1, le=128, description="Most neighbours of a POI in each graph.")
    spatial_precision: int = Field(
        4, ge=1, le=9, title="Spatial geohash length", description="Geohash length of the spatial graph's cells."
    )
    precisions: tuple[Annotated[int, Field(ge=1, le=9)], ...] = Field(
        (2, 3, 4, 5, 6),
        title="Geohash lengths",
        description="Geohash lengths of the region tasks, such as 4,5,6. Leave one out to drop it.",
    )
    beam: int = Field(
        100, ge=0, title="Beam width", description="Paths kept at each level. 0 ranks by the POI head alone."
    )
    selectivity: bool = config.switch("Rank by the POI head when its first choice is in the history.")
    tied_head: bool = config.switch("Let the POI head share weights with the POI embeddings.")

    @field_validator("precisions", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return value.strip("[]()").replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("precisions")
    @classmethod
    def _coarse_to_fine(cls, value: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(value)))


class DimensionalAttention(nn.Module):
    """Graph attention with a separate softmax over the neighbours for each dimension."""

    def __init__(self, dim: int, graph: np.ndarray) -> None:
        super().__init__()
        self.graph = layers.constant(graph, torch.long, saved=True)
        self.project = nn.Linear(dim, dim, bias=False)
        # The two halves of the layer that reads [POI, neighbour].
        self.own, self.other = nn.Linear(dim, dim), nn.Linear(dim, dim, bias=False)

    def forward(self, table: nn.Embedding, pois: Tensor) -> tuple[Tensor, Tensor]:
        """[U, d], and the weights [U, 1 + cap, d]."""
        around = self.graph[pois]
        projected = self.project(table(around.clamp_min(0)))
        logits = functional.leaky_relu(self.own(projected[:, :1]) + self.other(projected), 0.2)
        weights = logits.masked_fill(around[..., None] < 0, -math.inf).softmax(1)
        return (weights * projected).sum(1), weights


class RegionTask(nn.Module):
    """Predicts the next geohash cell from the recurrent state and the last cell."""

    def __init__(self, dim: int, hashes: np.ndarray, precision: int, coarser: int | None) -> None:
        super().__init__()
        self.precision = precision
        self.names, cell_of = graphs.cells_at(hashes, precision)
        self.cell_of = layers.constant(cell_of, torch.long)
        parents = graphs.cells_at(self.names, coarser)[1] if coarser else np.zeros(len(self.names))
        self.parents = layers.constant(parents, torch.long)
        self.cells = layers.embedding(len(self.names), dim)
        self.head = nn.Linear(2 * dim, len(self.names))

    def features(self, state: Tensor, last_poi: Tensor) -> Tensor:
        return torch.cat([state, self.cells(self.cell_of[last_poi])], 1)

    def loss(self, features: Tensor, target_poi: Tensor, sampled: int) -> Tensor:
        truth, count = self.cell_of[target_poi], len(self.names)
        if not sampled or count <= 2 * sampled:
            return functional.cross_entropy(self.head(features), truth)
        # With very many cells, the truth counts exactly and the rest by a uniform sample.
        drawn = torch.randint(count, (sampled,), device=truth.device)
        weight, bias = self.head.weight, self.head.bias
        own = (features * weight.index_select(0, truth)).sum(1) + bias.index_select(0, truth)
        others = functional.linear(features, weight.index_select(0, drawn), bias.index_select(0, drawn))
        others = (others + math.log(count / sampled)).masked_fill(drawn == truth[:, None], -math.inf)
        return -torch.cat([own[:, None], others], 1).log_softmax(1)[:, 0].mean()


@dataclass(frozen=True)
class Search:
    steps: list[beam.Step]
    head_scores: Tensor
    beam_scores: Tensor
    first_choice_visited: Tensor
    used_beam: Tensor

    @property
    def scores(self) -> Tensor:
        return torch.where(self.used_beam[:, None], self.beam_scores, self.head_scores)


class HmtGrn(Model):
    title = "HMT-GRN"
    config_class = HmtGrnConfig
    paper = papers.HMT_GRN
    explanation_class = BeamExplanation
    gpu_preset: ClassVar = {"learning_rate": 0.025, "epochs": 30}
    scoring_batch = 16
    scores_in_threads = True
    poi_embedding_parameter = "pois.weight"
    # Its user embedding is its only memory of where someone goes, so a newcomer's has far to move.
    new_user_steps = 24
    new_user_prior = 0.01
    new_poi_rows = "mean"
    scoring_settings = ("beam", "selectivity")
    mechanisms: ClassVar = {
        "the beam": "beam",
        "selectivity": "selectivity",
        "the spatial graph": "spatial_graph",
        "the temporal graph": "temporal_graph",
    }
    ablations: ClassVar = {"the region tasks": {"precisions": []}}
    new_place_defaults: ClassVar = {"precisions": (2, 3, 4, 5, 6, 7)}
    config: HmtGrnConfig

    def __init__(self, settings: HmtGrnConfig, catalogue: Catalogue) -> None:
        super().__init__(settings, catalogue)
        dim, precisions = settings.dim, settings.precisions
        hashes = graphs.geohashes(catalogue, max([settings.spatial_precision, *precisions]))
        cell = graphs.cells_at(hashes, settings.spatial_precision)[1]
        self.users = layers.embedding(catalogue.users, dim)
        self.pois = layers.embedding(catalogue.pois, dim)
        self.spatial = DimensionalAttention(dim, graphs.spatial_graph(catalogue, cell, settings.neighbours))
        self.temporal = DimensionalAttention(dim, graphs.temporal_graph(catalogue, settings.neighbours))
        # The paper's cell is an LSTM whose input is the POI and its two graph summaries, joined.
        self.cell = nn.LSTM(3 * dim, dim, batch_first=True)
        self.dropout = nn.Dropout(settings.dropout)
        self.head = layers.embedding(catalogue.pois, 2 * dim, std=0.02)
        self.head_bias = layers.embedding(catalogue.pois, 1, std=0.0)
        levels = zip(precisions, (None, *precisions), strict=False)
        self.regions: Any = nn.ModuleList(RegionTask(dim, hashes, *level) for level in levels)
        finest = graphs.cells_at(hashes, precisions[-1])[1] if precisions else np.zeros(catalogue.pois)
        self.poi_parents = layers.constant(finest, torch.long)
        self.summaries: dict[str, Tensor] = {}

    def cells(self) -> dict[str, np.ndarray]:
        return {
            f"regions.{level}.{name}": task.names[as_array(task.cell_of)]
            for level, task in enumerate(self.regions)
            for name, _ in task.named_parameters()
        }

    def _graphs(self) -> dict[str, DimensionalAttention]:
        used = {"spatial": self.config.spatial_graph, "temporal": self.config.temporal_graph}
        return {name: getattr(self, name) for name, is_on in used.items() if is_on}

    def prepare(self) -> None:
        everything = torch.arange(self.catalogue.pois, device=self.poi_parents.device)
        chunks = everything.split(
            max(1, layers.chunk_size(everything.device) // (self.config.dim * self.config.neighbours))
        )
        self.whole_head = self._head_weight(everything)
        self.summaries = {
            name: torch.cat([layer(self.pois, pois)[0] for pois in chunks]) for name, layer in self._graphs().items()
        }

    def _states(self, batch: Batch) -> Tensor:
        """[N, d]"""
        own = self.pois(batch.places)
        parts = {"spatial": torch.zeros_like(own), "temporal": torch.zeros_like(own)}
        for name, layer in self._graphs().items():
            parts[name] = layer(self.pois, batch.places)[0] if self.training else self.summaries[name][batch.places]
        inputs = functional.embedding(batch.place_of, torch.cat([own, *parts.values()], 1))  # [B, T, 3d]
        # The fused kernel has no bfloat16 form on many devices.
        with torch.autocast("cuda" if inputs.is_cuda else "cpu", enabled=False):
            start = inputs.new_zeros(1, len(inputs), self.config.dim)
            return batch.at_targets(self.cell(inputs, (start, start))[0])

    def _poi_logits(self, batch: Batch, state: Tensor) -> Tensor:
        user = self.users(batch.unpad(batch.user[:, None].expand_as(batch.steps)))
        features = self.dropout(torch.cat([state, user], 1))
        weight = self._head_weight(batch.candidates) if self.training else self.whole_head
        bias = batch.of_candidates(self.head_bias)[:, 0] + batch.log_weight
        return batch.without_hidden(functional.linear(features, weight, bias))

    def _head_weight(self, pois: Tensor) -> Tensor:
        weight = self.head(pois)
        return weight + functional.pad(self.pois(pois), (0, self.config.dim)) if self.config.tied_head else weight

    def loss(self, batch: Batch, epoch: int) -> Tensor:
        state, last = self._states(batch), batch.at_targets(batch.poi)
        losses = [functional.cross_entropy(self._poi_logits(batch, state), batch.unpad(batch.columns))]
        for task in self.regions:
            # A level with one cell has a loss of exactly zero.
            if len(task.names) > 1:
                features = self.dropout(task.features(state, last))
                losses.append(task.loss(features, batch.target, self.config.sampled_pois))
        return torch.stack(losses).sum() / (1 + len(self.regions))

    def _search(self, batch: Batch) -> Search:
        state, last = self._states(batch), batch.at_targets(batch.poi)
        head = self._poi_logits(batch, state).log_softmax(1)
        regions = [task.head(task.features(state, last)).log_softmax(1) for task in self.regions]
        parents = [*(task.parents for task in self.regions), self.poi_parents]
        hidden = None if batch.hidden is None else batch.unpad(batch.hidden)
        steps = beam.search([*regions, head], parents, self.config.beam or self.catalogue.pois, hidden)
        visited = batch.visit_counts().gather(1, head.argmax(1, keepdim=True))[:, 0] > 0
        used_beam = ~(visited & self.config.selectivity) & (self.config.beam > 0)
        return Search(steps, head, beam.ranking_scores(steps[-1]), visited, used_beam)

    def score(self, batch: Batch) -> Tensor:
        return self._search(batch).scores

    def assess(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        found = self._search(batch)
        details = {"used beam": found.used_beam, "head rank": layers.ranks_of(found.head_scores, batch.target)}
        for task, step in zip(self.regions, found.steps, strict=False):
            details[f"geohash-{task.precision} hit"] = step.log_probability.argmax(1) == task.cell_of[batch.target]
        return found.scores, details

    def measures(self, details: Mapping[str, np.ndarray]) -> dict[str, float]:
        hits = {f"geohash-{p} acc@1": float(details[f"geohash-{p} hit"].mean()) for p in self.config.precisions}
        return hits | {RANKED_BY_BEAM: float(details["used beam"].mean())}

    def explain(self, batch: Batch, shown: Tensor, truth: int | None) -> BeamExplanation:
        found, ids, last = self._search(batch), self.catalogue.poi_ids, batch.poi[0, -1:]

        def ranked(scores: Tensor) -> tuple[np.ndarray, int | None]:
            rank = None if truth is None else int(layers.ranks_of(scores, shown.new_tensor([truth])))
            top = layers.top_pois(scores, max(10, len(shown)))[0]
            return ids[as_array(top if batch.hidden is None else top[~batch.hidden[0, 0, top]])], rank

        (head_ranking, head_rank), (beam_ranking, beam_rank) = ranked(found.head_scores), ranked(found.beam_scores)
        neighbours = {}
        for name, layer in self._graphs().items():
            around, weights = as_array(layer.graph[last][0]), as_array(layer(self.pois, last)[1][0].mean(1))
            neighbours[name] = Neighbours(ids[around[around >= 0]], weights[around >= 0])
        return BeamExplanation(
            beam=self.config.beam,
            levels=self._levels(found, truth),
            used_beam=bool(found.used_beam),
            first_choice_visited=bool(found.first_choice_visited),
            head_ranking=head_ranking,
            head_rank=head_rank,
            beam_ranking=beam_ranking,
            beam_rank=beam_rank,
            neighbours=neighbours,
        )

    def _levels(self, found: Search, truth: int | None) -> list[BeamLevel]:
        tables = [(task.precision, task.names, as_array(task.cell_of), task.parents) for task in self.regions]
        tables.append((None, self.catalogue.poi_ids, np.arange(self.catalogue.pois), self.poi_parents))
        winner, above, levels = int(found.beam_scores.argmax()), np.array([""]), []
        for (precision, names, cell_of, parents), step in zip(tables, found.steps, strict=True):
            path, reached, kept = (as_array(values[0]) for values in (step.path, step.reached, step.kept))
            order = np.argsort(-path, kind="stable")
            listed = order[reached[order]][: kept.sum() + _PRUNED_SHOWN]
            ends = dict.fromkeys(cell_of[poi] for poi in (winner, truth) if poi is not None)
            listed = np.concatenate([listed, [cell for cell in ends if cell not in listed]]).astype(int)
            level = BeamLevel(
                precision=precision,
                cells=names[listed],
                parents=above[as_array(parents)[listed]],
                log_probability=as_array(step.log_probability[0])[listed],
                path_score=path[listed],
                kept=kept[listed],
                reached=reached[listed],
                offered=int(reached.sum()),
                truth=None if truth is None else str(names[cell_of[truth]]),
                winner=str(names[cell_of[winner]]),
            )
            levels.append(level)
            above = names
        return levels
