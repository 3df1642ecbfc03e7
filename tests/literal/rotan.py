import math

import torch
from torch.nn import functional

from tests.literal import encoded


def time2vec(layer, time):
    linear, *phases = layer.weight * time + layer.bias
    return torch.stack([linear, *map(torch.sin, phases)])


def rotate(vector, angles):
    return torch.complex(*vector.chunk(2)) * torch.exp(1j * angles)


def time_of_day(hours):
    return round(hours * 3600) // 900 % 96 / 96


def fused(layer, vector, hours):
    kappa, weekday = 128 * math.pi / 26, (hours // 24 + 3) % 7 / 7
    turned = 0.7 * rotate(vector, kappa * time2vec(layer.of_day, time_of_day(hours)))
    turned = turned + 0.3 * rotate(vector, kappa * time2vec(layer.of_week, weekday))
    return torch.cat([turned.real, turned.imag])


def location(model, poi):
    sine, layer = math.sin(math.radians(model.catalogue.lat[poi])), model.locations
    x = int((model.catalogue.lon[poi] + 180) / 360 * 2**25)
    y = int((0.5 - math.log((1 + sine) / (1 - sine)) / (4 * math.pi)) * 2**25)
    quadkey = "".join(str(int(a) + 2 * int(b)) for a, b in zip(f"{x:025b}", f"{y:025b}", strict=True))
    grams = layer.table.weight[[int(quadkey[start : start + 6], 4) for start in range(20)]]
    return layer.norm(layer.layers(grams[None] * math.sqrt(grams.shape[1]))[0].mean(0))


def stream_logits(stream, inputs, context, prefix):
    width, rows = len(inputs[0]), []
    for place, (vector, hours) in enumerate(zip(inputs, prefix.hours, strict=True)):
        position = [(math.sin, math.cos)[n % 2](place / 10_000 ** (n // 2 * 2 / width)) for n in range(width)]
        rows.append(fused(stream.by_own_time, vector, hours) * math.sqrt(width) + torch.tensor(position))
    state = fused(stream.by_next_time, encoded(stream.encoder, torch.stack(rows)), prefix.target_hours)
    return stream.head.pois.weight @ torch.cat([state, context]) + stream.head.bias.weight[:, 0]


def score(model, prefix):
    user, pois = model.users.weight[prefix.user], model.pois.weight[prefix.pois]
    places = [location(model, poi) for poi in prefix.pois]
    first = stream_logits(model.user_stream, [torch.cat([user, poi]) for poi in pois], pois[-1], prefix)
    both = list(map(torch.cat, zip(pois, places, strict=True)))
    return 0.7 * first + 0.3 * stream_logits(model.location_stream, both, places[-1], prefix)


def pretraining_loss(model, batch):
    """The first step's, which replaces destinations. It draws from torch's generator as the model does."""
    poi, hours = batch.sequences.poi.tolist(), batch.sequences.hours.tolist()
    within = [at for at in batch.host_targets if hours[at] - hours[at - 1] <= 24]
    true = [(poi[at - 1], time_of_day(hours[at - 1]), poi[at], time_of_day(hours[at])) for at in within]

    def fit(origin, left, destination, arrived):
        start = rotate(model.pois.weight[origin], time2vec(model.at_origin, left))
        end = rotate(model.pois.weight[destination], time2vec(model.at_destination, arrived))
        return 24 * model.config.dim / 128 - (start - end).abs().sum()

    order = torch.randperm(len(true)).tolist()
    drawn = torch.randint(model.catalogue.pois, (len(true), model.config.negatives)).tolist()
    total = weights = 0
    for (origin, left, destination, arrived), others in zip((true[at] for at in order), drawn, strict=True):
        false = [(origin, left, other, arrived) for other in others if (origin, left, other, arrived) not in true]
        negative = torch.tensor([fit(*each).item() for each in false])
        loss = -functional.logsigmoid(fit(origin, left, destination, arrived))
        loss = loss - negative.softmax(0) @ functional.logsigmoid(-negative)
        alike = [each for each in true if (each[1], each[3]) == (left, arrived)]
        weight = (sum(each[0] == origin for each in alike) + sum(each[2] == destination for each in alike) + 6) ** -0.5
        total, weights = total + weight * loss, weights + weight
    return total / weights
