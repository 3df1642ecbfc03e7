from functools import cache

import pygeohash
import torch
from torch.nn import functional


def graph_attention(layer, embeddings, poi):
    neighbours = layer.project(embeddings[[other for other in layer.graph[poi].tolist() if other >= 0]])
    joined = torch.cat([layer.project(embeddings[poi]).expand_as(neighbours), neighbours], 1)
    logits = joined @ torch.cat([layer.own.weight, layer.other.weight], 1).T + layer.own.bias
    return (functional.leaky_relu(logits, 0.2).softmax(0) * neighbours).sum(0)


def recurrent_state(model, pois):
    cell, embeddings = model.cell, model.pois.weight
    from_poi, from_spatial, from_temporal = cell.weight_ih_l0.chunk(3, 1)
    state = memory = torch.zeros(model.config.dim)
    for poi in pois:
        gates = from_poi @ embeddings[poi] + cell.weight_hh_l0 @ state + cell.bias_ih_l0 + cell.bias_hh_l0
        gates = gates + from_spatial @ graph_attention(model.spatial, embeddings, poi)
        gates = gates + from_temporal @ graph_attention(model.temporal, embeddings, poi)
        enter, forget, proposal, leave = gates.chunk(4)
        memory = forget.sigmoid() * memory + enter.sigmoid() * proposal.tanh()
        state = leave.sigmoid() * memory.tanh()
    return state


@cache
def hashes(catalogue):
    return [pygeohash.encode(lat, lon, 9) for lat, lon in zip(catalogue.lat, catalogue.lon, strict=True)]


def heads(model, prefix):
    """Log-probabilities of the POIs, and for each geohash length, of its cells by name."""
    where, state, regions = hashes(model.catalogue), recurrent_state(model, prefix.pois), {}
    logits = model.head.weight @ torch.cat([state, model.users.weight[prefix.user]]) + model.head_bias.weight[:, 0]
    logits = logits + (model.pois.weight @ state if model.config.tied_head else 0)
    for task in model.regions:
        cells = sorted({cell[: task.precision] for cell in where})
        last = task.cells.weight[cells.index(where[prefix.pois[-1]][: task.precision])]
        by_cell = task.head(torch.cat([state, last])) + (task.cells.weight @ last if model.config.tied_regions else 0)
        regions[task.precision] = dict(zip(cells, by_cell.log_softmax(0).tolist(), strict=True))
    return logits - logits[prefix.ranked].logsumexp(0), regions


def losses(model, windows, epoch):
    found = []
    for prefix in (prefix for window in windows for prefix in window):
        (head, regions), truth = heads(model, prefix), hashes(model.catalogue)[prefix.truth]
        tasks = [head[prefix.truth], *(cells[truth[:precision]] for precision, cells in regions.items())]
        found.append(-sum(tasks) / len(tasks))
    return found


def score(model, prefix):
    settings, where, (head, regions) = model.config, hashes(model.catalogue), heads(model, prefix)
    first_choice = max(prefix.ranked, key=lambda poi: head[poi])
    if not settings.beam or (settings.selectivity and first_choice in prefix.visited):
        return head

    def best(paths):
        return dict(sorted(paths.items(), key=lambda path: -path[1])[: settings.beam])

    paths, above = {"": 0.0}, 0
    for precision, level in regions.items():
        paths = best({cell: paths[cell[:above]] + value for cell, value in level.items() if cell[:above] in paths})
        above = precision
    own = head.tolist()
    paths = best({poi: paths[where[poi][:above]] + own[poi] for poi in prefix.ranked if where[poi][:above] in paths})
    floor = min(paths.values(), default=0) - 1
    return torch.tensor([paths.get(poi, floor + value) for poi, value in enumerate(own)])
