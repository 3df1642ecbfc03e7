import math
from functools import cache
from itertools import pairwise

import torch
from torch.nn import functional

from tests.literal import km


def neighbours_of(model):
    return [sorted(set(row)) for row in model.geography.table.tolist()]


@cache
def propagate(model):
    states, neighbours = model.pois.weight, neighbours_of(model)
    for plain, paired in zip(model.geography.plain, model.geography.paired, strict=True):
        rows = []
        for poi, senders in enumerate(neighbours):
            nearness = (-(km(model.catalogue, senders, [poi]) ** 2)).exp()
            norm = torch.tensor([[1 / math.sqrt(len(senders) * len(neighbours[sender]))] for sender in senders])
            rows.append((norm * (plain(states[senders]) + nearness * paired(states[senders] * states[poi]))).sum(0))
        states = functional.leaky_relu(torch.stack(rows))
    return states


def gated_states(model, pois):
    layer, embeddings, edges, states = model.transitions, model.pois.weight, list(pairwise(pois)), {}
    for poi in set(pois):
        senders, receivers = [a for a, b in edges if b == poi], [b for a, b in edges if a == poi]
        means = [embeddings[others].sum(0) / max(1, len(others)) for others in (senders, receivers)]
        message, own = layer.messages(torch.cat(means)), embeddings[poi]
        update, reset = layer.gates(torch.cat([message, own])).sigmoid().chunk(2)
        states[poi] = (1 - update) * own + update * layer.proposal(torch.cat([message, reset * own])).tanh()
    return torch.stack([states[poi] for poi in pois])


def attend(model, layer, candidates, visits):
    weights = (layer.query(candidates)[:, None] + layer.key(visits)).sigmoid() @ layer.alpha
    if model.config.dot_product:
        weights = weights + candidates @ visits.T / math.sqrt(model.config.dim)
    return weights @ visits / (math.sqrt(len(visits)) if model.config.scaled_sums else 1)


def encodings(model, prefix):
    """For every candidate: the geographical and the sequential encoding."""
    propagated = propagate(model)
    return (
        attend(model, model.geographical.attention, propagated, propagated[prefix.pois]),
        attend(model, model.sequential.attention, model.pois.weight, gated_states(model, prefix.pois)),
    )


def proxies(model, prefix):
    neighbours = neighbours_of(model)
    around = [other for poi in prefix.pois for other in neighbours[poi]]
    return model.pois.weight[around].mean(0), model.pois.weight[prefix.pois].mean(0)


def score(model, prefix):
    geo, sequence = model.geographical, model.sequential
    joined = torch.cat([*encodings(model, prefix), model.pois.weight, propagate(model)], 1)
    parts = (geo.from_history, sequence.from_history, sequence.from_candidate, geo.from_candidate)
    hidden = joined @ torch.cat([part.weight for part in parts], 1).T + geo.from_candidate.bias
    return model.output(functional.leaky_relu(hidden + sequence.from_candidate.bias))[:, 0]


def contrast(model, prefix):
    geo, sequence = model.geographical.projection, model.sequential.projection
    (e_geo, e_sequence), (p_geo, p_sequence) = encodings(model, prefix), proxies(model, prefix)
    e_geo, e_sequence = geo(e_geo[prefix.truth]), sequence(e_sequence[prefix.truth])
    p_geo, p_sequence = geo(p_geo), sequence(p_sequence)
    softplus = functional.softplus
    return softplus(e_geo @ p_sequence - e_geo @ p_geo) + softplus(e_sequence @ p_geo - e_sequence @ p_sequence)


def losses(model, windows, epoch):
    settings, count, found = model.config, model.catalogue.pois, []
    weight = min(settings.contrastive_weight, settings.contrastive_weight * (epoch + 1) / settings.curriculum_epochs)
    for window, drawn in zip(
        windows, torch.randint(count, (len(windows), settings.sampled_pois)).tolist(), strict=True
    ):
        own = {*window[-1].pois, window[-1].truth}
        for prefix in window:
            scores, others = score(model, prefix), [poi for poi in drawn if poi not in own and poi in prefix.ranked]
            chance = scores.double().sigmoid()
            loss = -chance[prefix.truth].log() - (1 - chance[others]).log().sum() / max(1, len(others))
            if settings.ranking_loss:
                mass = scores[[poi for poi in own if poi in prefix.ranked]].exp().sum()
                loss += (mass + scores[others].exp().sum() * count / len(drawn)).log() - scores[prefix.truth]
            found.append(loss.float() + weight * contrast(model, prefix))
    return found
