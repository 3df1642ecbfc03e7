"""From clock readings to instants and local offsets."""

import numpy as np
import pandas as pd

from poicore.data.dataset import MICROSECONDS
from poicore.data.reading.times import offset_minutes, offsets_in_zone
from poicore.data.reading.values import numbers

_MINUTE = 60 * MICROSECONDS
_LARGEST_OFFSET = 15 * 60


def read_offsets(cells: pd.Series) -> np.ndarray:
    """An offset column in minutes, whether it holds hours, minutes, seconds or +02:00. NaN where it does not say."""
    values = numbers(cells)
    typical = np.median(np.abs(values[np.abs(values) > 0])) if (np.abs(values) > 0).any() else 0
    scale = 60 if typical <= 14 else 1 if typical <= _LARGEST_OFFSET else 1 / 60
    spelt = np.isnan(values) | cells.str.fullmatch(r"[+-]\d{4}").to_numpy()
    minutes = np.where(spelt, offset_minutes(cells), values * scale)
    minutes = np.round(minutes)
    # Every zone is whole quarters of an hour from UTC. Other values are placeholders, or in another unit.
    return np.where(
        (np.abs(minutes) <= _LARGEST_OFFSET) & (np.nan_to_num(minutes, posinf=0, neginf=0) % 15 == 0), minutes, np.nan
    )


def zone_names(lat: np.ndarray, lon: np.ndarray) -> pd.Categorical:
    from tzfpy import get_tz

    return pd.Categorical([get_tz(x, y) or "UTC" for x, y in zip(lon.tolist(), lat.tolist(), strict=True)])


def offsets_in_zones(clock: np.ndarray, is_local: np.ndarray, zones: pd.Categorical) -> np.ndarray:
    """In minutes."""
    offsets = np.zeros(len(clock))
    groups = pd.DataFrame({"zone": zones, "local": is_local}).groupby(["zone", "local"], observed=True).indices
    for (name, local), rows in groups.items():
        offsets[rows] = offsets_in_zone(clock[rows], name, local)
    return offsets


def instants(clock: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Microseconds since 1970, UTC, of clocks that are `offset` minutes ahead."""
    return clock.astype(np.int64) - offset.astype(np.int64) * _MINUTE
