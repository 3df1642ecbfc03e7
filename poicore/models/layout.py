"""The layout of a model's tensors: which of them have a row for each user, POI, category or cell.

A model does not declare its layout. Its class is built on several synthetic catalogues, and the results are compared.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from poicore.data.dataset import EXTRA, HOUR, HOURS_IN_WEEK
from poicore.models import windows
from poicore.models.batch import Sequences
from poicore.models.catalogue import Catalogue
from poicore.models.config import Config
from poicore.models.contract import Model
from poicore.models.vocabulary import Vocabulary

Kind = Literal["user", "poi", "category", "cell"]
_COUNTS: dict[Kind, int] = {"user": 40, "poi": 300, "category": 12}
_VISITS = 3_000
# The number of the user, the POI and the category whose rows are looked for in a table with padding.
_PROBED = 5


@dataclass(frozen=True)
class RowTable:
    """A tensor with a row for each user, POI, category or cell."""

    kind: Kind
    axis: int = 0
    before: int = 0
    after: int = 0
    """`before` and `after` count other rows, such as padding, around those of its kind."""
    starts_from_data: bool = False
    """Whether the model computes its rows' first values from the catalogue."""

    def parts(self, tensor: Tensor) -> tuple[Tensor, ...]:
        """Split a tensor into views, with rows as the first axis: those before, its own, and those after."""
        rows = tensor.movedim(self.axis, 0)
        return rows.tensor_split([self.before, len(rows) - self.after])


@dataclass(frozen=True)
class Layout:
    """The roles of a model's tensors, by their names in its state. All others are shared by all users and POIs."""

    tables: dict[str, RowTable]
    derived: frozenset[str]
    """Buffers and frozen parameters that are computed from the catalogue, such as graphs."""
    unkeyed: frozenset[str]
    """Parameters whose shape or first values follow the catalogue, but whose rows stand for nothing known."""
    constants: dict[str, Tensor]
    """The shared buffers and frozen parameters that start the same with every seed and synthetic catalogue."""
    per_user: frozenset[str]
    """All the tensors that grow with the number of users."""


Examples = tuple[tuple[str, tuple[str, ...]], ...]
"""Some values of each extra column of a POI table. A model may parse them, so they cannot be invented."""


def examples_in(catalogue: Catalogue) -> Examples:
    columns = catalogue.poi_features.head(_COUNTS["poi"]).items()
    return tuple((str(name), tuple(values) or ("0",)) for name, values in columns)


def made_up_vocabulary(
    examples: Examples = (), more: Kind | None = None, other: Literal["data", "city"] | None = None
) -> Vocabulary:
    """Return a synthetic vocabulary, with one `more` of a kind, or with `other` values in the same or another city."""
    users, pois, categories = _COUNTS.values()
    is_other = other is not None
    spread = 20 if other == "city" else 0.1
    rng = np.random.default_rng(int(is_other))
    lat, lon = np.random.default_rng(int(other == "city")).uniform(-spread, spread, (2, pois)) + 10 + 2e-6 * is_other
    names = [f"category {(number + is_other) % categories:02}" for number in range(pois)]
    ids = [f"{'q' if is_other else 'p'}{number:03}" for number in range(pois)]
    # Another city has fewer distinct texts, which shows the tables that have a row for each word.
    texts = (np.arange(pois) + is_other) % (7 if other == "city" else pois)
    titles = [f"place {number:03}" for number in texts]
    table = pd.DataFrame({"poi": ids, "lat": lat, "lon": lon, "category": names, "name": titles})
    table = table.assign(**{EXTRA + name: [own[number % len(own)] for number in texts] for name, own in examples})
    if more == "poi":
        table.loc[pois] = table.iloc[0].to_dict() | {"poi": "z"}
    if more == "category":
        table.loc[0, "category"] = "z"
    user = np.sort(rng.integers(users, size=_VISITS))
    hours = np.cumsum(rng.uniform(0, 9, _VISITS))
    visits = pd.DataFrame({"user": user, "poi": rng.integers(pois, size=_VISITS), "hours": hours, "trajectory": user})
    return Vocabulary(
        pd.DataFrame({"user": [f"u{number:02}" for number in range(users + (more == "user"))], "visits": 1}),
        table.assign(visits=np.bincount(visits["poi"], minlength=len(table))),
        hours[-1],
        True,
        visits.assign(hour_of_week=hours.astype(int) % HOURS_IN_WEEK),
    )


def _build(model: type[Model], settings: Config, vocabulary: Vocabulary, seed: int = 0) -> Model:
    torch.default_generator.manual_seed(seed)
    return model(settings, vocabulary.catalogue)


def _rows_before(model: Model, name: str, axis: int, extra: int) -> int | None:
    """Find how many of a table's `extra` rows come first, from the one row that a score's gradient reaches."""
    numbers = np.full(3, _PROBED)
    time = np.arange(3) * HOUR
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
def _discover_layout(model: type[Model], settings_json: str, examples: Examples) -> Layout:
    settings = model.config_class.model_validate_json(settings_json)

    def state(seed: int = 0, **changes: Any) -> dict[str, Tensor]:
        return _build(model, settings, made_up_vocabulary(examples, **changes), seed).state_dict()

    base = _build(model, settings, made_up_vocabulary(examples))
    own = base.state_dict()
    parameters = dict(base.named_parameters(remove_duplicate=False))
    reseeded = state(seed=1)
    elsewhere = state(other="city")
    other_data = state(other="data")
    again = state()
    shapes = {kind: {name: value.shape for name, value in state(more=kind).items()} for kind in _COUNTS}
    tables, constants = {}, {}
    derived, unkeyed = set(), set()
    any_is_resized = any(elsewhere[name].shape != value.shape for name, value in own.items())
    for name, value in own.items():
        growth = {kind: np.subtract(shapes[kind][name], value.shape) for kind in _COUNTS}
        grows_with = [kind for kind in _COUNTS if growth[kind].any()]
        is_resized = elsewhere[name].shape != value.shape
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
                tables[name] = RowTable(kind, axis, before or 0, extra - (before or 0), is_from_data)
        elif grows_with or is_resized or is_from_data:
            unkeyed.add(name)
        elif not (is_learned or is_random):
            constants[name] = value
    per_user = (name for name, value in own.items() if shapes["user"][name] != value.shape)
    return Layout(tables, frozenset(derived), frozenset(unkeyed), constants, frozenset(per_user))


def layout_of(model: Model) -> Layout:
    with torch.device("cpu"), torch.random.fork_rng([]), torch.enable_grad():
        settings, examples = model.config.model_dump_json(), examples_in(model.catalogue)
        layout = _discover_layout(type(model), settings, examples)  # type: ignore[arg-type]
    cells = dict.fromkeys(model.cells(), RowTable("cell"))
    return replace(layout, tables=layout.tables | cells, unkeyed=layout.unkeyed - cells.keys())


def groups_of(model: Model) -> dict[str, np.ndarray]:
    """Map each table of categories or cells to the name of each POI's row. Rows are in the order of their names."""
    by_category = [name for name, table in layout_of(model).tables.items() if table.kind == "category"]
    return dict.fromkeys(by_category, model.catalogue.category_names) | model.cells()
