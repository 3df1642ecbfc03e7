"""One training step with any optimiser, and the moving average of the weights, for validation and testing."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from poicore.models.config import TrainingConfig

_GRADIENT_NORM = 5.0
_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False, "fused": True}
# A checkpoint holds only tensors, so a state that is a plain number is marked.
_NUMBER = " as a number"


class AdamW:
    """The default optimiser. `torch.optim.AdamW` would import torch's compiler, which takes seconds."""

    def __init__(self, parameters: list[nn.Parameter], settings: TrainingConfig) -> None:
        self.param_groups: list[dict[str, Any]] = [{"params": parameters, "lr": settings.learning_rate}]
        self._decay = settings.weight_decay
        self._state = [
            {"exp_avg": torch.zeros_like(p), "exp_avg_sq": torch.zeros_like(p), "step": p.new_zeros(()).float()}
            for p in parameters
        ]

    def step(self) -> None:
        (group,) = self.param_groups
        pairs = zip(group["params"], self._state, strict=True)
        if rows := [(each.data, each.grad, *state.values()) for each, state in pairs if each.grad is not None]:
            weights, gradients, means, squares, steps = map(list, zip(*rows, strict=True))
            adamw(weights, gradients, means, squares, [], steps, lr=group["lr"], weight_decay=self._decay, **_ADAM)

    def state_dict(self) -> dict[str, Any]:
        return {"state": dict(enumerate(self._state))}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for number, state in enumerate(self._state):
            for name, value in state.items():
                value.copy_(saved["state"][number][name])


class Optimiser:
    """Steps of a model's own optimiser, or of AdamW, with gradient clipping and a factor on the learning rate."""

    def __init__(
        self,
        parameters: list[nn.Parameter],
        settings: TrainingConfig,
        own: torch.optim.Optimizer | None = None,
        masks: Sequence[Tensor] = (),
    ) -> None:
        """If `masks` has a mask for each parameter, only the rows that it marks are trained."""
        self._masked = [(each, mask, each.detach().clone()) for each, mask in zip(parameters, masks, strict=False)]
        self._parameters = parameters
        self._settings = settings
        self._rule = own or AdamW(parameters, settings)
        self._rates = [group["lr"] for group in self._rule.param_groups]
        self._may_decay = bool(own or settings.weight_decay)
        self._average = [each.detach().clone() for each in parameters]

    @property
    def name(self) -> str:
        return type(self._rule).__name__

    def step(self, loss: Tensor, factor: float = 1.0) -> None:
        for each in self._parameters:
            each.grad = None
        loss.backward()
        for each, mask, _ in self._masked:
            if each.grad is not None and not each.grad.is_sparse:
                each.grad *= mask
        dense = [each for each in self._parameters if each.grad is not None and not each.grad.is_sparse]
        torch.nn.utils.clip_grad_norm_(dense, _GRADIENT_NORM)
        for group, rate in zip(self._rule.param_groups, self._rates, strict=True):
            group["lr"] = rate * factor
        self._rule.step()
        # Weight decay moves even a row that has no gradient.
        for each, mask, start in self._masked if self._may_decay else []:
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
        groups = {"average": {str(number): value for number, value in enumerate(self._average)}}
        for number, state in self._rule.state_dict()["state"].items():
            own = groups[f"adam {number}"] = {}
            for name, value in state.items():
                if isinstance(value, Tensor):
                    own[name] = value
                elif value is not None:
                    kind = torch.float64 if isinstance(value, float) else None
                    own[name + _NUMBER] = torch.tensor(value, dtype=kind, device="cpu")
        return groups

    def restore(self, groups: Mapping[str, Mapping[str, Tensor]]) -> None:
        for number, value in enumerate(self._average):
            value.copy_(groups["average"][str(number)])
        states = {
            int(group.removeprefix("adam ")): {
                name.removesuffix(_NUMBER): value.tolist() if name.endswith(_NUMBER) else value
                for name, value in state.items()
            }
            for group, state in groups.items()
            if group.startswith("adam ")
        }
        self._rule.load_state_dict(self._rule.state_dict() | {"state": states})
