"""A portable model: trained weights whose embedding rows are identified by id, so that they can move to other data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from poicore.data.overlap import match_pois
from poicore.data.privacy import MIN_VISITORS
from poicore.errors import PoicoreError, Unsound
from poicore.models.catalogue import UNKNOWN
from poicore.models.config import Config
from poicore.models.contract import Model
from poicore.models.layout import Layout, RowTable, groups_of, layout_of
from poicore.models.vocabulary import Vocabulary
from poicore.training import randomness

_MOMENTS = "{} mean and deviation"


@dataclass(frozen=True)
class Transferred:
    model: Model
    new_rows: dict[str, Tensor]
    """For each tensor that has new rows, a mask of them that broadcasts to its shape."""
    remade: list[str]
    """The tensors whose rows could not be matched, so that all are new."""


@dataclass(frozen=True, eq=False)
class Portable:
    tensors: dict[str, Tensor]
    """The model's state, and each table's mean and standard deviation, from which new rows are made."""
    vocabulary: Vocabulary
    row_names: Mapping[str, list[str]]
    """The names of the rows in each table of categories or cells."""

    @classmethod
    def of(cls, model: Model, vocabulary: Vocabulary) -> "Portable":
        tensors, layout = model.state_dict(), layout_of(model)
        names = {name: np.unique(own).tolist() for name, own in groups_of(model).items()}
        if layout.constants and model.catalogue.has_visits:
            # A constant that differs in a new model depends on the check-ins, so it is computed again for new data.
            fresh = randomness.new_model(type(model), model.config, model.catalogue, 0).state_dict()
            for name in (name for name, value in layout.constants.items() if not torch.equal(value, fresh[name])):
                del tensors[name]
        visits = {"user": vocabulary.users["visits"], "poi": vocabulary.pois["visits"]}
        for name, table in layout.tables.items():
            rows = table.parts(tensors[name])[1]
            _require_rows(name, table, rows, len(visits[table.kind] if table.kind in visits else names[name]))
            rows = rows[torch.from_numpy(visits[table.kind].to_numpy() > 0)] if table.kind in visits else rows
            # The mean of very few rows would reveal them.
            if len(rows) >= MIN_VISITORS and rows.is_floating_point() and not table.starts_from_data:
                tensors[_MOMENTS.format(name)] = torch.stack([rows.mean(0), rows.std(0, correction=0)])
        return cls(tensors, vocabulary, names)

    def moments(self, name: str) -> Tensor | None:
        return self.tensors.get(_MOMENTS.format(name))

    def restricted(self, model: Model, kept_pois: np.ndarray) -> "Portable":
        """Drop all users and graphs, and keep only these POIs and their categories and cells. `model` is the source."""
        layout, groups, vocabulary = layout_of(model), groups_of(model), self.vocabulary
        tensors = {name: value for name, value in self.tensors.items() if name not in layout.derived | layout.unkeyed}
        names = {name: np.unique(own[kept_pois]).tolist() for name, own in groups.items()}
        for name, table in layout.tables.items():
            before, rows, after = table.parts(tensors[name])
            kept = np.isin(self.row_names[name], names[name]) if name in groups else kept_pois
            rows = rows[:0] if table.kind == "user" else rows[torch.tensor(kept)]
            tensors[name] = torch.cat([before, rows, after]).movedim(0, table.axis)
        pois = vocabulary.pois[kept_pois].reset_index(drop=True)
        rest = replace(
            vocabulary, users=vocabulary.users[:0], pois=pois, visits=None, extent_km=model.catalogue.extent_km
        )
        return Portable(tensors, rest, names)

    def transferred(
        self,
        kind: type[Model],
        settings: Config,
        vocabulary: Vocabulary,
        users: np.ndarray,
        pois: np.ndarray,
        seed: int,
    ) -> Transferred:
        """Build the model on another vocabulary. `users` and `pois` give each one's row in this model, or UNKNOWN.

        Graphs are built from that vocabulary's check-ins. If it has none, they are kept, and the POIs must be the same.
        """
        model = randomness.new_model(kind, settings, vocabulary.on_scale_of(self.vocabulary).catalogue, seed)
        layout, groups = layout_of(model), groups_of(model)
        new_rows, remade = {}, []
        with torch.device("cpu"), randomness.seeded(torch.device("cpu"), seed):
            for name, value in model.state_dict().items():
                if table := layout.tables.get(name):
                    rows = {"user": users, "poi": pois}.get(table.kind)
                    rows = pd.Index(self.row_names[name]).get_indexer(np.unique(groups[name])) if rows is None else rows
                    if (is_new := self._fill(name, table, value, rows, kind.new_poi_rows == "random")).any():
                        new_rows[name] = is_new
                elif self._is_kept(name, layout, vocabulary, users, pois):
                    _copy(self.tensors[name], value)
                elif name in layout.unkeyed:
                    new_rows[name] = torch.tensor(True)
                    remade.append(name)
        return Transferred(model, new_rows, remade)

    def _is_kept(self, name: str, layout: Layout, vocabulary: Vocabulary, users: np.ndarray, pois: np.ndarray) -> bool:
        """Return whether a tensor that is not a table is still valid on the new vocabulary."""
        if name not in layout.unkeyed | layout.derived:
            return name in self.tensors or name not in layout.constants
        has_same_users = np.array_equal(users, np.arange(len(self.vocabulary.users)))
        fits = np.array_equal(pois, np.arange(len(self.vocabulary.pois))) and name in self.tensors
        fits &= has_same_users or name not in layout.per_user
        return fits and (name in layout.unkeyed or vocabulary.visits is None)

    def _fill(self, name: str, table: RowTable, value: Tensor, rows: np.ndarray, draws: bool) -> Tensor:
        """Write a table's known rows into `value`, initialise the new rows, and return their mask."""
        (old_before, old, old_after), (before, own, after) = table.parts(self.tensors[name]), table.parts(value)
        counts = {"user": len(self.vocabulary.users), "poi": len(self.vocabulary.pois)}
        if len(old) != (counts[table.kind] if table.kind in counts else len(self.row_names[name])):
            raise Unsound("a table does not fit the model's vocabulary")
        _require_rows(name, table, own, len(rows))
        _copy(old_before, before)
        _copy(old_after, after)
        if (moments := self.moments(name)) is not None:
            # A random vector distinguishes a new POI from the others. In a bias or a user's row it would only be noise.
            is_drawn = draws and table.kind != "user" and own[0].numel() > 1
            _copy(moments[0] + moments[1] * torch.randn(own.shape) * is_drawn, own)
        is_known, is_new = torch.from_numpy(rows != UNKNOWN), torch.zeros(value.shape[table.axis], dtype=torch.bool)
        own[is_known] = old[torch.from_numpy(rows)[is_known]]
        is_new[table.before : table.before + len(own)] = ~is_known
        return is_new.view([-1 if axis == table.axis else 1 for axis in range(value.dim())])

    def matching_pois(self, pois: pd.DataFrame, trained_only: bool = False) -> np.ndarray:
        """Return each POI's row in this model, or UNKNOWN."""
        rows = match_pois(self.vocabulary.pois, pois)
        return _trained_rows(self.vocabulary.pois, rows) if trained_only else rows

    def matching_users(self, ids: pd.Index) -> np.ndarray:
        """Return each user's row in this model, or UNKNOWN for a user with no training check-in."""
        return _trained_rows(self.vocabulary.users, self.vocabulary.user_ids.get_indexer(ids))


def _trained_rows(table: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
    """Replace the rows that had no training check-in with UNKNOWN."""
    return np.where(np.append(table["visits"], 0)[rows] > 0, rows, UNKNOWN)


def require_known_users(kind: type[Model], users: np.ndarray) -> None:
    if kind.new_user_policy == "refuse" and (users == UNKNOWN).any():
        raise PoicoreError(
            f"{kind.title or 'This model'} predicts only for the users that it was trained on, and these check-ins "
            "have other users. Train a new model on these check-ins instead."
        )


def _require_rows(name: str, table: RowTable, rows: Tensor, count: int) -> None:
    if len(rows) != count:
        raise PoicoreError(
            f"The model's {name} has {len(rows):,} rows, but needs one for each {table.kind}, which makes {count:,}. "
            "Correct its size in the model's class. A table that cells() names must have no padding row."
        )


def _copy(source: Tensor, target: Tensor) -> None:
    if source.shape != target.shape:
        raise Unsound("the weights do not fit the model's hyperparameters")
    target.copy_(source)
