"""Training steps as CUDA graphs, which a GPU replays without waiting for Python to launch each operation.

A graph has fixed shapes, so each step is padded to one of a few. Padding changes neither the loss nor the gradients.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from poicore.errors import PoicoreError, is_out_of_memory
from poicore.models.batch import HIDDEN_LOGIT, Batch, Sequences
from poicore.models.contract import Model
from poicore.models.windows import Plan

# Smaller sizes would take a GPU just as long, and need more graphs.
_FEWEST_WINDOWS, _SHORTEST, _FEWEST_ROWS = 8, 16, 512
# A graph would keep the values that these had when it was recorded.
_NO_HOST_ARRAYS: dict[str, Any] = dict.fromkeys(("host_index", "host_steps", "host_targets"))
Arrays = dict[str, np.ndarray]


def is_replayed(model: Model, device: torch.device) -> bool:
    """A subclass may compute anything, so it does not inherit `fixed_shapes`."""
    return device.type == "cuda" and vars(type(model)).get("fixed_shapes", False)


def _rounded_up(size: int, least: int) -> int:
    return max(least, 1 << (size - 1).bit_length())


def _extended(values: np.ndarray, *shape: int) -> np.ndarray:
    """Repeat the last entry along each axis."""
    for axis, size in enumerate(shape):
        values = values.take(np.arange(size), axis, mode="clip")
    return values


def padded(plan: Plan, window: int, pois: int) -> Arrays:
    """Return a batch's arrays with sizes rounded up to powers of two. The added targets and POIs have no weight."""
    arrays = plan.indices
    windows = _rounded_up(len(arrays["index"]), _FEWEST_WINDOWS)
    length = min(window, _rounded_up(arrays["index"].shape[1], _SHORTEST))
    steps = length if arrays["steps"].shape[1] > 1 else 1
    targets = min(windows * steps, _rounded_up(len(plan.targets), _FEWEST_ROWS))
    own = len(plan.log_weight) - plan.drawn if plan.drawn else len(arrays["distinct_pois"])
    distinct = _rounded_up(own, _FEWEST_ROWS)
    candidates = np.arange(pois)
    if plan.drawn:
        # Models take as many candidates as there are POIs to be all of them, in order.
        count = min(distinct + plan.drawn, pois - 1)
        unused = np.flatnonzero(~np.isin(np.arange(count), arrays["candidates"], kind="table"))
        candidates = np.concatenate([arrays["candidates"], unused])[:count]
    row, slot = np.divmod(arrays["real"], arrays["steps"].shape[1])
    log_weight = np.full(len(candidates), HIDDEN_LOGIT, np.float32)
    log_weight[: len(plan.log_weight)] = plan.log_weight
    return {
        **{name: _extended(arrays[name], windows, length) for name in ("index", "distinct_index")},
        **{name: _extended(arrays[name], windows, steps) for name in ("steps", "columns")},
        "real": np.resize(row * steps + slot, targets),
        "distinct_pois": _extended(arrays["distinct_pois"], min(distinct, pois)),
        "candidates": candidates,
        "log_weight": log_weight,
        "shares": (np.arange(targets) < len(row)) / np.float32(len(row)),
    }


def padded_batch(sequences: Sequences, tensors: dict[str, Tensor]) -> Batch:
    return Batch(sequences, most_distinct=tensors["index"].shape[1] + 1, **_NO_HOST_ARRAYS | tensors)


class _Inputs:
    """Tensors that stay at one address, and are all refilled by one copy."""

    def __init__(self, arrays: Arrays, device: torch.device) -> None:
        sizes = [array.nbytes for array in arrays.values()]
        self._bytes = torch.empty(sum(sizes), dtype=torch.uint8, device=device)
        self.tensors = {
            name: piece.view(torch.from_numpy(array).dtype).view(array.shape)
            for (name, array), piece in zip(arrays.items(), self._bytes.split(sizes), strict=True)
        }

    def fill(self, arrays: Arrays) -> None:
        joined = np.concatenate([array.ravel().view(np.uint8) for array in arrays.values()])
        self._bytes.copy_(torch.from_numpy(joined), non_blocking=True)


@dataclass(frozen=True)
class _Graph:
    graph: torch.cuda.CUDAGraph
    inputs: _Inputs
    loss: Tensor


class Replay:
    """Finds a step's loss and gradients by replaying the graph for its shape, which is recorded when first needed."""

    def __init__(self, model: Model, sequences: Sequences, find_gradients: Callable[[Batch, Any], Tensor]) -> None:
        self._model = model
        self._sequences = sequences
        self._find_gradients = find_gradients
        self._graphs: dict[tuple[tuple[int, ...], ...], _Graph] = {}
        self._gradients: dict[Tensor, Tensor] = {}
        # Only one graph runs at a time, so all can use the same memory.
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream(sequences.device)

    def __call__(self, plan: Plan, epoch: int) -> Tensor:
        """Return the loss, which the next call overwrites, and leave the gradients in the parameters."""
        arrays = {"epoch": np.array(epoch, np.int64)} | padded(plan, self._model.config.window, self._sequences.pois)
        shapes = tuple(array.shape for array in arrays.values())
        if shapes not in self._graphs:
            self._graphs[shapes] = self._record(arrays)
        found = self._graphs[shapes]
        found.inputs.fill(arrays)
        found.graph.replay()
        return found.loss

    def _step(self, inputs: _Inputs) -> Tensor:
        tensors = dict(inputs.tensors)
        epoch = tensors.pop("epoch")
        loss = self._find_gradients(padded_batch(self._sequences, tensors), epoch)
        # Every graph leaves its gradients in the same tensors.
        found = {each: each.grad for each in self._model.parameters() if each.grad is not None}
        for each in found:
            if each not in self._gradients:
                self._gradients[each] = torch.empty_like(each)
            each.grad = self._gradients[each]
        torch._foreach_copy_([self._gradients[each] for each in found], list(found.values()))
        return loss

    def _record(self, arrays: Arrays) -> _Graph:
        device = self._sequences.device
        inputs, graph = _Inputs(arrays, device), torch.cuda.CUDAGraph()
        inputs.fill(arrays)
        self._stream.wait_stream(torch.cuda.current_stream(device))
        with torch.cuda.stream(self._stream):
            # Libraries set themselves up in a first step, which cannot be recorded and must not use up randomness.
            with torch.random.fork_rng([device]):
                self._step(inputs)
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                try:
                    loss = self._step(inputs)
                finally:
                    graph.capture_end()
            except RuntimeError as error:
                if is_out_of_memory(error):
                    raise
                advice = "Its loss must not read a tensor's value in Python. Change that, or remove fixed_shapes."
                raise PoicoreError(f"The GPU could not record a step of {self._model.title}. {advice}") from error
        torch.cuda.current_stream(device).wait_stream(self._stream)
        return _Graph(graph, inputs, loss)
