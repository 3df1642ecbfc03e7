"""What the page and the panel show of the two kinds of explanation that any model can give."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from poicore import text
from poicore.data.case import Case
from poicore.explain import findings
from poicore.models.explanations import Embeddings, VisitWeights

_MOST_POINTS = 2_000
LAST_VISIT, FIRST_CHOICE, TRUE_PLACE, THIS_CASE = "Last visit", "First choice", "Truth", "This case"


def heaviest(weights: np.ndarray, count: int = 3) -> list[int]:
    return np.argsort(-np.abs(weights), kind="stable")[:count].tolist()


def weight_text(explanation: VisitWeights, weight: float) -> str:
    """A percentage only if the weights are shares of a whole."""
    are_shares = (explanation.weights >= 0).all() and np.allclose(explanation.weights.sum(axis=1), 1, atol=0.01)
    return f"{weight:.0%}" if are_shares else f"{weight:.3g}"


def shown_matrix(matrix: np.ndarray) -> np.ndarray:
    """[T, T]. If no visit draws on a later one, that half is left blank."""
    return matrix if np.triu(matrix, 1).any() else np.where(np.tri(len(matrix), dtype=bool), matrix, np.nan)


def of_weights(explanation: VisitWeights, case: Case) -> str:
    visits, at = findings.visits_read(case, explanation), heaviest(explanation.mean)[0]
    heads = f", averaged over {len(explanation.weights)} heads" * (len(explanation.weights) > 1)
    return (
        f"{findings.opening(explanation, case)} Of {text.counted(len(visits), 'visit')}, that to "
        f"{visits['place'].iat[at]} on {findings.when(visits, at)} has the most weight: "
        f"{weight_text(explanation, explanation.mean[at])}{heads}."
    )


def nearest_pois(explanation: Embeddings, case: Case, count: int) -> pd.DataFrame:
    """Labelled places with their `cosine` to the case's vector, or else to the last visit's."""
    last = explanation.poi_ids == findings.visits_read(case, explanation)["poi"].iat[-1]
    vector = explanation.pois[last][0] if explanation.case is None else explanation.case
    cosines = (
        explanation.pois @ vector / np.maximum(np.linalg.norm(explanation.pois, axis=1) * np.linalg.norm(vector), 1e-12)
    )
    order = np.argsort(-cosines, kind="stable")
    order = (order[~last[order]] if explanation.case is None and len(order) > 1 else order)[:count]
    places = case.dataset.places_by_id(explanation.poi_ids[order]).assign(cosine=cosines[order])
    return places.assign(place=places["poi"].map(case.labels([*explanation.candidates, *places["poi"]])))


def of_embeddings(explanation: Embeddings, case: Case) -> str:
    nearest = nearest_pois(explanation, case, 1).iloc[0]
    anchor = "the last visit" if explanation.case is None else "this case's vector"
    said = f"Nearest to {anchor} is {nearest['place']}, at a cosine of {nearest['cosine']:.2f}."
    return f"{findings.opening(explanation, case)} {said}"


@dataclass(frozen=True)
class Plane:
    """Embeddings, scaled to length 1, on their first two principal components."""

    pois: np.ndarray
    """The ids of a seeded sample."""
    points: np.ndarray
    marks: dict[str, np.ndarray]
    variance: float
    """The share that the two components hold."""
    total: int

    @classmethod
    def of(cls, explanation: Embeddings, case: Case) -> "Plane":
        def unit(vectors: np.ndarray) -> np.ndarray:
            scaled = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
            return np.pad(scaled, ((0, 0), (0, 1)))

        ids, vectors = explanation.poi_ids, unit(explanation.pois)
        middle = vectors.mean(axis=0)
        variances, axes = np.linalg.eigh((vectors - middle).T @ (vectors - middle))
        points = (vectors - middle) @ (axes := axes[:, :-3:-1])
        last = findings.visits_read(case, explanation)["poi"].iat[-1]
        named = {LAST_VISIT: last, FIRST_CHOICE: explanation.candidates[0], TRUE_PLACE: case.truth}
        marks = {name: points[ids == poi][0] for name, poi in named.items() if (ids == poi).any()}
        if explanation.case is not None:
            marks[THIS_CASE] = (unit(explanation.case[None])[0] - middle) @ axes
        sample = np.sort(np.random.default_rng(0).permutation(len(ids))[:_MOST_POINTS])
        return cls(
            ids[sample], points[sample], marks, float(variances[-2:].sum() / max(variances.sum(), 1e-12)), len(ids)
        )

    @property
    def note(self) -> str:
        shown = f"all {self.total:,}" if len(self.pois) == self.total else f"{len(self.pois):,} of {self.total:,}"
        return f"{shown} POIs; the plane holds {self.variance:.0%} of the variance"
