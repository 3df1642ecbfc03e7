"""Which POIs and check-ins of one dataset are also in another."""

import numpy as np
import pandas as pd

from poicore import geo
from poicore.data.dataset import MICROSECONDS, Dataset

# A venue's coordinates differ a little between two copies of a public set.
_SAME_PLACE_KM = 0.5


def match_pois(known: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    """For each new POI, the number of the known one that has its id and its position, or -1."""
    numbers = pd.Index(known["poi"]).get_indexer(new["poi"])
    shared = np.flatnonzero(numbers >= 0)
    there, here = known.take(numbers[shared]), new.take(shared)
    km = geo.haversine_km(*(table[column].to_numpy() for table in (there, here) for column in ("lat", "lon")))
    numbers[shared[km > _SAME_PLACE_KM]] = -1
    return numbers


def match_checkins(known: Dataset, rows: np.ndarray, new: Dataset) -> np.ndarray:
    """For each new check-in, whether it is among these `rows` of the known dataset.

    It must have the same POI and second. Two people can check in together, so it must also have the same user id, or
    be next to another such check-in, as it is when users have been renumbered.
    """
    own = [known.poi[rows], known.time[rows] // MICROSECONDS, known.user[rows]]
    others = [match_pois(known.pois, new.pois)[new.poi], new.time // MICROSECONDS]
    others.append(known.users.get_indexer(new.users)[new.user])
    anyones, same_users = (
        pd.MultiIndex.from_arrays(others[:fields]).isin(pd.MultiIndex.from_arrays(own[:fields])) for fields in (2, 3)
    )
    pairs = anyones[1:] & anyones[:-1] & (np.diff(new.user) == 0)
    return same_users | np.r_[pairs, False] | np.r_[False, pairs]
