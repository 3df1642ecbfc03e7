"""A step down a loss's gradient."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from poicore.models.config import TrainingConfig

_GRADIENT_NORM = 5.0


class Optimiser:
    """AdamW, on clipped gradients."""

    def __init__(self, parameters: list[nn.Parameter], settings: TrainingConfig) -> None:
        self._parameters = parameters
        self._adam = torch.optim.AdamW(
            parameters, settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )

    def step(self, loss: Tensor) -> None:
        self._adam.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._parameters, _GRADIENT_NORM, foreach=True)
        self._adam.step()

    def state(self) -> dict[str, dict[str, Tensor]]:
        return {f"adam {number}": state for number, state in self._adam.state_dict()["state"].items()}

    def restore(self, groups: Mapping[str, dict[str, Tensor]]) -> None:
        state = {int(name.split()[1]): group for name, group in groups.items() if name.startswith("adam ")}
        self._adam.load_state_dict({**self._adam.state_dict(), "state": state})
