"""Matching the POIs of new check-ins to a model's, by id."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from poicore import geo, text
from poicore.errors import PoicoreError, some_of

_SAME_PLACE_KM = 0.5
# Between two copies of a public set a few venues have moved. Another city's ids disagree nearly everywhere.
_MOST_MOVED = 0.05


@dataclass(frozen=True)
class Match:
    numbers: np.ndarray
    """For each of the new POIs, its number among the model's, or -1."""
    notes: list[str]


def match_pois(known: pd.DataFrame, new: pd.DataFrame, whose: str) -> Match:
    numbers = pd.Index(known["poi"]).get_indexer(new["poi"])
    there, here = known.take(numbers[numbers >= 0]), new[numbers >= 0]
    if here.empty:
        raise PoicoreError(
            f"The model knows none of the POIs of {whose}, whose ids look like {some_of(new['poi'], 2)}. Its own look "
            f"like {some_of(known['poi'], 2)}. Give check-ins with the model's POI ids, or train on these."
        )
    km = geo.haversine_km(*(table[column].to_numpy() for table in (there, here) for column in ("lat", "lon")))
    if not (moved := int(np.count_nonzero(km > _SAME_PLACE_KM))):
        return Match(numbers, [])
    worst = int(km.argmax())
    spots = ["{:.4f}, {:.4f}".format(*table[["lat", "lon"]].iloc[worst]) for table in (there, here)]
    example = f"POI {here['poi'].iat[worst]!r} is at {spots[0]} for the model and at {spots[1]} here"
    counted = f"{moved:,} of the {text.counted(len(here), 'POI id')} that the model shares with {whose}"
    if moved > _MOST_MOVED * len(here):
        raise PoicoreError(
            f"{counted} {'stand' if moved > 1 else 'stands'} for other places: {example}, {text.distance(km[worst])} "
            "away. These ids are another city's, or another numbering's. Give check-ins with the model's POI ids, or "
            "train on these."
        )
    return Match(numbers, [f"{counted} moved by over {text.distance(_SAME_PLACE_KM)}, and still count: {example}."])
