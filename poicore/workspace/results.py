"""A run's stored result for each test target: the truth's rank, the top 20 and the model's own details."""

from pathlib import Path

import numpy as np
import pandas as pd

from poicore.metrics import NO_POI, TOP_KEPT

RESULTS_FILE, WEIGHTS_FILE = "test.parquet", "weights.safetensors"
RUN_FILES = ("run.json", RESULTS_FILE, WEIGHTS_FILE)
TOP_COLUMNS = [f"poi {rank}" for rank in range(1, TOP_KEPT + 1)]
SCORE_COLUMNS = [f"score {rank}" for rank in range(1, TOP_KEPT + 1)]


def write_results(
    folder: Path, ranks: np.ndarray, top: np.ndarray, scores: np.ndarray, details: dict[str, np.ndarray]
) -> None:
    """A row for each test target, in the dataset's order and with its POI numbers. An unknown rank is infinite."""
    padding = ((0, 0), (0, TOP_KEPT - top.shape[1]))
    columns = {
        "rank": ranks.astype(np.float64),
        **dict(zip(TOP_COLUMNS, np.pad(top.astype(np.int32), padding, constant_values=NO_POI).T, strict=True)),
        **dict(zip(SCORE_COLUMNS, np.pad(scores.astype(np.float32), padding, constant_values=np.nan).T, strict=True)),
    }
    pd.DataFrame(columns | details).to_parquet(folder / RESULTS_FILE, index=False)
