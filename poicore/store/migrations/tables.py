"""Splits and per-target results of formats 1 and 2, as today's."""

from dataclasses import replace

import numpy as np
import pandas as pd

from poicore.data.dataset import TRAIN
from poicore.data.split import Split
from poicore.metrics import NO_POI


def split_with_id(split: Split, split_id: str) -> Split:
    """The split, under the rules that gave this id. Rules 1 left borrowed validation check-ins in the training set."""
    if split.id == split_id:
        return split
    part = split.assignment.part.copy()
    part[split.borrowed_rows] = TRAIN
    return replace(split, assignment=replace(split.assignment, part=part), rules_version=1)


def listed_targets(results: pd.DataFrame) -> np.ndarray:
    """For each test target, whether an imported file had it. Format 1 did not store this."""
    return results["listed"].to_numpy(bool) if "listed" in results else results["poi 1"].to_numpy() != NO_POI
