"""The overlap of two datasets: the POIs and check-ins that they share."""

import numpy as np
import pandas as pd

from poicore import geo
from poicore.data.dataset import MICROSECONDS, Dataset

# A venue's coordinates differ a little between two copies of a public dataset.
_SAME_POI_KM = 0.5


def match_pois(known: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    """Return, for each new POI, the number of the known POI with the same id and position, or -1."""
    numbers = pd.Index(known["poi"]).get_indexer(new["poi"])
    shared = np.flatnonzero(numbers >= 0)
    there, here = known.take(numbers[shared]), new.take(shared)
    km = geo.haversine_km(*(table[column].to_numpy() for table in (there, here) for column in ("lat", "lon")))
    numbers[shared[km > _SAME_POI_KM]] = -1
    return numbers


def match_checkins(known: Dataset, rows: np.ndarray, new: Dataset) -> np.ndarray:
    """Mark the new check-ins that are among these `rows` of the known dataset.

    A match has the same POI and second. Two people can check in together, so a match must also have the same user id
    or, since users may have been renumbered, be next to another match.
    """
    own = [known.poi[rows], known.time[rows] // MICROSECONDS, known.user[rows]]
    others = [match_pois(known.pois, new.pois)[new.poi], new.time // MICROSECONDS]
    others.append(known.users.get_indexer(new.users)[new.user])
    any_user, same_user = (
        pd.MultiIndex.from_arrays(others[:fields]).isin(pd.MultiIndex.from_arrays(own[:fields])) for fields in (2, 3)
    )
    pairs = any_user[1:] & any_user[:-1] & (np.diff(new.user) == 0)
    return same_user | np.r_[pairs, False] | np.r_[False, pairs]
