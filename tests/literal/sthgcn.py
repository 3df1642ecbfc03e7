import math
from itertools import groupby

import numpy as np
import torch
from torch.nn import functional

from poicore import geo

# A trajectory is a list of (user, POI, hours, hour of the week).


def embedded(model, user, poi, _, hour):
    tables = model.users, model.pois, model.categories, model.weekdays, model.hours
    rows = user, poi, model.category[poi], hour // 24, hour % 24
    return torch.cat([table.weight[row] for table, row in zip(tables, rows, strict=True)])


def centre(model, trajectory):
    pois = [each[1] for each in trajectory]
    x, y, z = geo.unit_vectors(model.catalogue.lat[pois], model.catalogue.lon[pois]).mean(0)
    return np.mean([each[2] for each in trajectory]), np.degrees([math.atan2(z, math.hypot(x, y)), math.atan2(y, x)])


def phi(model, later, earlier):
    (now, here), (then, there), layer = centre(model, later), centre(model, earlier), model.intervals
    deltas = now - then, float(geo.haversine_km(*here, *there))
    parts = zip(layer.project.weight.chunk(2, 1), layer.log_frequency.exp(), deltas, layer.phase, strict=True)
    return sum(weight @ (omega * delta + phase).cos() for weight, omega, delta, phase in parts)


def affine(maps, head, messages):
    return messages @ maps.weight[head].T + maps.bias[head]


def pooled(model, layer, trajectory):
    messages = torch.stack([embedded(model, *each) + phi(model, trajectory[-1:], [each]) for each in trajectory])
    alphas = [functional.leaky_relu(affine(layer.key, n, messages) @ layer.query[n], 0.2).softmax(0) for n in range(4)]
    out = layer.out(torch.cat([layer.query[n] + alphas[n] @ affine(layer.value, n, messages) for n in range(4)]))
    return 0.4 * out + sum(alphas) / 4 @ messages if model.config.residual else out


def of_other_users(model, current):
    settings, table = model.config, model.catalogue.training_visits
    known = [list(own.drop(columns="trajectory").itertuples(index=False)) for _, own in table.groupby("trajectory")]
    known = sorted((each for each in known if each[-1][2] <= current[0][2]), key=lambda each: -each[-1][2])
    found = []
    for user, poi, *_ in current[::-1][:8]:
        through = [each for each in known if poi in [visit[1] for visit in each]][: 4 * settings.neighbours]
        found += [each for each in [x for x in through if x[0][0] != user][: settings.neighbours] if each not in found]
    return [each[-settings.neighbour_length :] for each in found]


def attended(model, prefix):
    """The final state, and each neighbour's POIs, ownership and mean attention."""
    visits = zip(prefix.trajectories, prefix.pois, prefix.hours, prefix.hours_of_week, strict=True)
    *own, current = ([(prefix.user, *each[1:]) for each in run] for _, run in groupby(visits, lambda each: each[0]))
    neighbours = [(each, True) for each in own[-model.config.own_neighbours :]]
    neighbours += [(each, False) for each in of_other_users(model, current)]
    z, layer = pooled(model, model.pool_current, current), model.attend
    z = z + embedded(model, *current[-1]) if model.config.residual else z
    messages = z.new_zeros(len(neighbours), len(z))
    for row, (each, is_own) in enumerate(neighbours):
        vector = pooled(model, model.pool_neighbour, each)
        messages[row] = vector + model.same_user.weight[int(is_own)] + phi(model, current, each)
    queries = layer.query(z).chunk(4)
    alphas = [(messages @ layer.key[n].T @ queries[n] / math.sqrt(len(z))).softmax(0) for n in range(4)]
    heads = torch.cat([alphas[n] @ affine(layer.value, n, messages) for n in range(4)])
    state, mean = layer.out(layer.merge((layer.skip(z) + heads) / 2)), sum(alphas) / 4
    listed = [([visit[1] for visit in each], own, float(w)) for (each, own), w in zip(neighbours, mean, strict=True)]
    return 0.4 * state + z + mean @ messages if model.config.residual else state, listed


def score(model, prefix):
    state, dim = attended(model, prefix)[0], model.config.dim
    scores = model.head.pois.weight @ state + model.head.bias.weight[:, 0]
    return scores + model.pois.weight @ state[dim : 2 * dim] if model.config.tied_head else scores
