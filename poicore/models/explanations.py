"""Plain-array records of what a model computed for a case.

T is the number of past check-ins that the model read, and K the number of candidates shown.
"""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from poicore.errors import PoicoreError

# The terms that can weight a past check-in in STAN's matching layer.
RECENCY, GAP, RHYTHM, FOLLOWS = "recency", "time gap", "rhythm", "follows a like visit"
PAUSE, WEEKEND = "similar pause", "same kind of day"
# The stored names of two ablations, a measure and a per-target detail that pages show beside an explanation.
CONTRASTIVE_LOSS = "the contrastive loss"
GEOGRAPHICAL_BRANCH = "the geographical branch"
RANKED_BY_BEAM = "ranked by the beam"
TOP_LAG = "top lag {}"


def _nothing() -> np.ndarray:
    return np.empty(0)


def plain_values(value: Any) -> Any:
    """Convert arrays to lists, and numbers that JSON cannot hold to None."""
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
    """The fields that all explanations have. The run fills them in."""

    kind: ClassVar[str]
    explains_any_ranking: ClassVar[bool] = True
    """Whether the explanation still holds if visited POIs are removed from the ranking after scoring."""
    steps: np.ndarray = field(default_factory=_nothing)
    """[T] the steps of the check-ins read, oldest first. A check-in added by an edit has -1."""
    candidates: np.ndarray = field(default_factory=_nothing)
    """[K] POI ids: the top predictions, then the ground truth if it is not among them."""
    scores: np.ndarray = field(default_factory=_nothing)
    """[K]"""
    rank: int | None = None
    hides_visited: bool = False
    """Whether only the POIs that the user has not visited are ranked."""
    ranks_without: dict[str, int] = field(default_factory=dict)
    """The rank of the ground truth with each mechanism bypassed, without retraining."""

    def completed(self, poi_ids: np.ndarray) -> Self:
        """Return the explanation after checking its shapes against the check-ins read and the model's POIs."""
        return self

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON of `poicore explain`."""
        return {"kind": self.kind, **plain_values(asdict(self))}


def _as_numbers(values: Any) -> np.ndarray:
    """Convert an array, a list or a tensor to a float32 array."""
    return np.asarray(values.detach().float().cpu() if hasattr(values, "detach") else values, np.float32)


@dataclass(frozen=True, kw_only=True)
class VisitWeights(Explanation):
    """Any model's weights on the T check-ins of a window, as arrays or tensors, with or without a batch axis of 1.

    `weights` is [T], or [heads, T]. `matrix` is [T, T] or [heads, T, T], with a row for each attending check-in.
    Given only the matrix, the weights are its last row. `heads` names the heads.
    """

    kind: ClassVar[str] = "weights"
    weights: np.ndarray = field(default_factory=_nothing)
    matrix: np.ndarray | None = None
    heads: tuple[str, ...] = ()

    def completed(self, poi_ids: np.ndarray) -> Self:
        count = len(self.steps)
        weights = _as_numbers(self.weights)
        matrix = None if self.matrix is None else _as_numbers(self.matrix)
        if matrix is not None and matrix.shape[-2:] != (count, count):
            raise PoicoreError(
                f"The explanation's matrix has shape {list(matrix.shape)}. The shape must end in [{count}, {count}]."
            )
        matrix = None if matrix is None else matrix.reshape(-1, count, count)
        weights = matrix[:, -1] if matrix is not None and not weights.size else weights
        if weights.shape[-1:] != (count,) or not np.isfinite(weights).all():
            raise PoicoreError(
                f"The explanation's weights have shape {list(weights.shape)}. "
                f"Give a finite number for each of the {count} check-ins."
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
        """[T] the mean weight over the heads."""
        return self.weights.mean(axis=0)


@dataclass(frozen=True, kw_only=True)
class Embeddings(Explanation):
    """Any model's POI embeddings `pois` [POIs, d], and optionally the vector `case` [d] in the same space."""

    kind: ClassVar[str] = "embeddings"
    pois: np.ndarray
    case: np.ndarray | None = None
    poi_ids: np.ndarray = field(default_factory=_nothing)
    """The run fills in this field."""

    def completed(self, poi_ids: np.ndarray) -> Self:
        pois = _as_numbers(self.pois)
        case = None if self.case is None else _as_numbers(self.case).ravel()
        if pois.ndim != 2 or len(pois) != len(poi_ids) or not np.isfinite(pois).all():
            raise PoicoreError(
                f"The explanation's pois have shape {list(pois.shape)}. Give a row for each of {len(poi_ids):,} POIs."
            )
        if case is not None and len(case) != pois.shape[1]:
            raise PoicoreError(
                f"The explanation's case has {len(case)} numbers. Give as many as a POI's, {pois.shape[1]}."
            )
        return replace(self, pois=pois, case=case, poi_ids=poi_ids)


@dataclass(frozen=True)
class Trajectory:
    """An earlier trajectory: its `pois` in order, its `weight`, and whether it is of the `same_user`.

    A model gives the POIs' numbers, and the run turns them into ids. `hours_before` is from the trajectory's end to
    the user's last check-in.
    """

    pois: np.ndarray
    weight: float
    same_user: bool
    hours_before: float


@dataclass(frozen=True, kw_only=True)
class TrajectoryWeights(Explanation):
    """Any model's weights on earlier `trajectories`, for a `current` trajectory of so many check-ins."""

    kind: ClassVar[str] = "trajectories"
    trajectories: list[Trajectory]
    """The run sorts them by weight, from the largest."""
    current: int

    def completed(self, poi_ids: np.ndarray) -> Self:
        for each in self.trajectories:
            if not (len(each.pois) and np.isin(each.pois, np.arange(len(poi_ids))).all() and each.weight >= 0):
                raise PoicoreError("Give each trajectory of the explanation its POIs' numbers, and a weight from 0.")
        named = (replace(each, pois=poi_ids[np.asarray(each.pois)]) for each in self.trajectories)
        return replace(self, trajectories=sorted(named, key=lambda each: -each.weight))


@dataclass(frozen=True, kw_only=True)
class AttentionExplanation(Explanation):
    """STAN's self-attention, and each past check-in's contribution to the scores."""

    kind: ClassVar[str] = "attention"
    attention: np.ndarray
    """[T, T] each check-in's (row's) attention weights: the softmax of `content` + `time` + `distance`."""
    content: np.ndarray
    time: np.ndarray
    distance: np.ndarray
    visit_weights: np.ndarray
    """[T] each check-in's weight in the matching layer."""
    shares: np.ndarray
    """[K, T] each check-in's contribution to each candidate's score. A row adds up to the score."""
    gap_hours: np.ndarray
    gap_effect: dict[str, np.ndarray]
    """For each layer, what a time gap of `gap_hours` adds to a logit."""
    distance_km: np.ndarray
    distance_effect: dict[str, np.ndarray]
    causal: bool = True
    """Whether a check-in attends only to itself and earlier ones."""
    weight_terms: dict[str, np.ndarray] = field(default_factory=dict)
    """[T] each term of the logits of `visit_weights`."""
    rhythm: np.ndarray | None = None
    """[168] the rhythm term for each time gap in hours, modulo one week."""

    @property
    def seen(self) -> np.ndarray:
        """[T, T] whether each check-in (row) may attend to each other check-in."""
        return np.tri(len(self.attention), dtype=bool) | (not self.causal)

    def sources(self) -> dict[str, np.ndarray]:
        """Return each term's share [T] of the summed standard deviations of a check-in's attention logits."""
        terms = {"content": self.content, "time": self.time, "distance": self.distance}
        spread = np.array([np.std(term, axis=1, where=self.seen) for term in terms.values()])
        return dict(zip(terms, spread / np.maximum(spread.sum(axis=0), 1e-12), strict=True))


@dataclass(frozen=True)
class LagChoice:
    """The lags that one auto-correlation chose at the last check-in."""

    correlation: np.ndarray
    """[T - 1] at lags 1, 2, ..."""
    lags: np.ndarray
    """The chosen lags, strongest first. Lag p points at the check-in p before the one being predicted."""
    weights: np.ndarray
    parts: np.ndarray = field(default_factory=_nothing)
    """[lags, T] the product of each check-in with the one a lag before. A row adds up to that lag's correlation."""
    perfect: float = 1.0
    """The correlation that these queries and keys would have if every pair matched perfectly."""

    @property
    def weighty_lags(self) -> np.ndarray:
        """The chosen lags whose weights do not round to 0%."""
        return self.lags[: max(1, int((self.weights > 0.005).sum()))]


@dataclass(frozen=True, kw_only=True)
class LagExplanation(Explanation):
    """AutoMTN's lags, its category prediction, and each past check-in's contribution to the scores."""

    kind: ClassVar[str] = "lags"
    channels: dict[str, LagChoice]
    visit_weights: np.ndarray
    """[T] each check-in's weight in the predictor."""
    categories: np.ndarray
    """The likeliest next categories."""
    category_probabilities: np.ndarray
    true_category: str | None
    categories_are_cells: bool
    """Whether H3 cells replace categories, because the data has none."""
    wraps: bool = False
    """Whether the correlation wraps around, and so pairs the oldest check-ins with the newest."""
    shares: np.ndarray = field(default_factory=_nothing)
    """[K, T] each check-in's contribution to each candidate's score. A row adds up to the score."""


@dataclass(frozen=True)
class BeamLevel:
    """The cells that beam search compared at one level, best first, and always the three cells named below."""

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
    """The cell of the beam's top-1 prediction."""
    head: str
    """The cell of the POI classifier's top-1 prediction."""


@dataclass(frozen=True)
class Neighbours:
    """The last POI's neighbours in one of HMT-GRN's graphs."""

    pois: np.ndarray
    """The last POI itself, then its neighbours."""
    attention: np.ndarray
    """The attention weights, averaged over the dimensions."""


@dataclass(frozen=True, kw_only=True)
class BeamExplanation(Explanation):
    """HMT-GRN's beam search, the choice of its selectivity layer, and its graph attention."""

    kind: ClassVar[str] = "beam"
    explains_any_ranking: ClassVar[bool] = False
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
    def truth_fell_at(self) -> BeamLevel | None:
        lost = (level for level in self.levels if level.truth and level.truth not in level.cells[level.kept])
        return next(lost, None)


@dataclass(frozen=True, kw_only=True)
class DisentangledExplanation(Explanation):
    """DisenPOI's attention and representations in each branch."""

    kind: ClassVar[str] = "disentangled"
    attention: dict[str, np.ndarray]
    """For each branch, [K, T] the signed weight of each check-in for each candidate."""
    vectors: dict[str, np.ndarray]
    """The two representations, with the top-1 prediction as the candidate, and their proxies, after projection."""
    shares: dict[str, np.ndarray]
    """For each branch, [K, T] each check-in's signed contribution to each candidate's score."""
    from_candidate: np.ndarray
    """[K] the rest of each score, which comes from the candidate's own embeddings and the biases."""


@dataclass(frozen=True, kw_only=True)
class RevisitExplanation(Explanation):
    """The revisit model's probabilities of repeating each past check-in, and of exploring."""

    kind: ClassVar[str] = "revisit"
    explains_any_ranking: ClassVar[bool] = False
    repeat: np.ndarray
    """[T] the probability of repeating each check-in."""
    somewhere_new: float
    from_new: np.ndarray
    """[K] the part of each score that comes from exploring."""
