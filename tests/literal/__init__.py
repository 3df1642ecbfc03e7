"""Slow versions of each paper's equations, one prefix at a time, on a trained model's weights."""

from dataclasses import dataclass
from importlib import import_module

import torch

from poicore import geo


@dataclass
class Prefix:
    user: int
    pois: list
    hours: list
    hours_of_week: list
    target_hours: float
    visited: set


def prefix_of(sequences, target, window):
    first = int(sequences.first[target])
    stride = max(1, window // 5)
    start = first
    while target - start > window:
        start += stride
    read = slice(start, target)
    return Prefix(
        int(sequences.user[target]),
        sequences.poi[read].tolist(),
        sequences.hours[read].tolist(),
        sequences.hour_of_week[read].tolist(),
        float(sequences.hours[target]),
        set(sequences.poi[first:target].tolist()),
    )


@torch.no_grad()
def literal_scores(name, model, sequences, targets):
    """[targets, POIs]"""
    equations = import_module(f"tests.literal.{name.replace('-', '_')}")
    return torch.stack([equations.score(model, prefix_of(sequences, each, model.config.window)) for each in targets])


def km(catalogue, origins, ends=slice(None)):
    lat, lon = catalogue.lat, catalogue.lon
    return torch.tensor(geo.haversine_km(lat[origins][:, None], lon[origins][:, None], lat[ends], lon[ends])).float()
