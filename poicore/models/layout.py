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
    starts_from_data: bool = False
    """Whether the model computes its rows' first values from the catalogue."""

    def parts(self, tensor: Tensor) -> tuple[Tensor, ...]:
        """Views, with the rows first: those before, its own, and those after."""
        rows = tensor.movedim(self.axis, 0)
        return rows.tensor_split([self.before, len(rows) - self.after])


@dataclass(frozen=True)
class Layout:
    """By the names in a model's state. Every other tensor is shared by all users and POIs."""

    tables: dict[str, Table]
    derived: frozenset[str]
    """Buffers and frozen parameters that are computed from the catalogue, such as graphs."""
    unkeyed: frozenset[str]
    """Parameters whose shape or first values follow the catalogue, but whose rows stand for nothing known."""
    constants: dict[str, Tensor]
    """The shared buffers and frozen parameters that start the same with every seed and made-up catalogue."""
    per_user: frozenset[str]
    """All that grow with the number of users."""


def made_up_vocabulary(more: Kind | None = None, other: Literal["data", "city"] | None = None) -> Vocabulary:
    """With one `more` of a kind, and all else the same. Other data has other values, but as many cells."""
    (users, pois, categories), is_other = _COUNTS.values(), other is not None
    spread, rng = 20 if other == "city" else 0.1, np.random.default_rng(int(is_other))
    lat, lon = np.random.default_rng(int(other == "city")).uniform(-spread, spread, (2, pois)) + 10 + 2e-6 * is_other
    names = [f"category {(number + is_other) % categories:02}" for number in range(pois)]
    ids = [f"{'q' if is_other else 'p'}{number:03}" for number in range(pois)]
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
    elsewhere = _built(model, settings, made_up_vocabulary(other="city")).state_dict()
    other_data = _built(model, settings, made_up_vocabulary(other="data")).state_dict()
    again = _built(model, settings, made_up_vocabulary()).state_dict()
    shapes: dict[Kind, dict[str, torch.Size]] = {
        kind: {
            name: value.shape for name, value in _built(model, settings, made_up_vocabulary(kind)).state_dict().items()
        }
        for kind in _COUNTS
    }
    tables, derived, unkeyed, constants = {}, set(), set(), {}
    any_is_resized = any(elsewhere[name].shape != value.shape for name, value in own.items())
    for name, value in own.items():
        growth = {kind: np.subtract(shapes[kind][name], value.shape) for kind in _COUNTS}
        grows_with, is_resized = [kind for kind in _COUNTS if growth[kind].any()], elsewhere[name].shape != value.shape
        is_learned = name in parameters and parameters[name].requires_grad
        is_random = not torch.equal(value, reseeded[name])
        # In another city, tables of other sizes shift the random numbers of whatever is built after them.
        may_shift = is_random and (is_learned or any_is_resized)
        is_from_data = not torch.equal(value, (other_data if may_shift else elsewhere)[name])
        # Weights that are drawn from outside torch differ every time, which tells nothing.
        is_from_data &= torch.equal(value, again[name]) or not is_learned
        if not is_learned and (is_from_data or (grows_with and not is_random)):
            derived.add(name)
        elif len(grows_with) == 1 and np.abs(growth[kind := grows_with[0]]).sum() == 1 and not is_resized:
            extra = value.shape[axis := int(growth[kind].argmax())] - _COUNTS[kind]
            before = _rows_before(base, name, axis, extra) if 0 < extra <= _PROBED and is_learned else None
            if extra and before is None:
                unkeyed.add(name)
            else:
                tables[name] = Table(kind, axis, before or 0, extra - (before or 0), is_from_data)
        elif grows_with or is_resized or is_from_data:
            unkeyed.add(name)
        elif not (is_learned or is_random):
            constants[name] = value
    per_user = (name for name, value in own.items() if shapes["user"][name] != value.shape)
    return Layout(tables, frozenset(derived), frozenset(unkeyed), constants, frozenset(per_user))


def layout_of(model: Model) -> Layout:
    with torch.device("cpu"), torch.random.fork_rng([]), torch.enable_grad():
        layout = _discovered(type(model), model.config.model_dump_json())  # type: ignore[arg-type]
    cells = dict.fromkeys(model.cells(), Table("cell"))
    return replace(layout, tables=layout.tables | cells, unkeyed=layout.unkeyed - cells.keys())


def groups_of(model: Model) -> dict[str, np.ndarray]:
    """For each table of categories or cells, the name of each POI's row. Rows are in the order of their names."""
    by_category = [name for name, table in layout_of(model).tables.items() if table.kind == "category"]
    return dict.fromkeys(by_category, model.catalogue.category_names) | model.cells()
