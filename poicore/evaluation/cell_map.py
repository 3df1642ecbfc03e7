"""A metric by the H3 cell of the ground truth."""

from dataclasses import dataclass

import h3
import numpy as np
import pandas as pd

from poicore import geo
from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.evaluation.rows import Row
from poicore.evaluation.targets import target_facts
from poicore.metrics import TITLES, metric_text

# The metric of a cell with fewer targets is noisy, so the cell is drawn smaller and does not set the scale.
_ENOUGH_TARGETS = 10
_FEWEST_CELLS, _MOST_CELLS = 20, 450
_SMALL_CELL = 0.5
# The scale of a difference spans the cells with this share of the targets, or one extreme cell would wash out the rest.
_SHARE_ON_SCALE = 0.95


def by_cell(split: Split, row: Row, metric: str, against: Row | None = None) -> pd.DataFrame:
    """Return a row's metric, or its difference from another row's, in columns cell, value and targets."""
    facts = target_facts(split).iloc[row.targets]
    cells = int(np.clip(len(facts) / _ENOUGH_TARGETS, _FEWEST_CELLS, _MOST_CELLS))
    region = geo.h3_regions(facts["lat"].to_numpy(), facts["lon"].to_numpy(), cells)
    gains = row.gains(metric) - (against.gains(metric) if against else 0)
    table = pd.Series(gains).groupby(region).agg(value="mean", targets="size")
    return table.assign(cell=[f"{cell:x}" for cell in table.index]).reset_index(drop=True)


def _outline(cell: str, scale: float) -> np.ndarray:
    centre = np.array(h3.cell_to_latlng(cell))
    lat, lon = np.array(h3.cell_to_boundary(cell)).T
    return centre + scale * (np.column_stack([lat, geo.unwrap(lon, centre[1])]) - centre)


@dataclass(frozen=True, eq=False)
class CellMap:
    """The cells of `by_cell`, and how a map shades them."""

    row: Row
    metric: str
    against: Row | None
    cells: pd.DataFrame
    outlines: list[np.ndarray]
    """The latitudes and longitudes of each cell's corners. A cell with few targets is shrunk."""
    note: str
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
        has_enough = cells["targets"] >= enough
        outlines = list(map(_outline, cells["cell"], np.where(has_enough, 1, _SMALL_CELL)))
        note = "" if has_enough.all() else f"Small hexagons contain fewer than {enough} test instances."
        sizes = cells["value"].abs()
        share = _SHARE_ON_SCALE if against else 1
        limit = np.quantile(sizes, share, weights=cells["targets"] * has_enough, method="inverted_cdf")
        limit = max(round(float(limit), 2), 0.01)
        end = metric_text(limit, sizes.max().round(2) > limit, 2)
        shades = cells["value"].to_numpy() / limit
        ends = ["0", end]
        if against:
            shades = (shades + 1) / 2
            ends = [f"{each.label} better by {end}" for each in (against, row)]
        return cls(row, metric, against, cells, outlines, note, shades.clip(0, 1), ends)
