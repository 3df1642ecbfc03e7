"""The fit of a visitor's embeddings to their few check-ins, with no validation set for early stopping."""

import numpy as np
import torch
from torch import Tensor, nn

from poicore.data.split import Split
from poicore.models import windows
from poicore.models.contract import Model
from poicore.training import randomness
from poicore.training.histories import Histories
from poicore.training.trainer import training_steps

# In standard deviations of the trained users' rows.
_LEARNING_RATE = 1.0
_TARGETS_PER_BATCH = 1_024
_NOISY_LAYERS = (nn.modules.dropout._DropoutNd, nn.modules.batchnorm._BatchNorm)


def fit_visitor(model: Model, deviations: dict[str, Tensor], split: Split, rows: np.ndarray) -> None:
    """Fit the user embeddings that `deviations` names to these `rows` of a split, with everything else frozen.

    A row is its start + deviation * z, and z minimises the check-ins' summed loss + prior * |z|² / 2.
    """
    cpu = torch.device("cpu")
    histories = Histories(model.catalogue, split, cpu, rows)
    rows = rows[(histories.lengths(rows) > 0) & ~(split.revisit[rows] & split.protocol.new_places)]
    if not (len(rows) and deviations):
        return
    for layer in model.train().requires_grad_(False).modules():
        layer.training &= not isinstance(layer, _NOISY_LAYERS)
    tables = [(model.get_parameter(name).requires_grad_(), deviation) for name, deviation in deviations.items()]
    moving = [(table, table.detach().clone(), deviation, torch.zeros_like(table)) for table, deviation in tables]
    optimiser = torch.optim.Adam([z for *_, z in moving], betas=(0.6, 0.9), foreach=False)
    with torch.enable_grad(), randomness.seeded(cpu, 0) as rng:
        for step in range(model.new_user_steps):
            groups = training_steps(model, histories.sequences, histories.positions(rows), _TARGETS_PER_BATCH, rng)
            for batch in windows.batches(histories.sequences, groups, model.config.sampled_pois, rng):
                (model.loss(batch, 0) * len(batch.real)).backward()
            for table, _, deviation, z in moving:
                z.grad = model.new_user_prior * z + (0 if table.grad is None else table.grad * deviation)
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(1.0, 2 * (1 - step / model.new_user_steps))
            optimiser.step()
            for table, start, deviation, z in moving:
                table.data, table.grad = start + deviation * z, None
