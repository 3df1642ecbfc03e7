import math

import torch

from tests.literal import cross_entropy, km


def chosen_lags(settings, layer, query, key):
    """The best lags of a whole sequence, and their correlations."""
    count = len(query)
    if count == 1:
        return [], torch.zeros(0)
    weights = layer.fade.sigmoid() ** torch.arange(count).flip(0) if settings.fading else torch.ones(count)
    correlations = []
    for lag in range(1, count):
        products = (query * key.roll(lag, 0)).sum(1) * weights / weights.sum()
        correlations.append(products[lag if settings.causal else 0 :].sum())
    best = torch.stack(correlations).topk(min(count - 1, max(1, math.floor(settings.lag_factor * math.log(count)))))
    return (best.indices + 1).tolist(), best.values


def auto_correlation(settings, layer, asking, answering):
    """The new visits, and what the last one's lags add to each visit's weight."""
    query, key, value = layer.query(asking), layer.key(answering), layer.value(answering)
    if settings.cosine:
        query, key = (2 * vectors / vectors.norm(dim=1, keepdim=True) for vectors in (query, key))
    gathered = torch.zeros_like(value)
    if settings.causal:
        for count in range(1, len(asking) + 1):
            lags, correlations = chosen_lags(settings, layer, query[:count], key[:count])
            gathered[count - 1] = correlations.softmax(0) @ value[[count - lag for lag in lags]]
    else:
        lags, correlations = chosen_lags(settings, layer, query, key)
        for lag, weight in zip(lags, correlations.softmax(0), strict=True):
            gathered += weight * value.roll(lag - 1, 0)
    pointed = torch.zeros(len(asking))
    pointed[[len(asking) - lag for lag in lags]] = correlations if settings.cosine else correlations.softmax(0)
    return gathered + (asking if settings.residual else 0), pointed


def predict(settings, weights, logits, own, crossed):
    visit_logits = weights.recency.logits[: len(logits), 0].flip(0)
    if settings.lags_weight_visits:
        visit_logits = visit_logits + 10 * (weights.gain[0] * own + weights.gain[1] * crossed)
    return visit_logits.softmax(0) @ logits.softmax(1)


def probabilities(model, prefix):
    """Of each POI, and of each category."""
    settings, layers, root = model.config, model.correlations, math.sqrt(model.config.dim)
    context = model.users.weight[prefix.user] + model.hours.weight[[hour % 24 for hour in prefix.hours_of_week]]
    poi = context + model.pois.weight[prefix.pois]
    category = context + model.categories.weight[model.category_of[prefix.pois]]
    poi, poi_own = auto_correlation(settings, layers["poi"], poi, poi)
    category, category_own = auto_correlation(settings, layers["category"], category, category)
    pois, poi_crossed = auto_correlation(settings, layers["poi from category"], poi, category)
    categories, category_crossed = auto_correlation(settings, layers["category from poi"], category, poi)
    penalty = torch.nn.functional.softplus(model.distance_penalty) * (km(model.catalogue, prefix.pois) * 10).log1p()
    pois, categories = pois @ model.pois.weight.T / root - penalty, categories @ model.categories.weight.T / root
    return (
        predict(settings, model.poi_weights, pois, poi_own, poi_crossed),
        predict(settings, model.category_weights, categories, category_own, category_crossed),
    )


def score(model, prefix):
    return probabilities(model, prefix)[0]


def losses(model, windows, epoch):
    found = []
    for prefix in (prefix for window in windows for prefix in window):
        pois, categories = probabilities(model, prefix)
        found.append(cross_entropy(pois, prefix) - model.config.eta * categories[model.category_of[prefix.truth]].log())
    return found
