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
    truth: int
    ranked: list
    """The POIs that compete with the truth."""
    trajectories: list


def prefix_of(sequences, target, window, alone=False):
    first = int(sequences.first[target])
    stride = 1 if alone else max(1, window // 5)
    start = first
    while target - start > window:
        start += stride
    read, visited = slice(start, target), set(sequences.poi[first:target].tolist())
    return Prefix(
        int(sequences.user[target]),
        sequences.poi[read].tolist(),
        sequences.hours[read].tolist(),
        sequences.hour_of_week[read].tolist(),
        float(sequences.hours[target]),
        visited,
        int(sequences.poi[target]),
        [poi for poi in range(sequences.pois) if not (sequences.new_places and poi in visited)],
        sequences.trajectory[read].tolist(),
    )


def _equations(name):
    return import_module(f"tests.literal.{name.removesuffix('-plus').replace('-', '_')}")


def _prefix(model, sequences, target):
    return prefix_of(sequences, target, model.config.window, not getattr(model.config, "causal", True))


def cross_entropy(probabilities, prefix):
    return -(probabilities[prefix.truth] / probabilities[prefix.ranked].sum()).log()


@torch.no_grad()
def literal_scores(name, model, sequences, targets):
    """[targets, POIs]"""
    return torch.stack([_equations(name).score(model, _prefix(model, sequences, each)) for each in targets])


@torch.no_grad()
def literal_loss(name, model, sequences, windows, epoch):
    """The mean over the windows' targets. It draws its negatives from torch's generator, as the model does."""
    prefixes = [[_prefix(model, sequences, target) for target in each.targets] for each in windows.in_groups(1)]
    return torch.stack(_equations(name).losses(model, prefixes, epoch)).mean()


def km(catalogue, origins, ends=slice(None)):
    lat, lon = catalogue.lat, catalogue.lon
    return torch.tensor(geo.haversine_km(lat[origins][:, None], lon[origins][:, None], lat[ends], lon[ends])).float()


def encoded(encoder, visits):
    """By torch's own layers, with the model's weights."""
    for own in encoder.layers:
        dim, hidden = visits.shape[1], own.feed_forward[0].out_features
        layer = torch.nn.TransformerEncoderLayer(dim, own.heads, hidden, 0.0, norm_first=own.norm_first)
        layer.self_attn.in_proj_weight, layer.self_attn.out_proj = own.inward.weight, own.outward
        layer.linear1, _, layer.linear2 = own.feed_forward
        layer.norm1, layer.norm2 = own.first_norm, own.second_norm
        visits = layer(visits, torch.nn.Transformer.generate_square_subsequent_mask(len(visits)))
    return encoder.last_norm(visits)[-1]
