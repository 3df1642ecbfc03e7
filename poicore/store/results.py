"""A run's stored result for each test target: the ground truth's rank, the top 20 and the model's own details."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from poicore import storage
from poicore.errors import Unsound
from poicore.metrics import NO_POI, TOP_KEPT
from poicore.store.records import reading_run

RESULTS_FILE, VISIT_WEIGHTS_FILE = "test.parquet", "visit-weights.parquet"
VISIT_WEIGHTS_TYPES = {"row": "int64", "head": "str", "visit": "int64", "weight": "float64"}
# For imported predictions, whether the file had the target.
LISTED = "listed"
TOP_COLUMNS = [f"poi {rank}" for rank in range(1, TOP_KEPT + 1)]
SCORE_COLUMNS = [f"score {rank}" for rank in range(1, TOP_KEPT + 1)]


@lru_cache(maxsize=64)
def _read(path: Path, changed: int, columns: tuple[str, ...]) -> pd.DataFrame:
    storage.verify(path.parent, path.name)
    return pd.read_parquet(path, columns=list(columns) or None)


def read_results(folder: Path, columns: tuple[str, ...]) -> pd.DataFrame:
    """The named columns, which are kept in memory, or else all."""
    path = folder / RESULTS_FILE
    return (_read if columns else _read.__wrapped__)(path, path.stat().st_mtime_ns, columns)


def write_results(
    folder: Path, ranks: np.ndarray, top: np.ndarray, scores: np.ndarray, details: dict[str, np.ndarray]
) -> None:
    """A row for each test target, in the dataset's order. An unknown rank is infinite.

    POIs have the dataset's numbers. Those that only an applied model knows come after, in that model's order.
    """
    padding = ((0, 0), (0, TOP_KEPT - top.shape[1]))
    columns = {
        "rank": ranks.astype(np.float64),
        **dict(zip(TOP_COLUMNS, np.pad(top.astype(np.int32), padding, constant_values=NO_POI).T, strict=True)),
        **dict(zip(SCORE_COLUMNS, np.pad(scores.astype(np.float32), padding, constant_values=np.nan).T, strict=True)),
    }
    pd.DataFrame(columns | details).to_parquet(folder / RESULTS_FILE, index=False)


@lru_cache(maxsize=4)
def read_visit_weights(folder: Path) -> pd.DataFrame:
    """An imported run's weights on past check-ins."""
    with reading_run(folder.name):
        storage.verify(folder, VISIT_WEIGHTS_FILE)
        table = pd.read_parquet(folder / VISIT_WEIGHTS_FILE)
        if (
            table.dtypes.astype(str).to_dict() != VISIT_WEIGHTS_TYPES
            or table.duplicated(["row", "head", "visit"]).any()
        ):
            raise Unsound("its weights on check-ins are not in the stored form")
        return table
