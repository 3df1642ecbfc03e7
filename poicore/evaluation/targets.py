"""Tables with a row for each test target."""

from functools import lru_cache

import numpy as np
import pandas as pd

from poicore import geo
from poicore.data.assignment import positions
from poicore.data.dataset import HOUR, TEST, hour_of_week
from poicore.data.split import Split
from poicore.metrics import NO_POI
from poicore.runs.cases import case_split
from poicore.runs.run import Run
from poicore.store.results import TOP_COLUMNS


@lru_cache(maxsize=4)
def target_facts(split: Split) -> pd.DataFrame:
    """Return each test target's POI, user and step, and the properties by which targets are sliced."""
    data = split.dataset
    rows = split.targets(TEST)
    index = np.searchsorted(split.rows, rows)
    before = split.rows[index - 1]
    truth, last = data.poi[rows], data.poi[before]
    return data.places(truth).assign(
        user=data.users.take(data.user[rows]),
        step=data.step[rows],
        revisit=split.revisit[rows],
        history=positions(data.user[split.rows])[0][index],
        hours=(data.time[rows] - data.time[before]) / HOUR,
        km=geo.haversine_km(data.lat[last], data.lon[last], data.lat[truth], data.lon[truth]),
        hour=hour_of_week(data.clock[rows]) % 24,
        popularity=split.popularity[truth],
    )


def top1_predictions(run: Run) -> pd.DataFrame:
    """Return each test target's top-1 prediction and its distance from the ground truth, or NaN if there is none."""
    first = run.results(TOP_COLUMNS[0])[TOP_COLUMNS[0]].to_numpy()
    truth = target_facts(run.split)
    pois = case_split(run).dataset.places(np.maximum(first, 0))
    pois["km"] = geo.haversine_km(pois["lat"], pois["lon"], truth["lat"], truth["lon"])
    return pois.where(pd.Series(first != NO_POI), axis=0)
