"""The padding that CUDA graphs need. The graphs themselves are tested in test_cuda.py."""

import numpy as np
import pytest
import torch

from poicore.data.dataset import TRAIN
from poicore.models import windows
from poicore.models.registry import LEARNED_BASELINES, model_class
from poicore.training.replay import is_replayed, padded, padded_batch
from poicore.training.trainer import training_steps
from tests.making import (
    LEARNED,
    VARIANTS,
    places_of,
    random_table,
    scattered,
    sequences_of,
    shaken,
    split_of,
    table_of,
    untrained,
    without_randomness,
)

FORMS = [
    *((name, {}) for name in (*LEARNED, *VARIANTS, *LEARNED_BASELINES)),
    *((name, {"causal": False}) for name in ("stan", "automtn")),
    ("stan", {"matching": "sum", "sampler": True}),
    ("stan", {"sampler": True, "sampled_pois": 0}),
    ("revisit", {"context": True, "target_time": True}),
    ("fpmc", {"objective": "bpr"}),
    ("sasrec", {"objective": "binary"}),
]


def as_batch(sequences, plan, window):
    arrays = padded(plan, window, sequences.pois)
    return padded_batch(sequences, {name: torch.from_numpy(array) for name, array in arrays.items()})


@pytest.mark.parametrize("new_places", [False, True])
@pytest.mark.parametrize(("name", "settings"), FORMS, ids=str)
def test_padding_changes_neither_the_loss_nor_the_gradients(name, settings, new_places):
    split = split_of(random_table(users=5, length=17, pois=200), new_places=new_places)
    model = without_randomness(shaken(split, name, **{"window": 20, "sampled_pois": 8, "dim": 8} | settings))
    sequences, rng = sequences_of(split), np.random.default_rng(0)
    step = training_steps(model, sequences, places_of(split, TRAIN), 6 if "causal" in settings else 40, rng)[0]
    sampled = model.config.sampled_pois
    plain = next(windows.batches(sequences, [step], sampled, np.random.default_rng(1)))
    fixed = as_batch(sequences, windows.plan_of(sequences, step, sampled, np.random.default_rng(1)), 20)
    assert len(fixed.real) > len(plain.real) and len(fixed.index) > len(plain.index)
    found = []
    for batch, epoch in ((plain, 1), (fixed, torch.tensor(1))):
        # On a CPU, a longer draw begins with the shorter one.
        torch.manual_seed(0)
        loss = model.loss(batch, epoch)
        gradients = torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)
        found.append((loss.item(), torch.cat([each.flatten() for each in gradients])))
    (loss, gradient), (padded_loss, padded_gradient) = found
    assert padded_loss == pytest.approx(loss, rel=1e-5)
    assert (padded_gradient - gradient).norm() < 1e-4 * gradient.norm()


def test_an_epoch_of_uneven_histories_has_few_shapes():
    rng = np.random.default_rng(0)
    histories = [rng.integers(40, size=size) + rng.integers(2_000) for size in rng.integers(5, 300, size=300)]
    split = split_of(table_of(histories, scattered(2_040)))
    sequences = sequences_of(split)
    steps = training_steps(untrained(split, "fpmc", dim=2), sequences, places_of(split, TRAIN), 512, rng)
    arrays = [padded(windows.plan_of(sequences, step, 1_024, rng), 100, sequences.pois) for step in steps]
    assert len(steps) > 60
    assert len({tuple(array.shape for array in each.values()) for each in arrays}) <= 10
    assert all(len(set(each["candidates"])) == len(each["candidates"]) for each in arrays)


def test_a_subclass_is_replayed_only_if_it_says_so_itself():
    class Mine(model_class("stan")):
        pass

    stan = untrained(split_of(random_table()), "stan")
    assert is_replayed(stan, torch.device("cuda")) and not is_replayed(stan, torch.device("cpu"))
    assert not is_replayed(Mine(stan.config, stan.catalogue), torch.device("cuda"))
