"""Embeddings for the users of new check-ins: their own if the model knows them, and otherwise fitted."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from poicore.data.assignment import positions
from poicore.data.dataset import TEST, VALIDATION
from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.models import windows
from poicore.models.catalogue import UNKNOWN
from poicore.models.config import TrainingConfig
from poicore.models.contract import Model
from poicore.models.user_tables import user_tables, with_users
from poicore.training import seeding
from poicore.training.histories import Histories
from poicore.training.ranking import Counter, uncounted
from poicore.training.trainer import training_steps

# In standard deviations of the trained users' embeddings.
_LEARNING_RATE = 1.0
_TARGETS_A_BATCH = 1_024
_USERS_TRIED, _TARGETS_TRIED = 100, 25
_LEAST_SHARE, _SIGNIFICANT = 0.75, 0.001
_NOISY_LAYERS = (nn.modules.dropout._DropoutNd, nn.modules.batchnorm._BatchNorm)
Tables = dict[str, Tensor]


def before_targets(split: Split) -> np.ndarray:
    """The rows that come before their user's first validation or test target."""
    dataset, held_out = split.dataset, np.flatnonzero(np.isin(split.assignment.target, (VALIDATION, TEST)))
    first = np.full(len(dataset.users), len(dataset))
    np.minimum.at(first, dataset.user[held_out], held_out)
    return split.rows[split.rows < first[dataset.user[split.rows]]]


@dataclass(frozen=True)
class Newcomers:
    """Works out a model's user tables for a split's users."""

    model: Model
    was_trained: np.ndarray
    """For each of the model's users, whether they had a training visit."""
    split: Split
    rows: np.ndarray
    """The check-ins that may be learned from."""
    device: torch.device

    @property
    def _users(self) -> int:
        return len(self.split.dataset.users)

    def _trained(self, table: Tensor) -> Tensor:
        return table[torch.tensor(self.was_trained, device=table.device)]

    def _tables(self, known_as: np.ndarray) -> Tables:
        """With the trained users' mean for those who are UNKNOWN."""
        return {
            name: torch.cat([table, self._trained(table).mean(0, keepdim=True)])[torch.tensor(known_as, device="cpu")]
            for name, table in user_tables(self.model).items()
        }

    def _lessons(self, users: np.ndarray) -> tuple[Histories, np.ndarray]:
        """These users' check-ins, and the rows among them that can be targets."""
        rows = self.rows[users[self.split.dataset.user[self.rows]]]
        histories = Histories(self.model.catalogue, self.split, self.device, rows)
        rows = histories.rows[histories.lengths(histories.rows) > 0]
        return histories, rows[~self.split.revisit[rows]] if self.split.protocol.new_places else rows

    def work(self, known_as: np.ndarray) -> int:
        """How many targets `fitted` passes over."""
        learns = isinstance(self.model.config, TrainingConfig)
        is_fitted = (
            self.model.new_user_policy == "fit" and learns and (known_as == UNKNOWN).any() and user_tables(self.model)
        )
        return self.model.new_user_steps * len(self._lessons(known_as == UNKNOWN)[1]) if is_fitted else 0

    def are_the_same(self, known_as: np.ndarray) -> bool:
        """Whether, as a group, users' check-ins rank better with their ids' embeddings than with each other's."""
        from scipy.stats import binomtest

        if (known_as == UNKNOWN).all() or not user_tables(self.model):
            return False
        user = self.split.dataset.user
        histories, rows = self._lessons(known_as != UNKNOWN)
        tried = np.random.default_rng(0).permutation(np.unique(user[rows]))[:_USERS_TRIED]
        rows = rows[np.isin(user[rows], tried)]
        rows = rows[positions(user[rows])[0] < _TARGETS_TRIED]
        if 0.5 ** len(tried) > _SIGNIFICANT:
            return False
        swapped = known_as.copy()
        swapped[tried] = known_as[np.roll(tried, 1)]
        models = (with_users(self.model, self._tables(each), self._users) for each in (known_as, swapped))
        own, others = (np.log(histories.rank(model.to(self.device), rows, k=1).ranks) for model in models)
        leads = np.bincount(user[rows], others - own)
        wins, trials = int((leads > 0).sum()), int((leads != 0).sum())
        return wins > _LEAST_SHARE * trials and binomtest(wins, trials, alternative="greater").pvalue < _SIGNIFICANT

    def fitted(self, known_as: np.ndarray, on_batch: Counter = uncounted) -> Tables:
        """`known_as` has each user's row in the model's tables, or UNKNOWN. The tables are on the CPU.

        For the very users that it was trained on, no table needs replacing.
        """
        if np.array_equal(known_as, np.arange(self.model.catalogue.users)):
            return {}
        tables, is_new = self._tables(known_as), known_as == UNKNOWN
        if self.model.new_user_policy == "refuse" and is_new.any():
            raise PoicoreError(
                f"{self.model.title or 'This model'} predicts only for the users that it was trained on, and these "
                "check-ins have others. Train it on them instead."
            )
        if not self.work(known_as):
            return tables
        histories, rows = self._lessons(is_new)
        model = with_users(self.model, {name: table.clone() for name, table in tables.items()}, self._users)
        with torch.enable_grad(), seeding.seeded(self.device, 0) as rng:
            self._descend(model.to(self.device), histories, histories.places(rows), rng, on_batch)
        return {name: model.get_parameter(name).detach().cpu() for name in tables}

    def _descend(
        self, model: Model, histories: Histories, targets: np.ndarray, rng: np.random.Generator, on_batch: Counter
    ) -> None:
        """Each step sums a user's loss over all their check-ins, so that others in the batch make no difference.

        An embedding is its start + spread * z, and z minimises that sum + prior * |z|² / 2.
        """
        for layer in model.train().modules():
            layer.training &= not isinstance(layer, _NOISY_LAYERS)
        moving = []
        for name, trained in user_tables(self.model).items():
            table, spread = model.get_parameter(name).requires_grad_(), self._trained(trained).std(0, correction=0)
            moving.append((table, table.detach().clone(), spread.to(self.device), torch.zeros_like(table)))
        optimiser = torch.optim.Adam([z for *_, z in moving], betas=(0.6, 0.9), foreach=False)
        for step in range(model.new_user_steps):
            groups = training_steps(model, histories.sequences, targets, _TARGETS_A_BATCH, rng)
            for batch in windows.batches(histories.sequences, groups, model.config.sampled_pois, rng):
                (model.loss(batch, 0) * len(batch.real)).backward()
                on_batch(len(batch.real))
            for table, _, spread, z in moving:
                z.grad = model.new_user_prior * z + (0 if table.grad is None else table.grad * spread)
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(1.0, 2 * (1 - step / model.new_user_steps))
            optimiser.step()
            for table, start, spread, z in moving:
                table.data, table.grad = start + spread * z, None
