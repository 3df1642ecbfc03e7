import math

import torch

from tests.literal import km


def interpolated(layer, interval):
    """Every interval gets its own vector, which is then summed."""
    scaled = (interval / layer.unit).log1p() if layer.logarithmic else interval / layer.unit
    share = (scaled / layer.span)[..., None]
    return (layer.shortest * (1 - share) + layer.longest * share).sum(-1)


def score(model, prefix):
    settings, count, root = model.config, len(prefix.pois), math.sqrt(model.config.dim)
    hours = torch.tensor(prefix.hours, dtype=torch.float64)
    visits = model.users.weight[prefix.user] + model.pois.weight[prefix.pois] + model.hours.weight[prefix.hours_of_week]
    delta = interpolated(model.visit_intervals.time, (hours[:, None] - hours).abs().float())
    delta = delta + interpolated(model.visit_intervals.distance, km(model.catalogue, prefix.pois, prefix.pois))
    layer = model.self_attention
    query, key, value = layer.query(visits), layer.key(visits), layer.value(visits)
    states = torch.stack(
        [((key[: i + 1] @ query[i] + delta[i, : i + 1]) / root).softmax(0) @ value[: i + 1] for i in range(count)]
    )
    if settings.residual:
        states = states + visits
    gaps = interpolated(model.candidate_intervals.time, (prefix.target_hours - hours).float())
    distances = interpolated(model.candidate_intervals.distance, km(model.catalogue, prefix.pois))
    logits = (states @ model.pois.weight.T + distances + gaps[:, None]) / root
    recency = model.recency.logits[:count, 0].flip(0)
    if settings.matching == "sum":
        return recency.softmax(0) @ logits
    return (recency + gaps / root).softmax(0) @ logits.softmax(1)
