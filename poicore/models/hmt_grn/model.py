"""HMT-GRN's hyperparameters, and the model that connects its layers."""

from collections.abc import Mapping
from functools import partial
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
from poicore.models.hmt_grn import graphs
from poicore.models.hmt_grn.beam import HierarchicalBeamSearch, SelectivityLayer
from poicore.models.hmt_grn.layers import DimensionalGraphAttention, GraphRecurrentCell, PoiTask, RegionTask
from poicore.models.layers import as_array

# The usual 100 kept cells have up to 32 children each.
_PRUNED_SHOWN = 3_200


class HmtGrnConfig(config.TrainingConfig):
    search_space: ClassVar = config.usual_space(dim=64)

    epochs: int = config.setting("epochs", 20)
    dim: int = config.setting("dim", 64)
    dropout: float = config.setting("dropout", 0.5)
    spatial_graph: bool = config.switch("Use graph attention over POIs in the same geohash cell.")
    temporal_graph: bool = config.switch("Use graph attention over POIs visited at the same times of the week.")
    neighbours: int = Field(8, ge=1, le=128, description="Maximum number of neighbours of a POI in each graph.")
    spatial_precision: int = Field(
        4, ge=1, le=9, title="Spatial geohash length", description="Geohash length of the spatial graph's cells."
    )
    precisions: tuple[Annotated[int, Field(ge=1, le=9)], ...] = Field(
        (2, 3, 4, 5, 6),
        title="Geohash lengths",
        description="Geohash lengths of the region tasks, such as 4,5,6. Leave one out to drop its task.",
    )
    beam: int = Field(
        100, ge=0, title="Beam width", description="Paths kept at each level. 0 ranks by the POI classifier alone."
    )
    selectivity: bool = config.switch("Rank by the POI classifier when the user has visited its top-1 prediction.")
    tied_head: bool = config.switch("Let the POI classifier share weights with the POI embeddings.")
    tied_regions: bool = Field(False, description="Let each region classifier share weights with its cell embeddings.")

    @field_validator("precisions", mode="before")
    @classmethod
    def _split_text(cls, value: Any) -> Any:
        return value.strip("[]()").replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("precisions")
    @classmethod
    def _sort_and_deduplicate(cls, value: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(value)))


class HmtGrn(Model):
    """HMT-GRN: graph attention, a recurrent cell, POI and region tasks, then beam search and the selectivity layer."""

    title = "HMT-GRN"
    config_class = HmtGrnConfig
    paper = papers.HMT_GRN
    explanation_class = BeamExplanation
    gpu_preset: ClassVar = {"learning_rate": 0.025, "epochs": 30}
    scoring_batch = 32
    scores_in_threads = True
    poi_embedding_parameter = "pois.weight"
    # Only the user embedding remembers where a user goes, so a new user's needs a longer fit.
    new_user_steps = 24
    new_user_prior = 0.01
    new_poi_rows = "mean"
    scoring_settings = ("beam", "selectivity")
    # The paper always ranks new POIs by the beam.
    new_poi_scoring: ClassVar = {"selectivity": False}
    mechanisms: ClassVar = {
        "the beam": "beam",
        "selectivity": "selectivity",
        "the spatial graph": "spatial_graph",
        "the temporal graph": "temporal_graph",
    }
    ablations: ClassVar = {"the region tasks": {"precisions": []}}
    new_place_defaults: ClassVar = {"precisions": (2, 3, 4, 5, 6, 7, 8), "tied_regions": True}
    new_place_defaults |= {"dim": 128, "dropout": 0.8, "learning_rate": 0.005}
    config: HmtGrnConfig

    def __init__(self, settings: HmtGrnConfig, catalogue: Catalogue) -> None:
        super().__init__(settings, catalogue)
        dim = settings.dim
        precisions = settings.precisions
        hashes = graphs.geohashes(catalogue, max([settings.spatial_precision, *precisions]))
        cell = graphs.cells_at(hashes, settings.spatial_precision)[1]
        self.users = layers.embedding(catalogue.users, dim)
        self.pois = layers.embedding(catalogue.pois, dim)
        self.spatial = DimensionalGraphAttention(dim, graphs.spatial_graph(catalogue, cell, settings.neighbours))
        self.temporal = DimensionalGraphAttention(dim, graphs.temporal_graph(catalogue, settings.neighbours))
        self.cell = GraphRecurrentCell(dim)
        self.dropout = nn.Dropout(settings.dropout)
        self.head = layers.embedding(catalogue.pois, 2 * dim, std=0.02)
        self.head_bias = layers.embedding(catalogue.pois, 1, std=0.0)
        self.poi_task = PoiTask(self.pois, self.head, self.head_bias, settings.tied_head)
        levels = zip(precisions, (None, *precisions), strict=False)
        self.regions: Any = nn.ModuleList(RegionTask(dim, hashes, *level, settings.tied_regions) for level in levels)
        finest = graphs.cells_at(hashes, precisions[-1])[1] if precisions else np.zeros(catalogue.pois)
        self.poi_parents = layers.constant(finest, torch.long)

    def cells(self) -> dict[str, np.ndarray]:
        return {
            f"regions.{level}.{name}": task.names[as_array(task.cell_of)]
            for level, task in enumerate(self.regions)
            for name, _ in task.named_parameters()
        }

    def _graphs(self) -> dict[str, DimensionalGraphAttention]:
        used = {"spatial": self.config.spatial_graph, "temporal": self.config.temporal_graph}
        return {name: getattr(self, name) for name, is_on in used.items() if is_on}

    def prepare(self) -> None:
        pois = torch.arange(self.catalogue.pois, device=self.poi_parents.device)
        chunks = pois.split(max(1, layers.chunk_size(pois.device) // (self.config.dim * self.config.neighbours)))
        self.poi_task_weight = self.poi_task.weight(pois).T.contiguous()
        self.graph_outputs = {
            name: torch.cat([layer(self.pois, chunk)[0] for chunk in chunks]) for name, layer in self._graphs().items()
        }

    def _states(self, batch: Batch) -> Tensor:
        """Return the recurrent state h [N, d] before each target. Graph attention runs once for each distinct POI."""
        pois = batch.distinct_pois
        own = self.pois(pois)
        outputs = {"spatial": torch.zeros_like(own), "temporal": torch.zeros_like(own)}
        for name, layer in self._graphs().items():
            outputs[name] = layer(self.pois, pois)[0] if self.training else self.graph_outputs[name][pois]
        inputs = functional.embedding(batch.distinct_index, torch.cat([own, *outputs.values()], 1))  # [B, T, 3d]
        return batch.at_targets(self.cell.states(inputs))

    def _poi_logits(self, batch: Batch, state: Tensor) -> Tensor:
        if not self.training:
            return self.poi_task.ranking_logits(batch, state, self.users(batch.user), self.poi_task_weight)
        return self.poi_task.logits(batch, self.dropout(torch.cat([state, self.users(batch.target_user)], 1)))

    def loss(self, batch: Batch, epoch: int) -> Tensor:
        """Return the mean of the tasks' cross-entropies, with equal weights."""
        state = self._states(batch)
        last = batch.at_targets(batch.poi)
        losses = [functional.cross_entropy(self._poi_logits(batch, state), batch.unpad(batch.columns))]
        for task in self.regions:
            # A level with one cell has a loss of exactly zero.
            if len(task.names) > 1:
                features = self.dropout(task.features(state, last))
                losses.append(task.loss(features, batch.target, self.config.sampled_pois))
        return torch.stack(losses).sum() / (1 + len(self.regions))

    def forward(self, batch: Batch) -> tuple[list[Tensor], SelectivityLayer]:
        """Return each task's log-probabilities, from the largest cells to POIs, and the choice of a ranking."""
        state = self._states(batch)
        last = batch.at_targets(batch.poi)
        pois = self._poi_logits(batch, state).log_softmax(1)
        regions = [task.logits(task.features(state, last)).log_softmax(1) for task in self.regions]
        return [*regions, pois], SelectivityLayer(batch, pois, self.config.selectivity, self.config.beam > 0)

    def search(self, batch: Batch, tasks: list[Tensor], rows: Tensor | slice = slice(None)) -> HierarchicalBeamSearch:
        parents = [*(task.parents for task in self.regions), self.poi_parents]
        hidden = None if batch.hidden is None else batch.unpad(batch.hidden)[rows]
        width = self.config.beam or self.catalogue.pois
        return HierarchicalBeamSearch([each[rows] for each in tasks], parents, width, hidden)

    def score(self, batch: Batch) -> Tensor:
        tasks, selection = self(batch)
        return selection.scores(partial(self.search, batch, tasks))

    def assess(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        tasks, selection = self(batch)
        details = {"used beam": selection.used_beam, "head rank": layers.ranks_of(selection.head_scores, batch.target)}
        for task, log_probability in zip(self.regions, tasks, strict=False):
            details[f"geohash-{task.precision} hit"] = log_probability.argmax(1) == task.cell_of[batch.target]
        return selection.scores(partial(self.search, batch, tasks)), details

    def measures(self, details: Mapping[str, np.ndarray]) -> dict[str, float]:
        hits = {f"geohash-{p} acc@1": float(details[f"geohash-{p} hit"].mean()) for p in self.config.precisions}
        return hits | {RANKED_BY_BEAM: float(details["used beam"].mean())}

    def explain(self, batch: Batch, shown: Tensor, truth: int | None) -> BeamExplanation:
        tasks, selection = self(batch)
        search = self.search(batch, tasks)
        ids = self.catalogue.poi_ids
        last = batch.poi[0, -1:]

        def ranked(scores: Tensor) -> tuple[np.ndarray, int | None]:
            rank = None if truth is None else int(layers.ranks_of(scores, shown.new_tensor([truth])))
            top = layers.top_pois(scores, max(10, len(shown)))[0]
            return ids[as_array(top if batch.hidden is None else top[~batch.hidden[0, 0, top]])], rank

        head_ranking, head_rank = ranked(selection.head_scores)
        beam_ranking, beam_rank = ranked(search.scores())
        winner, head = self.catalogue.numbers_of(np.array([beam_ranking[0], head_ranking[0]]))
        neighbours = {}
        for name, layer in self._graphs().items():
            pois = as_array(layer.graph[last][0])
            weights = as_array(layer(self.pois, last)[1][0].mean(1))
            neighbours[name] = Neighbours(ids[pois[pois >= 0]], weights[pois >= 0])
        return BeamExplanation(
            beam=self.config.beam,
            levels=self._explain_levels(search, winner, head, truth),
            used_beam=bool(selection.used_beam),
            first_choice_visited=bool(selection.top_is_visited),
            head_ranking=head_ranking,
            head_rank=head_rank,
            beam_ranking=beam_ranking,
            beam_rank=beam_rank,
            neighbours=neighbours,
        )

    def _explain_levels(
        self, search: HierarchicalBeamSearch, winner: int, head: int, truth: int | None
    ) -> list[BeamLevel]:
        tables = [(task.precision, task.names, as_array(task.cell_of), task.parents) for task in self.regions]
        tables.append((None, self.catalogue.poi_ids, np.arange(self.catalogue.pois), self.poi_parents))
        above = np.array([""])
        levels = []
        for (precision, names, cell_of, parents), step in zip(tables, search.levels, strict=True):
            path, reached, kept = (as_array(values[0]) for values in (step.path, step.reached, step.kept))
            order = np.argsort(-path, kind="stable")
            listed = order[reached[order]][: kept.sum() + _PRUNED_SHOWN]
            ends = dict.fromkeys(cell_of[poi] for poi in (winner, head, truth) if poi is not None)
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
                head=str(names[cell_of[head]]),
            )
            levels.append(level)
            above = names
        return levels
