"""The optimiser that trains every model, and the moving average of its weights, for validation and testing."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from poicore.models.config import TrainingConfig

_GRADIENT_NORM = 5.0
_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False, "fused": True}


class Optimiser:
    """AdamW with gradient clipping. `torch.optim.AdamW` would import torch's compiler, which takes seconds."""

    def __init__(self, parameters: list[nn.Parameter], settings: TrainingConfig, masks: Sequence[Tensor] = ()) -> None:
        """If `masks` has a mask for each parameter, only the rows that it marks are trained."""
        self._masked = [(each, mask, each.detach().clone()) for each, mask in zip(parameters, masks, strict=False)]
        self._parameters = parameters
        self._settings = settings
        self._state = [
            {"exp_avg": torch.zeros_like(p), "exp_avg_sq": torch.zeros_like(p), "step": p.new_zeros(()).float()}
            for p in parameters
        ]
        self._average = [each.detach().clone() for each in parameters]

    def step(self, loss: Tensor) -> None:
        for each in self._parameters:
            each.grad = None
        loss.backward()
        for each, mask, _ in self._masked:
            if each.grad is not None:
                each.grad *= mask
        torch.nn.utils.clip_grad_norm_(self._parameters, _GRADIENT_NORM)
        rows = [
            (each.data, each.grad, *state.values())
            for each, state in zip(self._parameters, self._state, strict=True)
            if each.grad is not None
        ]
        if rows:
            weights, gradients, means, squares, steps = map(list, zip(*rows, strict=True))
            rates: dict[str, Any] = {"lr": self._settings.learning_rate, "weight_decay": self._settings.weight_decay}
            adamw(weights, gradients, means, squares, [], steps, **rates, **_ADAM)
        # Weight decay moves even a row that has no gradient.
        for each, mask, start in self._masked if self._settings.weight_decay else []:
            torch.where(mask, each.data, start, out=each.data)

    def update_average(self, steps_done: int, steps_per_epoch: int) -> None:
        if self._settings.averaging:
            # Early on the span is shorter, so that the average soon forgets the random initial weights.
            span = min(self._settings.averaging * steps_per_epoch, steps_done / 4)
            torch._foreach_lerp_(self._average, [each.data for each in self._parameters], 1 / max(1.0, span))

    def copy_average_to_model(self) -> None:
        if self._settings.averaging:
            torch._foreach_copy_([each.data for each in self._parameters], self._average)

    def state(self) -> dict[str, dict[str, Tensor]]:
        average = {str(number): value for number, value in enumerate(self._average)}
        return {"average": average} | {f"adam {number}": state for number, state in enumerate(self._state)}
