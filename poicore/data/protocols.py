"""The rules that filter a dataset and choose its training, validation and test targets."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from poicore.data.dataset import HOUR, NO_PART, TEST, TRAIN, VALIDATION, Dataset
from poicore.errors import PoicoreError, bad_settings

ProtocolName = Literal["chronological", "leave-last", "given", "getnext"]
PROTOCOL_NAMES: tuple[ProtocolName, ...] = get_args(ProtocolName)
# Part of every split's id. Raise it when a rule changes, so that old and new runs are never compared.
RULES_VERSION = 1
USUAL_MINIMUM = 10
DESCRIPTIONS = {
    "chronological": "each user's first 80% of check-ins train, the next 10% validate and the last 10% test",
    "leave-last": "each user's last check-in tests, the one before it validates and the rest train",
    "given": "the parts are those given with the data",
    "getnext": "all check-ins are cut in time order at 80% and 90% and into trajectories at long gaps, and only "
    "targets whose user and POI occur in training are scored",
}
HISTORIES = {"all": "all of the user's earlier check-ins", "trajectory": "only the current trajectory"}
_AS_PUBLISHED = {"name": "given", "last_only": True, "known_only": True}
# Short for a protocol with some settings, for the files that those papers released.
PAPER_PROTOCOLS: dict[str, dict[str, Any]] = {
    "getnext-paper": _AS_PUBLISHED | {"history": "trajectory"},
    "sthgcn-paper": _AS_PUBLISHED,
}
PROTOCOL_CHOICES = (*PROTOCOL_NAMES, *PAPER_PROTOCOLS)
DESCRIPTIONS |= {
    name: "the parts are those given, each trajectory's last check-in is scored, only the users and POIs of training "
    f"count, and models read {HISTORIES[settings.get('history', 'all')]}"
    for name, settings in PAPER_PROTOCOLS.items()
}
PAPERS_OFFER = (
    "To compare with published figures, choose the protocol getnext-paper, where models read only the current "
    "trajectory, or sthgcn-paper, where they read all earlier check-ins."
)
_SWITCH_LABELS = {"new_places": "new places", "known_only": "known only"}


class Protocol(BaseModel):
    """A protocol's `name` and its `settings`: `min_poi`, `min_user`, `last_only`, `gap_hours`, `train_fraction`,
    `new_places`, `known_only`, `history` and `min_trajectory`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: ProtocolName = "chronological"
    min_poi: int = Field(
        0, ge=0, title="Fewest check-ins at a POI", description="Keep POIs with at least this many check-ins."
    )
    min_user: int = Field(
        0, ge=0, title="Fewest check-ins of a user", description="Then keep users with at least this many check-ins."
    )
    last_only: bool = Field(
        False, title="Last check-ins only", description="Score only the last check-in of each trajectory."
    )
    gap_hours: float = Field(
        24.0, gt=0, title="Trajectory gap, in hours", description="A longer gap than this starts a new trajectory."
    )
    train_fraction: float = Field(
        1.0,
        gt=0,
        le=1,
        title="Share of training data",
        description="Keep only this latest fraction of each user's training check-ins.",
    )
    new_places: bool = Field(
        False,
        title="New places only",
        description="Score only first visits to a POI, and rank only POIs that the user has not visited.",
    )
    known_only: bool = Field(
        False,
        title="Known users and POIs only",
        description="Score only targets whose user and POI occur in training, and rank only those POIs.",
    )
    history: Literal["all", "trajectory"] = Field(
        "all", description="What models read before a target: all earlier check-ins, or the current trajectory."
    )
    min_trajectory: int = Field(
        0, ge=0, title="Shortest trajectory", description="Keep trajectories with at least this many check-ins."
    )

    def __init__(self, name: str = "chronological", **settings: Any) -> None:
        if name not in PROTOCOL_CHOICES:
            raise PoicoreError(
                f"The protocol cannot take the name {name!r}. Choose from {', '.join(PROTOCOL_CHOICES)}."
            )
        try:
            super().__init__(**PAPER_PROTOCOLS.get(name, {"name": name}) | settings)
        except ValidationError as error:
            raise bad_settings(error, "The protocol", type(self).model_fields) from None

    @model_validator(mode="before")
    @classmethod
    def _getnext_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("name") == "getnext":
            return {"min_poi": USUAL_MINIMUM, "min_user": USUAL_MINIMUM, "last_only": True, **values}
        return values

    def changed_settings(self) -> dict[str, Any]:
        defaults = Protocol(self.name).model_dump()
        return {key: value for key, value in self.model_dump().items() if value != defaults[key]}

    @property
    def label(self) -> str:
        """Its name, and the settings that differ from their defaults."""
        changes = self.changed_settings().items()
        return ", ".join([self.name, *(_SWITCH_LABELS.get(key, f"{key}={to}") for key, to in changes)])

    @property
    def history_text(self) -> str:
        """What models read, in words."""
        return HISTORIES[self.history]


@dataclass(frozen=True)
class Stage:
    """What is left after one of a protocol's steps."""

    step: str
    checkins: int
    users: int
    pois: int


@dataclass(frozen=True)
class Assignment:
    """A protocol's verdict on every row of a dataset."""

    part: np.ndarray
    """The row's part, or NO_PART if a filter dropped it."""
    target: np.ndarray
    """The part in which the row is a target, or NO_PART."""
    candidate: np.ndarray
    """For each POI, whether models rank it."""
    stages: list[Stage]


def parts_ignored(dataset: Dataset, remedy: str) -> str | None:
    """What to tell a user who named no protocol, if the default passes over the data's own parts."""
    if not dataset.came_split:
        return None
    ignored = f"{dataset.name!r} came with its own parts, which the default protocol, chronological, ignores. {remedy}"
    return f"{ignored} {PAPERS_OFFER}" if paper_protocols(dataset) else ignored


def paper_protocols(dataset: Dataset) -> tuple[str, ...]:
    """Those that suit it: GETNext's and STHGCN's files come with parts and with trajectories."""
    return tuple(PAPER_PROTOCOLS) if dataset.came_split and dataset.has_trajectories else ()


def positions(user: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For rows sorted by user: each row's position among its user's rows, and how many those are."""
    counts = np.bincount(user)
    return np.arange(len(user)) - (np.cumsum(counts) - counts)[user], counts[user]


def revisits(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """For each of some ascending rows, whether an earlier one has the same user and POI."""
    return (
        pd.Series(dataset.user[rows].astype(np.int64) * len(dataset.pois) + dataset.poi[rows]).duplicated().to_numpy()
    )


def assign(dataset: Dataset, protocol: Protocol) -> Assignment:
    stages = []

    def note(step: str, rows: np.ndarray) -> None:
        users, pois = (int(np.count_nonzero(np.bincount(ids[rows]))) for ids in (dataset.user, dataset.poi))
        stages.append(Stage(step, len(rows), users, pois))

    rows = np.arange(len(dataset))
    note("Imported", rows)
    for noun, ids, minimum in (("POIs", dataset.poi, protocol.min_poi), ("Users", dataset.user, protocol.min_user)):
        if minimum > 1:
            rows = rows[np.bincount(ids[rows])[ids[rows]] >= minimum]
            note(f"{noun} with {minimum} or more check-ins", rows)

    def long_enough(rows: np.ndarray, least: int) -> np.ndarray:
        rows = rows[positions(trajectories(dataset, rows, protocol))[1] >= least]
        is_own_rule = protocol.name == "getnext" and least == 2
        note(
            f"With a neighbour within {protocol.gap_hours:g} h"
            if is_own_rule
            else f"Trajectories of {least} or more check-ins",
            rows,
        )
        return rows

    if protocol.min_trajectory > 1 and protocol.name in ("chronological", "leave-last"):
        rows = long_enough(rows, protocol.min_trajectory)
    part = np.full(len(dataset), NO_PART, np.int8)
    part[rows] = _parts(dataset, rows, protocol.name)
    if protocol.name == "given" and (part[rows] == NO_PART).any():
        rows = np.flatnonzero(part != NO_PART)
        note("With a part", rows)
    if protocol.name == "getnext" or (protocol.name == "given" and protocol.min_trajectory > 1):
        rows = long_enough(rows, max(2, protocol.min_trajectory))
    ranked = rows[part[rows] == TRAIN] if protocol.known_only else rows
    candidate = np.bincount(dataset.poi[ranked], minlength=len(dataset.pois)) > 0

    # Scored targets are fixed before the training part is thinned, so that a cold-start study keeps them.
    target = np.full(len(dataset), NO_PART, np.int8)
    target[rows] = np.where(_may_be_target(dataset, rows, part[rows], protocol), part[rows], NO_PART)
    if protocol.train_fraction < 1:
        training = rows[part[rows] == TRAIN]
        position, count = positions(dataset.user[training])
        latest = np.ceil(np.round(count * protocol.train_fraction, 9))
        rows = np.setdiff1d(rows, training[position < count - latest])
        note(f"Latest {protocol.train_fraction:.0%} of training check-ins", rows)
    dropped = np.ones(len(dataset), bool)
    dropped[rows] = False
    part[dropped] = target[dropped] = NO_PART
    target[rows[positions(sequences(dataset, rows, protocol))[0] == 0]] = NO_PART
    if protocol.name == "given" and not (part == VALIDATION).any():
        target[_borrowed_validation(dataset, target)] = VALIDATION
    return Assignment(part, target, candidate, stages)


def _parts(dataset: Dataset, rows: np.ndarray, name: ProtocolName) -> np.ndarray:
    if name == "given":
        given = dataset.visits["split"].to_numpy()
        if (given == NO_PART).all():
            raise PoicoreError(
                f"{dataset.name!r} came with no parts, which the protocol 'given' needs. Import it with a split "
                "column, or as files named train, val and test, or choose another protocol."
            )
        return given[rows]
    if name == "getnext":
        place = np.argsort(np.argsort(dataset.time[rows], kind="stable"))
        return np.searchsorted([8 * len(rows) // 10, 9 * len(rows) // 10], place, side="right")
    position, count = positions(dataset.user[rows])
    validation, test = (8 * count // 10, 9 * count // 10) if name == "chronological" else (count - 2, count - 1)
    return np.select([(count < 3) | (position < validation), position < test], [TRAIN, VALIDATION], TEST)


def _trajectory_ends(dataset: Dataset, rows: np.ndarray, protocol: Protocol) -> np.ndarray:
    trajectory = dataset.visits["trajectory"].to_numpy()[rows]
    if protocol.name != "getnext" and (trajectory >= 0).any():
        cut = np.diff(trajectory) != 0
    else:
        cut = np.diff(dataset.time[rows]) > protocol.gap_hours * HOUR
    return np.r_[cut | (np.diff(dataset.user[rows]) != 0), True][: len(rows)]


def trajectories(dataset: Dataset, rows: np.ndarray, protocol: Protocol) -> np.ndarray:
    """For ascending rows, the number of each one's trajectory, from 0."""
    ends = _trajectory_ends(dataset, rows, protocol)
    if protocol.name == "given" and dataset.has_trajectories:
        # The papers' programs read each part's file by itself, so an id that is in two names two trajectories.
        ends[:-1] |= np.diff(dataset.visits["split"].to_numpy()[rows]) != 0
    return np.cumsum(ends) - ends


def sequences(dataset: Dataset, rows: np.ndarray, protocol: Protocol) -> np.ndarray:
    """For ascending rows, ascending numbers. A model reads only the earlier rows of the same number."""
    return trajectories(dataset, rows, protocol) if protocol.history == "trajectory" else dataset.user[rows]


def _may_be_target(dataset: Dataset, rows: np.ndarray, part: np.ndarray, protocol: Protocol) -> np.ndarray:
    scored = _trajectory_ends(dataset, rows, protocol) if protocol.last_only else np.ones(len(rows), bool)
    if protocol.name == "getnext" or protocol.known_only:
        for ids in (dataset.user[rows], dataset.poi[rows]):
            scored &= np.isin(ids, ids[part == TRAIN])
    scored |= part == TRAIN
    # A visit that the protocol dropped was a visit all the same.
    return scored & ~revisits(dataset, np.arange(len(dataset)))[rows] if protocol.new_places else scored


def _borrowed_validation(dataset: Dataset, target: np.ndarray) -> np.ndarray:
    """The last training target of every fifth user who has two or more."""
    training = np.flatnonzero(target == TRAIN)
    position, count = positions(dataset.user[training])
    return training[(position == count - 1) & (count >= 2)][::5]
