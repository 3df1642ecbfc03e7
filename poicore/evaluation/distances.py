"""How far from the last check-in a run's predictions are, and how far the real next check-ins are."""

from itertools import pairwise

import numpy as np

from poicore import geo
from poicore.data.dataset import TEST
from poicore.evaluation.targets import target_facts, top1_predictions
from poicore.runs.run import Run

_EDGES_KM = (0.1, 0.5, 2, 10)
BANDS = [f"<{_EDGES_KM[0]}", *(f"{low}–{high}" for low, high in pairwise(_EDGES_KM)), f"≥{_EDGES_KM[-1]}"]


def true_km(run: Run) -> np.ndarray:
    return target_facts(run.split)["km"].to_numpy()


def predicted_km(run: Run) -> np.ndarray:
    """Return the distance to each test target's top-1 prediction, or NaN where it has none."""
    split, top = run.split, top1_predictions(run)
    last = run.dataset.poi[split.rows[np.searchsorted(split.rows, split.targets(TEST)) - 1]]
    return geo.haversine_km(run.dataset.lat[last], run.dataset.lon[last], top["lat"].to_numpy(), top["lon"].to_numpy())


def band_shares(km: np.ndarray) -> np.ndarray:
    km = km[np.isfinite(km)]
    return np.bincount(np.searchsorted(_EDGES_KM, km, side="right"), minlength=len(BANDS)) / max(1, len(km))
