"""SASRec: a causal Transformer with learned positions, whose POI embeddings also score the candidates."""

from typing import ClassVar, Literal

from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

import poicore

PAPER = poicore.Paper(
    "kang2018sasrec",
    "Self-Attentive Sequential Recommendation",
    "Kang, Wang-Cheng and McAuley, Julian",
    "Proceedings of the IEEE International Conference on Data Mining (ICDM)",
    2018,
    "197--206",
    "10.1109/ICDM.2018.00035",
    stated={"dim": 50, "layers": 2, "heads": 1, "window": 50, "dropout": 0.5, "learning_rate": 0.001}
    | {"objective": "binary", "sampled_pois": 0, "averaging": 0.0, "weight_decay": 0.0},
    guessed={"epochs": 200, "patience": 20, "batch_size": 1024},
    changes=(
        "positions count from the oldest check-in that is read, not from the latest",
        "attention ends in a linear layer, and a sampled negative may be a POI that the user has visited",
    ),
    wording={
        "objective": "training uses a softmax loss instead of the original binary loss",
        "layers": "the number of self-attention blocks is {value} instead of {stated}",
        "heads": "the number of attention heads is {value} instead of {stated}",
    },
)


class SasRecConfig(poicore.TrainingConfig):
    search_space: ClassVar = poicore.usual_space(dim=64)

    dim: int = poicore.setting("dim", 64)
    dropout: float = poicore.setting("dropout", 0.3)
    epochs: int = poicore.setting("epochs", 30)
    learning_rate: float = poicore.setting("learning_rate", 0.005)
    weight_decay: float = poicore.setting("weight_decay", 0.05)
    layers: int = Field(2, ge=1, le=16, description="Self-attention blocks.")
    heads: int = Field(1, ge=1, le=16, description="Attention heads in each block.")
    objective: Literal["softmax", "binary"] = Field(
        "softmax", description="A softmax over POIs, or the paper's binary loss with one random POI."
    )


class SasRec(poicore.Model):
    title = "SASRec"
    config_class = SasRecConfig
    paper = PAPER
    explanation_class = poicore.VisitWeights
    gpu_preset: ClassVar = {"learning_rate": 0.015}

    def __init__(self, config: SasRecConfig, catalogue: poicore.Catalogue) -> None:
        super().__init__(config, catalogue)
        dim = config.dim
        self.dropout = nn.Dropout(config.dropout)
        self.pois = poicore.embedding(catalogue.pois, dim)
        self.positions = poicore.embedding(config.window, dim)
        self.encoder = poicore.CausalTransformer(dim, config.layers, config.heads, dim, config.dropout, norm_first=True)

    def _visits(self, batch: poicore.Batch) -> Tensor:
        pois = self.pois(batch.poi) * self.config.dim**0.5
        return self.dropout(pois + self.positions.weight[: pois.shape[1]])

    def score(self, batch: poicore.Batch) -> Tensor:
        return batch.at_targets(self.encoder(self._visits(batch))) @ batch.of_candidates(self.pois).T

    def loss(self, batch: poicore.Batch, epoch: int) -> Tensor:
        if self.config.objective == "softmax":
            return super().loss(batch, epoch)
        true, drawn = batch.true_and_drawn(self.score(batch))
        return (functional.softplus(-true) + functional.softplus(drawn)).mean()

    def explain(self, batch: poicore.Batch, shown: Tensor, truth: int | None) -> poicore.VisitWeights:
        return self.encoder.explain(self._visits(batch))
