"""A metric by the H3 cell of the ground truth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from poicore import geo
from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.evaluation.rows import Row
from poicore.evaluation.targets import target_facts
from poicore.metrics import TITLES

# The metric of a cell with fewer targets is noisy, so the cell is drawn faintly and does not set the scale.
_ENOUGH_TARGETS = 10


def by_cell(split: Split, row: Row, metric: str, against: Row | None = None, cells: int = 450) -> pd.DataFrame:
    """Return a row's metric, or its difference from another row's, in columns cell, value and targets."""
    facts = target_facts(split).iloc[row.targets]
    region = geo.h3_regions(facts["lat"].to_numpy(), facts["lon"].to_numpy(), cells)
    gains = row.gains(metric) - (against.gains(metric) if against else 0)
    table = pd.Series(gains).groupby(region).agg(value="mean", targets="size")
    return table.assign(cell=[f"{cell:x}" for cell in table.index]).reset_index(drop=True)


@dataclass(frozen=True, eq=False)
class CellMap:
    """The cells of `by_cell`, and how a map shades them."""

    row: Row
    metric: str
    against: Row | None
    cells: pd.DataFrame
    solid: np.ndarray
    """Whether each cell has enough targets."""
    faint_note: str
    shades: np.ndarray
    """Each cell's position on the colour scale, from 0 to 1."""
    ends: list[str]
    """The labels of the scale's two ends."""

    @classmethod
    def of(cls, split: Split, row: Row, metric: str, against: Row | None = None) -> "CellMap":
        if against and metric in row.lower_bounds + against.lower_bounds:
            raise PoicoreError(f"One row has only a lower bound of {TITLES[metric]}, so the rows cannot be subtracted.")
        cells = by_cell(split, row, metric, against)
        enough = min(_ENOUGH_TARGETS, int(cells["targets"].max()))
        solid = cells["targets"].to_numpy() >= enough
        note = "" if solid.all() else f"Faint cells contain fewer than {enough} test instances."
        limit = max(float(cells["value"][solid].abs().max()), 1e-9)
        shades = cells["value"].to_numpy() / limit
        ends = ["0", f"{limit:.2f}"]
        if against:
            shades = (shades + 1) / 2
            ends = [f"{each.label} better by {limit:.2f}" for each in (against, row)]
        return cls(row, metric, against, cells, solid, note, shades.clip(0, 1), ends)
