"""The moving average of the weights, which is what gets scored."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn


class WeightAverage:
    def __init__(self, parameters: list[nn.Parameter], epochs: float) -> None:
        """It spans about this many epochs. With 0, the weights are scored as they are."""
        self._parameters, self._epochs = parameters, epochs
        self._average = [parameter.detach().clone() for parameter in parameters]

    def update(self, steps_done: int, steps_an_epoch: int) -> None:
        if self._epochs:
            # Early on the span is shorter, so that the average soon forgets the random first weights.
            span = min(self._epochs * steps_an_epoch, steps_done / 4)
            torch._foreach_lerp_(self._average, [each.data for each in self._parameters], 1 / max(1.0, span))

    def copy_to_model(self) -> None:
        if self._epochs:
            torch._foreach_copy_([each.data for each in self._parameters], self._average)

    def state(self) -> dict[str, dict[str, Tensor]]:
        return {"average": {str(number): value for number, value in enumerate(self._average)}}

    def restore(self, groups: Mapping[str, dict[str, Tensor]]) -> None:
        for number, value in enumerate(self._average):
            value.copy_(groups["average"][str(number)])
