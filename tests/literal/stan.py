import math

import torch

from tests.literal import cross_entropy, km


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
    seen = [i + 1 if settings.causal else count for i in range(count)]
    states = torch.stack(
        [((key[:n] @ query[i] + delta[i, :n]) / root).softmax(0) @ value[:n] for i, n in enumerate(seen)]
    )
    if settings.residual:
        states = states + visits
    gaps = interpolated(model.candidate_intervals.time, (prefix.target_hours - hours).float())
    distances = interpolated(model.candidate_intervals.distance, km(model.catalogue, prefix.pois))
    logits = (states @ model.pois.weight.T + distances + gaps[:, None]) / root
    weight = model.recency.logits[:count, 0].flip(0).clone()
    for visit in range(count):
        if settings.rhythm:
            gap = round(prefix.target_hours - prefix.hours[visit])
            weight[visit] += 5 * model.rhythm.day[gap % 24] + 2 * model.rhythm.week[gap % 168]
        if settings.pauses:
            pause, wait = prefix.hours[visit] - prefix.hours[max(visit - 1, 0)], prefix.target_hours - prefix.hours[-1]
            weight[visit] -= 5 * model.pauses.strength[0] * abs(math.log((pause + 0.02) / (wait + 0.02))) / 3
        if settings.weekends:
            # The tests' clocks are in UTC, and 1970 began on a Thursday.
            then, now = ((hours // 24 + 3) % 7 >= 5 for hours in (prefix.hours[visit], prefix.target_hours))
            weight[visit] += 5 * model.weekends.strength[0] * (then == now)
        if settings.follow_attention and visit:
            apart = km(model.catalogue, [prefix.pois[-1]], [prefix.pois[visit - 1]])[0, 0]
            weight[visit] += (query[-1] @ key[visit - 1] + interpolated(model.visit_intervals.distance, apart)) / root
    if settings.matching == "sum":
        return weight.softmax(0) @ logits
    return (weight + gaps / root).softmax(0) @ logits.softmax(1)


def losses(model, windows, epoch):
    settings, prefixes = model.config, [prefix for window in windows for prefix in window]
    drawn = (torch.rand(len(prefixes), settings.negatives) * model.catalogue.pois).long().tolist()
    found = []
    for prefix, negatives in zip(prefixes, drawn, strict=True):
        scores = score(model, prefix)
        if settings.sampler:
            chance = (scores if settings.matching == "sum" else (scores * model.catalogue.pois).log()).sigmoid()
            others = [poi for poi in negatives if poi != prefix.truth and poi in prefix.ranked]
            found.append(-chance[prefix.truth].log() - (1 - chance[others]).log().sum())
        else:
            found.append(cross_entropy(scores.exp() if settings.matching == "sum" else scores, prefix))
    return found
