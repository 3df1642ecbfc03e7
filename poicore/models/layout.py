"""Which of a model's tensors are tables, with a row for each user, POI, category or cell.

A model need not say. Its class is built on a few made-up catalogues, and what changes from one to the next tells.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from poicore.data.dataset import HOUR, HOURS_IN_WEEK
from poicore.models import windows
from poicore.models.batch import Sequences
from poicore.models.config import Config
from poicore.models.contract import Model
from poicore.models.vocabulary import Vocabulary

Kind = Literal["user", "poi", "category", "cell"]
_COUNTS: dict[Kind, int] = {"user": 40, "poi": 300, "category": 12}
_VISITS = 3_000
# The number of the user, the POI and the category whose rows are looked for in a table with padding.
_PROBED = 5


@dataclass(frozen=True)
class Table:
    kind: Kind
    axis: int = 0
    before: int = 0
    after: int = 0
    """It has this many other rows, such as padding, before and after those of its kind."""

    def parts(self, tensor: Tensor) -> tuple[Tensor, ...]:
        """Views, with the rows first: those before, its own, and those after."""
        rows = tensor.movedim(self.axis, 0)
        return rows.tensor_split([self.before, len(rows) - self.after])


@dataclass(frozen=True)
class Layout:
    """By the names in a model's state. Every other tensor is shared by all users and POIs."""

    tables: dict[str, Table]
    derived: frozenset[str]
    """Buffers that are computed from the catalogue, such as graphs."""
    unkeyed: frozenset[str]
    """Parameters whose shape follows the catalogue, but whose rows stand for nothing known."""
    per_user: frozenset[str]
    """All that grow with the number of users."""


def made_up_vocabulary(more: Kind | None = None, other_city: bool = False) -> Vocabulary:
    """With one `more` of a kind, and all else the same."""
    rng, (users, pois, categories) = np.random.default_rng(int(other_city)), _COUNTS.values()
    lat, lon = rng.uniform(-1, 1, (2, pois)) * (20 if other_city else 0.1) + 10
    names = [f"category {(number + other_city) % categories:02}" for number in range(pois)]
    ids = [f"{'q' if other_city else 'p'}{number:03}" for number in range(pois)]
    table = pd.DataFrame({"poi": ids, "lat": lat, "lon": lon, "category": names, "name": ""})
    if more == "poi":
        table.loc[pois] = table.iloc[0].to_dict() | {"poi": "z"}
    if more == "category":
        table.loc[0, "category"] = "z"
    user, hours = np.sort(rng.integers(users, size=_VISITS)), np.cumsum(rng.uniform(0, 9, _VISITS))
    visits = pd.DataFrame({"user": user, "poi": rng.integers(pois, size=_VISITS), "hours": hours, "trajectory": user})
    return Vocabulary(
        pd.DataFrame({"user": [f"u{number:02}" for number in range(users + (more == "user"))], "visits": 1}),
        table.assign(visits=np.bincount(visits["poi"], minlength=len(table))),
        hours[-1],
        True,
        visits.assign(hour_of_week=hours.astype(int) % HOURS_IN_WEEK),
    )


def _built(model: type[Model], settings: Config, vocabulary: Vocabulary, seed: int = 0) -> Model:
    torch.default_generator.manual_seed(seed)
    return model(settings, vocabulary.catalogue)


def _rows_before(model: Model, name: str, axis: int, extra: int) -> int | None:
    """For a table with extra rows: how far from its number lies the one row that a score reads."""
    numbers, time = np.full(3, _PROBED), np.arange(3) * HOUR
    sequences = Sequences(numbers, numbers, time, time.astype("datetime64[us]"), _COUNTS["poi"], torch.device("cpu"))
    batch = next(windows.batches(sequences, [windows.Windows.with_one_target(np.array([0]), np.array([2]))]))
    model.eval().zero_grad()
    model.prepare()
    if (score := model.score(batch)[0, _PROBED]).requires_grad:
        score.backward()
    if (gradient := model.get_parameter(name).grad) is None:
        return None
    near = gradient.to_dense().movedim(axis, 0)[_PROBED : _PROBED + extra + 1]
    read = near.reshape(len(near), -1).any(1).nonzero()
    return int(read) if len(read) == 1 else None


@lru_cache(maxsize=32)
def _discovered(model: type[Model], settings_json: str) -> Layout:
    settings = model.config_class.model_validate_json(settings_json)
    base = _built(model, settings, made_up_vocabulary())
    own, parameters = base.state_dict(), dict(base.named_parameters(remove_duplicate=False))
    reseeded = _built(model, settings, made_up_vocabulary(), seed=1).state_dict()
    elsewhere = _built(model, settings, made_up_vocabulary(other_city=True)).state_dict()
    shapes: dict[Kind, dict[str, torch.Size]] = {
        kind: {
            name: value.shape for name, value in _built(model, settings, made_up_vocabulary(kind)).state_dict().items()
        }
        for kind in _COUNTS
    }
    tables, derived, unkeyed = {}, set(), set()
    for name, value in own.items():
        growth = {kind: np.subtract(shapes[kind][name], value.shape) for kind in _COUNTS}
        grows_with, is_resized = [kind for kind in _COUNTS if growth[kind].any()], elsewhere[name].shape != value.shape
        if name not in parameters and torch.equal(value, reseeded[name]):
            if grows_with or not torch.equal(value, elsewhere[name]):
                derived.add(name)
        elif len(grows_with) == 1 and np.abs(growth[kind := grows_with[0]]).sum() == 1 and not is_resized:
            extra = value.shape[axis := int(growth[kind].argmax())] - _COUNTS[kind]
            before = _rows_before(base, name, axis, extra) if 0 < extra <= _PROBED and name in parameters else None
            if extra and before is None:
                unkeyed.add(name)
            else:
                tables[name] = Table(kind, axis, before or 0, extra - (before or 0))
        elif grows_with or is_resized:
            unkeyed.add(name)
    per_user = (name for name, value in own.items() if shapes["user"][name] != value.shape)
    return Layout(tables, frozenset(derived), frozenset(unkeyed), frozenset(per_user))


def layout_of(model: Model) -> Layout:
    with torch.device("cpu"), torch.random.fork_rng([]), torch.enable_grad():
        layout = _discovered(type(model), model.config.model_dump_json())  # type: ignore[arg-type]
    cells = dict.fromkeys(model.cells(), Table("cell"))
    return replace(layout, tables=layout.tables | cells, unkeyed=layout.unkeyed - cells.keys())


def groups_of(model: Model) -> dict[str, np.ndarray]:
    """For each table of categories or cells, the name of each POI's row. Rows are in the order of their names."""
    by_category = [name for name, table in layout_of(model).tables.items() if table.kind == "category"]
    return dict.fromkeys(by_category, model.catalogue.category_names) | model.cells()
