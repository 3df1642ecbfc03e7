"""Hooks that keep a sparse buffer in a model's state as two dense tensors, which can be copied and stored."""

from typing import Any

import torch
from torch import Tensor, nn

_PARTS = (" indices", " values")


def split_sparse(module: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name in [name for name, value in state.items() if getattr(value, "layout", torch.strided) != torch.strided]:
        entries = state.pop(name).to_sparse_coo().coalesce()
        state.update(zip((name + part for part in _PARTS), (entries.indices(), entries.values()), strict=True))


def join_sparse(module: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name, old in module.named_buffers(remove_duplicate=False):
        if old.layout != torch.strided and prefix + name + _PARTS[0] in state:
            indices, values = (state.pop(prefix + name + part).to(old.device, copy=True) for part in _PARTS)
            entries = torch.sparse_coo_tensor(indices, values, old.shape, device=old.device, check_invariants=True)
            # Replaced, because a compressed tensor cannot take a copy of one with another number of entries.
            state[prefix + name] = new = entries.coalesce().to_sparse(layout=old.layout)
            owner, _dot, own = name.rpartition(".")
            setattr(module.get_submodule(owner), own, new)
