"""Another program's weights on past visits, which give its predictions an inside page and a panel."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from poicore import storage, text
from poicore.data.dataset import NO_PART, TEST
from poicore.data.reading import values
from poicore.data.reading.fields import plain
from poicore.data.reading.sources import Source, members
from poicore.data.split import Split
from poicore.errors import PoicoreError, Unsound
from poicore.store.records import reading_run
from poicore.store.results import VISIT_WEIGHTS_FILE

_COLUMNS = ("user", "step", "visit_step", "weight", "head")
_STORED = {"row": "int64", "head": "str", "visit": "int64", "weight": "float64"}


def checked(split: Split, source: Source) -> pd.DataFrame:
    """The stored form: the target's row in the dataset, the head, the visit's step and its weight."""
    table, dataset, known = members(source)[0].read(), split.dataset, {plain(column): column for column in _COLUMNS}
    cells = table.cells.rename(columns=lambda header: known.get(plain(header), header))
    cells = cells.loc[:, ~cells.columns.duplicated()]
    if cells.empty or not set(_COLUMNS[:4]) <= set(cells):
        raise PoicoreError(f"{table.name} is no table of weights. Give it rows of {', '.join(_COLUMNS[:4])}.")

    def require(holds: np.ndarray, fault: str) -> None:
        if not holds.all():
            raise PoicoreError(f"Line {cells.index[holds.argmin()]} of {table.name} {fault}. Correct it.")

    user = dataset.users.get_indexer(cells["user"])
    user[user < 0] = dataset.users.get_indexer(text.without_formula_guard(values.identifiers(cells["user"][user < 0])))
    step, visit, weight = (values.numbers(cells[column]) for column in _COLUMNS[1:4])
    require(user >= 0, "has a user that the dataset does not")
    require((step % 1 == 0) & (step >= 0) & (step < np.diff(dataset.user_start)[user]), "has no step of its user")
    row = dataset.user_start[user] + step.astype(np.int64)
    require(split.assignment.target[row] != NO_PART, "has a step that is not a target")
    require((visit % 1 == 0) & (visit >= 0) & (visit < step), "has a visit_step that does not come before its step")
    require(split.assignment.part[dataset.user_start[user] + visit.astype(np.int64)] != NO_PART, "has a filtered visit")
    require(np.isfinite(weight), "has a weight that is not a number")
    head = cells["head"].to_numpy() if "head" in cells else ""
    stored = pd.DataFrame({"row": row, "head": head, "visit": visit, "weight": weight}).astype(_STORED)
    require(~stored.duplicated(["row", "head", "visit"]).to_numpy(), "repeats a visit of its target")
    return stored[split.assignment.target[row] == TEST]


@lru_cache(maxsize=4)
def read(folder: Path, run: str) -> pd.DataFrame:
    with reading_run(run):
        storage.verify(folder, VISIT_WEIGHTS_FILE)
        table = pd.read_parquet(folder / VISIT_WEIGHTS_FILE)
        if table.dtypes.astype(str).to_dict() != _STORED or table.duplicated(["row", "head", "visit"]).any():
            raise Unsound("its weights on visits are not in the stored form")
        return table
