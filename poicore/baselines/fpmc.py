"""FPMC: user · candidate + last POI · candidate, each product with embeddings of its own."""

from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

import poicore

PAPER = poicore.Paper(
    "rendle2010fpmc",
    "Factorizing Personalized Markov Chains for Next-Basket Recommendation",
    "Rendle, Steffen and Freudenthaler, Christoph and Schmidt-Thieme, Lars",
    "Proceedings of the 19th International Conference on World Wide Web (WWW)",
    2010,
    "811--820",
    "10.1145/1772690.1772773",
    stated={"objective": "bpr", "dropout": 0.0, "sampled_pois": 0, "averaging": 0.0},
    guessed={"dim": 64, "learning_rate": 0.01, "weight_decay": 0.05, "epochs": 50},
    changes=(
        "each basket holds one check-in",
        "AdamW on batches replaces stochastic gradient descent with an L2 penalty",
    ),
    wording={"objective": "training uses a softmax loss instead of the original pairwise BPR loss"},
)


class FpmcConfig(poicore.TrainingConfig):
    search_space: ClassVar = poicore.usual_space(dim=128)

    dim: int = poicore.setting("dim", 128)
    dropout: float = poicore.setting("dropout", 0.4)
    epochs: int = poicore.setting("epochs", 20)
    learning_rate: float = poicore.setting("learning_rate", 0.005)
    weight_decay: float = poicore.setting("weight_decay", 0.2)
    objective: Literal["softmax", "bpr"] = Field(
        "softmax", description="A softmax over POIs, or the paper's pairwise loss against one random POI."
    )


class Fpmc(poicore.Model):
    title = "FPMC"
    config_class = FpmcConfig
    paper = PAPER
    explanation_class = poicore.Embeddings
    gpu_preset: ClassVar = {"learning_rate": 0.02}

    def __init__(self, config: FpmcConfig, catalogue: poicore.Catalogue) -> None:
        super().__init__(config, catalogue)
        # One half of a candidate's row is multiplied by the user's embedding, and the other by the last POI's.
        self.candidates = poicore.embedding(catalogue.pois, 2 * config.dim)
        self.users = poicore.embedding(catalogue.users, config.dim)
        self.last_pois = poicore.embedding(catalogue.pois, config.dim)
        self.dropout = nn.Dropout(config.dropout)

    def _states(self, batch: poicore.Batch) -> Tensor:
        return self.dropout(torch.cat([self.users(batch.target_user), self.last_pois(batch.at_targets(batch.poi))], 1))

    def score(self, batch: poicore.Batch) -> Tensor:
        return self._states(batch) @ batch.of_candidates(self.candidates).T

    def loss(self, batch: poicore.Batch, epoch: int) -> Tensor:
        if self.config.objective == "softmax":
            return super().loss(batch, epoch)
        true, drawn = batch.true_and_drawn(self.score(batch))
        return functional.softplus(drawn - true).mean()

    def explain(self, batch: poicore.Batch, shown: Tensor, truth: int | None) -> poicore.Embeddings:
        return poicore.Embeddings(
            pois=self.candidates.weight.numpy(force=True), case=self._states(batch)[0].numpy(force=True)
        )
