"""An LSTM on POI embeddings, with a linear head."""

from typing import ClassVar

import torch
from torch import Tensor, nn

import poicore

PAPER = poicore.Paper(
    "hochreiter1997lstm",
    "Long Short-Term Memory",
    'Hochreiter, Sepp and Schmidhuber, J{\\"u}rgen',
    "Neural Computation",
    1997,
    "1735--1780",
    "10.1162/neco.1997.9.8.1735",
    stated={"dropout": 0.0, "sampled_pois": 0, "averaging": 0.0, "weight_decay": 0.0},
    guessed={"dim": 128, "learning_rate": 0.001, "epochs": 50},
    changes=("the cell has a forget gate, and is trained with AdamW through whole windows, as is now usual",),
    in_journal=True,
)


class LstmConfig(poicore.TrainingConfig):
    search_space: ClassVar = poicore.usual_space(dim=96)

    dim: int = poicore.setting("dim", 96)
    dropout: float = poicore.setting("dropout", 0.4)
    epochs: int = poicore.setting("epochs", 20)
    weight_decay: float = poicore.setting("weight_decay", 0.05)


class Lstm(poicore.Model):
    title = "LSTM"
    config_class = LstmConfig
    paper = PAPER
    explanation_class = poicore.Embeddings
    gpu_preset: ClassVar = {"learning_rate": 0.025, "epochs": 30}

    def __init__(self, config: LstmConfig, catalogue: poicore.Catalogue) -> None:
        super().__init__(config, catalogue)
        self.pois = poicore.embedding(catalogue.pois, config.dim)
        self.cell = nn.LSTM(config.dim, config.dim, batch_first=True)
        self.dropout = nn.Dropout(config.dropout)
        self.head = poicore.PoiHead(catalogue, config.dim)

    def _states(self, batch: poicore.Batch) -> Tensor:
        visits = self.dropout(self.pois(batch.poi))
        # The fused kernel has no bfloat16 form on many devices.
        with torch.autocast("cuda" if visits.is_cuda else "cpu", enabled=False):
            return self.dropout(batch.at_targets(self.cell(visits)[0]))

    def score(self, batch: poicore.Batch) -> Tensor:
        return self.head(self._states(batch), batch)

    def explain(self, batch: poicore.Batch, shown: Tensor, truth: int | None) -> poicore.Embeddings:
        return poicore.Embeddings(
            pois=self.head.pois.weight.numpy(force=True), case=self._states(batch)[0].numpy(force=True)
        )
