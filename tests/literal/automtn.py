import math

import torch

from tests.literal import km


def chosen_lags(query, key):
    count = len(query)
    if count == 1:
        return [], torch.zeros(0)
    correlation = torch.stack([(query[lag:] * key[:-lag]).sum() / count for lag in range(1, count)])
    best = correlation.topk(max(1, math.floor(math.log(count))))
    return (best.indices + 1).tolist(), best.values.softmax(0)


def auto_correlation(layer, asking, answering, residual):
    query, key, value = layer.query(asking), layer.key(answering), layer.value(answering)
    rows = []
    for count in range(1, len(asking) + 1):
        lags, weights = chosen_lags(query[:count], key[:count])
        rows.append(weights @ value[[count - lag for lag in lags]])
    pointed = torch.zeros(len(asking))
    pointed[[len(asking) - lag for lag in lags]] = weights
    return torch.stack(rows) + (asking if residual else 0), pointed


def score(model, prefix):
    settings, layers = model.config, model.correlations
    context = model.users.weight[prefix.user] + model.hours.weight[[hour % 24 for hour in prefix.hours_of_week]]
    poi = context + model.pois.weight[prefix.pois]
    category = context + model.categories.weight[model.category_of[prefix.pois]]
    poi, own = auto_correlation(layers["poi"], poi, poi, settings.residual)
    category, _ = auto_correlation(layers["category"], category, category, settings.residual)
    poi, crossed = auto_correlation(layers["poi from category"], poi, category, settings.residual)
    penalty = torch.nn.functional.softplus(model.distance_penalty) * (km(model.catalogue, prefix.pois) * 10).log1p()
    by_visit = (poi @ model.pois.weight.T / math.sqrt(settings.dim) - penalty).softmax(1)
    weights = model.poi_weights.recency.logits[: len(poi), 0].flip(0)
    if settings.lags_weight_visits:
        weights = weights + 10 * (model.poi_weights.gain[0] * own + model.poi_weights.gain[1] * crossed)
    return weights.softmax(0) @ by_visit
