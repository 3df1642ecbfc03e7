"""Another program's weights on past check-ins, which are the explanation of its predictions."""

import numpy as np
import pandas as pd

from poicore.data.dataset import NO_PART, TEST
from poicore.data.reading import values
from poicore.data.reading.sources import Source
from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.exchange.cells import numbers_of_ids, read_cells
from poicore.store.results import VISIT_WEIGHTS_TYPES

_COLUMNS = ("user", "step", "visit_step", "weight", "head")


def checked(split: Split, source: Source) -> pd.DataFrame:
    """The stored form: the target's row in the dataset, the head, the past check-in's step and its weight."""
    dataset = split.dataset
    cells = read_cells(source, _COLUMNS, _COLUMNS[:4])

    def require(holds: np.ndarray, fault: str) -> None:
        if not holds.all():
            raise PoicoreError(f"Line {cells.index[holds.argmin()]} of the table of weights {fault}. Correct it.")

    user = numbers_of_ids(cells["user"], dataset.users)
    step, visit, weight = (values.numbers(cells[column]) for column in _COLUMNS[1:4])
    require(user >= 0, "has a user that the dataset does not")
    require((step % 1 == 0) & (step >= 0) & (step < np.diff(dataset.user_start)[user]), "has no step of its user")
    row = dataset.user_start[user] + step.astype(np.int64)
    require(split.assignment.target[row] != NO_PART, "has a step that is not a target")
    require((visit % 1 == 0) & (visit >= 0) & (visit < step), "has a visit_step that does not come before its step")
    require(
        split.assignment.part[dataset.user_start[user] + visit.astype(np.int64)] != NO_PART,
        "has a visit_step that the protocol filters out",
    )
    require(np.isfinite(weight), "has a weight that is not a number")
    head = cells["head"].to_numpy() if "head" in cells else ""
    stored = pd.DataFrame({"row": row, "head": head, "visit": visit, "weight": weight}).astype(VISIT_WEIGHTS_TYPES)
    require(~stored.duplicated(["row", "head", "visit"]).to_numpy(), "repeats a visit_step of its target")
    return stored[split.assignment.target[row] == TEST]
