"""The assignment of a dataset's check-ins to the training, validation and test sets, by a protocol's rules."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from poicore.data.dataset import HOUR, NO_PART, TEST, TRAIN, VALIDATION, Dataset
from poicore.data.protocols import Protocol, ProtocolName
from poicore.errors import PoicoreError


@dataclass(frozen=True)
class Stage:
    """The size of the data after one of a protocol's filters."""

    step: str
    checkins: int
    users: int
    pois: int


@dataclass(frozen=True)
class Assignment:
    """The set, or `part`, to which a protocol assigns each row of a dataset."""

    part: np.ndarray
    """Each row's set, or NO_PART if a filter dropped it."""
    target: np.ndarray
    """The set in which each row is a target, or NO_PART."""
    candidate: np.ndarray
    """For each POI, whether models rank it."""
    stages: list[Stage]


def positions(user: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's position among its user's rows, and the number of those. The rows are sorted by user."""
    counts = np.bincount(user)
    return np.arange(len(user)) - (np.cumsum(counts) - counts)[user], counts[user]


def revisits(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Mark the ascending rows whose user and POI occur together in an earlier one."""
    return pd.Index(dataset.user[rows].astype(np.int64) * len(dataset.pois) + dataset.poi[rows]).duplicated()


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
        note(f"Trajectories of {least} or more check-ins", rows)
        return rows

    if protocol.min_trajectory > 1 and protocol.name in ("chronological", "leave-last"):
        rows = long_enough(rows, protocol.min_trajectory)
    part = np.full(len(dataset), NO_PART, np.int8)
    part[rows] = _parts(dataset, rows, protocol.name)
    if protocol.name == "given" and (part[rows] == NO_PART).any():
        rows = np.flatnonzero(part != NO_PART)
        note("In a training, validation or test set", rows)
    if protocol.name == "getnext" or (protocol.name == "given" and protocol.min_trajectory > 1):
        rows = long_enough(rows, max(2, protocol.min_trajectory))
    ranked = rows[part[rows] == TRAIN] if protocol.known_only else rows
    candidate = np.bincount(dataset.poi[ranked], minlength=len(dataset.pois)) > 0

    # Targets are chosen before the training set is reduced, so that a cold-start study keeps them.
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
        borrowed = _borrowed_validation(dataset, target)
        target[borrowed] = VALIDATION
        # Later training check-ins, which are not targets, would show the model the validation target's future.
        first = np.full(len(dataset.users), len(dataset))
        first[dataset.user[borrowed]] = borrowed
        part[(part == TRAIN) & (np.arange(len(dataset)) >= first[dataset.user])] = VALIDATION
    if protocol.test_sample:
        target[_in_random_order(dataset, np.flatnonzero(target == TEST))[protocol.test_sample :]] = NO_PART
    return Assignment(part, target, candidate, stages)


def _in_random_order(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Sort rows by a hash of their user and step. A random generator's stream could change with NumPy's version."""
    cases = zip(dataset.users.take(dataset.user[rows]).tolist(), dataset.step[rows].tolist(), strict=True)
    digests = [hashlib.sha256(f"{user}:{step}".encode()).digest() for user, step in cases]
    return rows[sorted(range(len(rows)), key=digests.__getitem__)]


def _parts(dataset: Dataset, rows: np.ndarray, name: ProtocolName) -> np.ndarray:
    if name == "given":
        given = dataset.visits["split"].to_numpy()
        if (given == NO_PART).all():
            raise PoicoreError(
                f"{dataset.name!r} came with no split, which the protocol 'given' needs. Import it with a split "
                "column, or as files named train, val and test, or choose another protocol."
            )
        return given[rows]
    if name == "getnext":
        rank = np.argsort(np.argsort(dataset.time[rows], kind="stable"))
        return np.searchsorted([8 * len(rows) // 10, 9 * len(rows) // 10], rank, side="right")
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
    """Number the trajectories of ascending rows, from 0."""
    ends = _trajectory_ends(dataset, rows, protocol)
    if protocol.name == "given" and dataset.has_trajectories:
        # The papers' programs read each set's file by itself, so an id that is in two sets names two trajectories.
        ends[:-1] |= np.diff(dataset.visits["split"].to_numpy()[rows]) != 0
    return np.cumsum(ends) - ends


def sequences(dataset: Dataset, rows: np.ndarray, protocol: Protocol) -> np.ndarray:
    """Number the sequences of ascending rows. A model reads only the earlier rows of a target's sequence."""
    return trajectories(dataset, rows, protocol) if protocol.history == "trajectory" else dataset.user[rows]


def _may_be_target(dataset: Dataset, rows: np.ndarray, part: np.ndarray, protocol: Protocol) -> np.ndarray:
    scored = _trajectory_ends(dataset, rows, protocol) if protocol.last_only else np.ones(len(rows), bool)
    if protocol.name == "getnext" or protocol.known_only:
        for ids in (dataset.user[rows], dataset.poi[rows]):
            scored &= np.isin(ids, ids[part == TRAIN])
    scored |= part == TRAIN
    # A return to a POI is a revisit even if the protocol dropped the earlier check-in.
    return scored & ~revisits(dataset, np.arange(len(dataset)))[rows] if protocol.new_places else scored


def _borrowed_validation(dataset: Dataset, target: np.ndarray) -> np.ndarray:
    """Return the last training target of every fifth user who has two or more."""
    training = np.flatnonzero(target == TRAIN)
    position, count = positions(dataset.user[training])
    return training[(position == count - 1) & (count >= 2)][::5]
