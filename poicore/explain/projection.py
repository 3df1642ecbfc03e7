"""POI embeddings projected to two dimensions, and the nearest POIs in the full space."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from poicore.data.case import Case
from poicore.explain.findings import visits_read
from poicore.models.explanations import Embeddings

_MOST_POINTS = 2_000
LAST_VISIT, TOP_1, GROUND_TRUTH, THIS_CASE = "Last check-in", "Top-1 prediction", "Ground truth", "This case"


def unit_length(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def seeded_sample(items: np.ndarray, size: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(items)[:size])


def nearest_pois(explanation: Embeddings, case: Case, count: int) -> pd.DataFrame:
    """Return the POIs with the highest `cosine` to the case's vector or, if there is none, to the last POI's."""
    last = explanation.poi_ids == visits_read(case, explanation)["poi"].iat[-1]
    vector = explanation.pois[last][0] if explanation.case is None else explanation.case
    cosines = unit_length(explanation.pois) @ unit_length(vector)
    order = np.argsort(-cosines, kind="stable")
    order = (order[~last[order]] if explanation.case is None and len(order) > 1 else order)[:count]
    places = case.dataset.places_by_id(explanation.poi_ids[order]).assign(cosine=cosines[order])
    return places.assign(place=places["poi"].map(case.labels([*explanation.candidates, *places["poi"]])))


@dataclass(frozen=True)
class Projection:
    """Embeddings, scaled to length 1, on their first two principal components."""

    pois: np.ndarray
    """The ids of a seeded sample."""
    points: np.ndarray
    marks: dict[str, np.ndarray]
    note: str
    """A phrase that gives the sample's size and the explained variance."""

    @classmethod
    def of(cls, explanation: Embeddings, case: Case) -> "Projection":
        ids = explanation.poi_ids
        # A column of zeros gives one-dimensional embeddings a second component.
        vectors = np.pad(unit_length(explanation.pois), ((0, 0), (0, 1)))
        middle = vectors.mean(axis=0)
        variances, axes = np.linalg.eigh((vectors - middle).T @ (vectors - middle))
        axes = axes[:, :-3:-1]
        points = (vectors - middle) @ axes
        last = visits_read(case, explanation)["poi"].iat[-1]
        named = {LAST_VISIT: last, TOP_1: explanation.candidates[0], GROUND_TRUTH: case.truth}
        marks = {name: points[ids == poi][0] for name, poi in named.items() if (ids == poi).any()}
        if explanation.case is not None:
            marks[THIS_CASE] = (np.pad(unit_length(explanation.case), (0, 1)) - middle) @ axes
        sample = seeded_sample(np.arange(len(ids)), _MOST_POINTS)
        shown = f"all {len(ids):,}" if len(sample) == len(ids) else f"{len(sample):,} of {len(ids):,}"
        explained = variances[-2:].sum() / max(variances.sum(), 1e-12)
        return cls(ids[sample], points[sample], marks, f"{shown} POIs ({explained:.0%} of the variance explained)")
