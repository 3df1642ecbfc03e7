"""The exponential moving average of a model's weights, which is used for validation and testing."""

import torch
from torch import Tensor, nn


class WeightAverage:
    def __init__(self, parameters: list[nn.Parameter], epochs: float) -> None:
        """Average over about this many `epochs`. With 0, the weights are used as they are."""
        self._parameters = parameters
        self._epochs = epochs
        self._average = [parameter.detach().clone() for parameter in parameters]

    def update(self, steps_done: int, steps_per_epoch: int) -> None:
        if self._epochs:
            # Early on the span is shorter, so that the average soon forgets the random initial weights.
            span = min(self._epochs * steps_per_epoch, steps_done / 4)
            torch._foreach_lerp_(self._average, [each.data for each in self._parameters], 1 / max(1.0, span))

    def copy_to_model(self) -> None:
        if self._epochs:
            torch._foreach_copy_([each.data for each in self._parameters], self._average)

    def state(self) -> dict[str, dict[str, Tensor]]:
        return {"average": {str(number): value for number, value in enumerate(self._average)}}
