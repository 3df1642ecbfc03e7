"""The parameters that have a row for each user, and the same model with other rows in them."""

import copy
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from poicore.errors import PoicoreError
from poicore.models.contract import Model


def _shapes(model: Model) -> dict[str, torch.Size]:
    return {name: value.shape for name, value in (*model.named_parameters(), *model.named_buffers())}


@lru_cache(maxsize=8)
def _names_by_shape(model: Model) -> tuple[str, ...]:
    users, own = model.catalogue.users, _shapes(model)
    with torch.device("cpu"), torch.random.fork_rng([]):
        larger = _shapes(type(model)(model.config, model.catalogue.with_users(users + 1)))
    names = tuple(name for name, shape in larger.items() if own.get(name) != shape)
    parameters = dict(model.named_parameters())
    if odd := [name for name in names if name not in parameters or len(parameters[name]) != users]:
        raise PoicoreError(
            f"{model.title or 'This model'} has no place for other users: {odd[0]} grows with their number, but is "
            "not a parameter with one row for each. Train it on these check-ins instead."
        )
    return names


def user_tables(model: Model) -> dict[str, Tensor]:
    names = _names_by_shape(model) if model.per_user_parameters is None else model.per_user_parameters
    return {name: model.get_parameter(name).detach() for name in names}


def with_users(model: Model, tables: Mapping[str, Tensor], users: int) -> Model:
    """A copy that shares the model's weights, frozen, and has these tables. Prepare it before scoring."""
    copies: dict[int, Any] = {id(buffer): buffer for buffer in model.buffers()}
    for name, parameter in model.named_parameters():
        copies[id(parameter)] = nn.Parameter(tables.get(name, parameter).detach(), requires_grad=False)
    for attribute in (value for module in model.modules() for value in vars(module).values()):
        # One that was computed from the parameters, as by weight_norm, cannot be copied with its history.
        if isinstance(attribute, Tensor):
            copies.setdefault(id(attribute), attribute.detach())
    copies[id(model.catalogue)] = model.catalogue.with_users(users)
    return copy.deepcopy(model, copies)
