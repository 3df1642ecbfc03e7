"""Plain-array records of what a model computed for a case.

T is the number of past visits that the model read, and K the number of candidates shown.
"""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from poicore.errors import PoicoreError

# The terms that can weight a past visit in STAN's matching layer.
RECENCY, GAP, RHYTHM, FOLLOWS = "recency", "time gap", "rhythm", "follows a like visit"
# What a run keeps beside these explanations: an ablation, a measure, and a detail for each channel.
CONTRASTIVE_LOSS = "the contrastive loss"
RANKED_BY_BEAM, TOP_LAG = "ranked by the beam", "top lag {}"


def _nothing() -> np.ndarray:
    return np.empty(0)


def plain_values(value: Any) -> Any:
    """Arrays as lists, and numbers that JSON cannot hold as None."""
    if isinstance(value, float) and not np.isfinite(value):
        return None
    if isinstance(value, dict):
        return {key: plain_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_values(item) for item in value]
    if isinstance(value, np.ndarray):
        return (np.ma.masked_invalid(value) if value.dtype.kind == "f" else value).tolist()
    return value


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """What all explanations hold. The run fills these in."""

    kind: ClassVar[str]
    steps: np.ndarray = field(default_factory=_nothing)
    """[T] the steps of the visits read, oldest first. A visit added by an edit has -1."""
    candidates: np.ndarray = field(default_factory=_nothing)
    """[K] POI ids: the top predictions, then the truth if it is not among them."""
    scores: np.ndarray = field(default_factory=_nothing)
    """[K]"""
    rank: int | None = None
    ranks_without: dict[str, int] = field(default_factory=dict)
    """The truth's rank with each mechanism bypassed, and the weights as they are."""

    def completed(self, poi_ids: np.ndarray) -> Self:
        """Checked against the visits read and the model's POIs, once the run has filled it in."""
        return self

    def to_dict(self) -> dict[str, Any]:
        """The JSON of `poicore explain`."""
        return {"kind": self.kind, **plain_values(asdict(self))}


def _as_numbers(values: Any) -> np.ndarray:
    """From a tensor too."""
    return np.asarray(values.detach().float().cpu() if hasattr(values, "detach") else values, np.float32)


@dataclass(frozen=True, kw_only=True)
class VisitWeights(Explanation):
    """Any model's weights on the T visits of a window. Tensors will do, with or without a leading 1 for the batch.

    `weights` is [T], or [heads, T]. `matrix` is [T, T] or [heads, T, T], where each visit (row) draws on the others.
    Given only the matrix, the weights are its last row. `heads` names the heads.
    """

    kind: ClassVar[str] = "weights"
    weights: np.ndarray = field(default_factory=_nothing)
    matrix: np.ndarray | None = None
    heads: tuple[str, ...] = ()

    def completed(self, poi_ids: np.ndarray) -> Self:
        count, weights = len(self.steps), _as_numbers(self.weights)
        matrix = None if self.matrix is None else _as_numbers(self.matrix)
        if matrix is not None and matrix.shape[-2:] != (count, count):
            raise PoicoreError(
                f"The explanation's matrix is {list(matrix.shape)}. For this case, end it in [{count}, {count}]."
            )
        matrix = None if matrix is None else matrix.reshape(-1, count, count)
        weights = matrix[:, -1] if matrix is not None and not weights.size else weights
        if weights.shape[-1:] != (count,) or not np.isfinite(weights).all():
            raise PoicoreError(
                f"The explanation's weights are {list(weights.shape)}. Give a number for each of the {count} visits."
            )
        weights = weights.reshape(-1, count)
        if len(self.heads) not in (0, len(weights)) or (matrix is not None and len(matrix) != len(weights)):
            raise PoicoreError(
                "The explanation's weights, matrix and heads differ in their number of heads. Make them agree."
            )
        return replace(self, weights=weights, matrix=matrix)

    @property
    def head_names(self) -> list[str]:
        return list(self.heads) or [f"Head {number + 1}" for number in range(len(self.weights))]

    @property
    def mean(self) -> np.ndarray:
        """[T] over the heads."""
        return self.weights.mean(axis=0)


@dataclass(frozen=True, kw_only=True)
class Embeddings(Explanation):
    """Any model's space of POIs. `pois` is [POIs, d], and `case`, if given, is this case's vector [d] in that space."""

    kind: ClassVar[str] = "embeddings"
    pois: np.ndarray
    case: np.ndarray | None = None
    poi_ids: np.ndarray = field(default_factory=_nothing)
    """The run fills it in."""

    def completed(self, poi_ids: np.ndarray) -> Self:
        pois, case = _as_numbers(self.pois), None if self.case is None else _as_numbers(self.case).ravel()
        if pois.ndim != 2 or len(pois) != len(poi_ids) or not np.isfinite(pois).all():
            raise PoicoreError(
                f"The explanation's pois are {list(pois.shape)}. Give a row for each of {len(poi_ids):,} POIs."
            )
        if case is not None and len(case) != pois.shape[1]:
            raise PoicoreError(
                f"The explanation's case has {len(case)} numbers. Give as many as a POI's, {pois.shape[1]}."
            )
        return replace(self, pois=pois, case=case, poi_ids=poi_ids)


@dataclass(frozen=True, kw_only=True)
class AttentionExplanation(Explanation):
    kind: ClassVar[str] = "attention"
    attention: np.ndarray
    """[T, T] how much each visit (row) draws on each other: a softmax of the next three's sum."""
    content: np.ndarray
    time: np.ndarray
    distance: np.ndarray
    visit_weights: np.ndarray
    """[T] each visit's weight in the matching layer."""
    shares: np.ndarray
    """[K, T] each visit's part of each candidate's score. A row adds up to the score."""
    gap_hours: np.ndarray
    gap_effect: dict[str, np.ndarray]
    """For each layer, what a time gap of `gap_hours` adds to a logit."""
    distance_km: np.ndarray
    distance_effect: dict[str, np.ndarray]
    causal: bool = True
    """Whether a visit draws only on itself and earlier ones."""
    weight_terms: dict[str, np.ndarray] = field(default_factory=dict)
    """[T] the terms of which `visit_weights` is the softmax of the sum."""
    rhythm: np.ndarray | None = None
    """[168] what a gap of so many hours, round the week, adds to a visit's weight."""

    @property
    def seen(self) -> np.ndarray:
        """[T, T] whether each visit (row) may draw on each other."""
        return np.tri(len(self.attention), dtype=bool) | (not self.causal)

    def sources(self) -> dict[str, np.ndarray]:
        """For each visit [T], the share of the spread in its attention logits that comes from each term."""
        terms = {"content": self.content, "time": self.time, "distance": self.distance}
        spread = np.array([np.std(term, axis=1, where=self.seen) for term in terms.values()])
        return dict(zip(terms, spread / np.maximum(spread.sum(axis=0), 1e-12), strict=True))


@dataclass(frozen=True)
class LagChoice:
    correlation: np.ndarray
    """[T - 1] at lags 1, 2, ..."""
    lags: np.ndarray
    """The chosen lags, strongest first. Lag p points at the visit p before the one being predicted."""
    weights: np.ndarray
    parts: np.ndarray = field(default_factory=_nothing)
    """[lags, T] each visit's part of a chosen lag's correlation, from its pair that lag before. A row adds up to it."""
    perfect: float = 1.0
    """The correlation that these queries and keys would have if every pair matched perfectly."""

    @property
    def weighty_lags(self) -> np.ndarray:
        """The chosen lags whose weights do not round to 0%."""
        return self.lags[: max(1, int((self.weights > 0.005).sum()))]


@dataclass(frozen=True, kw_only=True)
class LagExplanation(Explanation):
    kind: ClassVar[str] = "lags"
    channels: dict[str, LagChoice]
    visit_weights: np.ndarray
    """[T] each visit's weight in the predictor."""
    categories: np.ndarray
    """The likeliest next categories."""
    category_probabilities: np.ndarray
    true_category: str | None
    categories_are_cells: bool
    """Whether H3 cells stood in, because the data has no categories."""
    wraps: bool = False
    """Whether the oldest visits are paired with the newest, round the window's end."""
    shares: np.ndarray = field(default_factory=_nothing)
    """[K, T] each visit's part of each candidate's score. A row adds up to the score."""


@dataclass(frozen=True)
class BeamLevel:
    """What the beam weighed at one level, best first, and the truth's cell even if the beam never reached it."""

    precision: int | None
    """The geohash's length, or None for the POIs."""
    cells: np.ndarray
    parents: np.ndarray
    log_probability: np.ndarray
    path_score: np.ndarray
    """The sum of log-probabilities from the top level down to this cell."""
    kept: np.ndarray
    reached: np.ndarray
    """Whether the cell's parent was kept."""
    offered: int
    """How many cells lie under the kept parents. Only the best of the pruned ones are listed."""
    truth: str | None
    winner: str


@dataclass(frozen=True)
class Neighbours:
    pois: np.ndarray
    """The last POI itself, then its neighbours."""
    attention: np.ndarray
    """Averaged over the dimensions."""


@dataclass(frozen=True, kw_only=True)
class BeamExplanation(Explanation):
    kind: ClassVar[str] = "beam"
    beam: int
    levels: list[BeamLevel]
    used_beam: bool
    first_choice_visited: bool
    head_ranking: np.ndarray
    head_rank: int | None
    beam_ranking: np.ndarray
    beam_rank: int | None
    neighbours: dict[str, Neighbours]

    @property
    def levels_to_map(self) -> list[BeamLevel]:
        """The levels of cells, down to the smallest that can be told apart on a map of a city."""
        regions = self.levels[:-1]
        return [level for level in regions if (level.precision or 0) <= 6] or regions[:1]

    @property
    def truth_fell_at(self) -> BeamLevel | None:
        lost = (level for level in self.levels if level.truth and level.truth not in level.cells[level.kept])
        return next(lost, None)


@dataclass(frozen=True, kw_only=True)
class DisentangledExplanation(Explanation):
    kind: ClassVar[str] = "disentangled"
    attention: dict[str, np.ndarray]
    """For each branch, [K, T] the signed weight of each visit for each candidate."""
    vectors: dict[str, np.ndarray]
    """The two representations, queried by the top prediction, and their proxies, after projection."""


@dataclass(frozen=True, kw_only=True)
class RevisitExplanation(Explanation):
    kind: ClassVar[str] = "revisit"
    repeat: np.ndarray
    """[T] the probability of repeating each visit."""
    somewhere_new: float
    from_new: np.ndarray
    """[K] the part of each score that comes from 'somewhere new'."""
