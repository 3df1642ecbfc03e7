"""Seeded randomness, and a model's initial weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from poicore.models.catalogue import Catalogue
from poicore.models.config import Config
from poicore.models.contract import Model


@contextmanager
def seeded(device: torch.device, *seeds: int) -> Iterator[np.random.Generator]:
    """Seed torch and yield a seeded NumPy generator. The caller's random state is restored afterwards."""
    rng = np.random.default_rng(seeds)
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        # Not torch.manual_seed, which would also reseed every other GPU.
        seed = int(rng.integers(2**62))
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed)
        yield rng


def new_model(kind: type[Model], settings: Config, catalogue: Catalogue, seed: int) -> Model:
    """Create a model on the CPU, so that a seed gives the same initial weights on every device."""
    with torch.device("cpu"), seeded(torch.device("cpu"), seed):
        return kind(settings, catalogue)
