"""A protocol applied to a dataset."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from poicore import storage
from poicore.data.assignment import Assignment, Stage, assign, revisits, sequences, trajectories
from poicore.data.dataset import NO_PART, POI_COLUMNS, TEST, TRAIN, VALIDATION, Dataset
from poicore.data.protocols import USUAL_MINIMUM, Protocol
from poicore.errors import PoicoreError, Unsound

SPLIT_FILES = ("split.json", "rows.parquet", "pois.parquet")
FEW_TARGETS = 200
FILTER_OFFER = (
    "This data is long-tailed: many POIs are visited too rarely to learn from. Most papers keep POIs, then users, with "
    f"{USUAL_MINIMUM} or more check-ins."
)
_LONG_TAIL_SHARE = 0.1
_VISITED_ONCE_SHARE = 0.25


def _numbered(chosen: np.ndarray) -> np.ndarray:
    return np.where(chosen, np.cumsum(chosen) - 1, -1)


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """The check-ins that a protocol keeps, and its targets. Rows are those of the dataset."""

    dataset: Dataset
    protocol: Protocol
    assignment: Assignment
    rules_version: int = 1
    """Part of the id. A change of rule raises it for the splits that it affects, so that their runs are not mixed."""

    @classmethod
    def of(cls, dataset: Dataset, protocol: Protocol) -> "Split":
        split = cls(dataset, protocol := protocol.on(dataset), assign(dataset, protocol))
        return replace(split, rules_version=2) if len(split.borrowed_rows) else split

    def __repr__(self) -> str:
        return f"Split({self.id}: {self.dataset.name!r} under {self.protocol.label})"

    @cached_property
    def id(self) -> str:
        """A hash of the dataset's id and the protocol."""
        defining = [self.dataset.id, self.protocol.name, self.protocol.changed_settings(), self.rules_version]
        return hashlib.sha256(json.dumps(defining, sort_keys=True).encode()).hexdigest()[:10]

    @cached_property
    def rows(self) -> np.ndarray:
        """The rows that the filters kept."""
        return np.flatnonzero(self.assignment.part != NO_PART)

    @property
    def borrowed_rows(self) -> np.ndarray:
        """Under `given`, the rows that came as training check-ins and were moved to the validation set."""
        is_moved = (self.assignment.part == VALIDATION) & (self.dataset.visits["split"].to_numpy() == TRAIN)
        return np.flatnonzero(is_moved & (self.protocol.name == "given"))

    @cached_property
    def candidates(self) -> np.ndarray:
        """The dataset's numbers of the POIs that are ranked."""
        return np.flatnonzero(self.assignment.candidate)

    @cached_property
    def candidate_number(self) -> np.ndarray:
        """For each of the dataset's POIs, its number among the candidates, or -1."""
        return _numbered(self.assignment.candidate)

    @cached_property
    def catalogue_number(self) -> np.ndarray:
        """For each of the dataset's POIs, its number in a model, or -1. A history may hold POIs that are not ranked."""
        is_visited = np.bincount(self.dataset.poi[self.rows], minlength=len(self.dataset.pois)) > 0
        return _numbered(self.assignment.candidate | is_visited)

    @property
    def catalogue_pois(self) -> np.ndarray:
        return np.flatnonzero(self.catalogue_number >= 0)

    def unranked(self, poi_ids: np.ndarray | pd.Index) -> np.ndarray | None:
        """Mark the POIs of a model that `known_only` leaves out of every ranking."""
        if not self.protocol.known_only:
            return None
        return ~pd.Index(poi_ids).isin(self.dataset.poi_ids.take(self.candidates))

    @cached_property
    def history_start(self) -> np.ndarray:
        """For each kept row, the first row that models may read before it."""
        numbers, start = sequences(self.dataset, self.rows, self.protocol), np.arange(len(self.dataset))
        start[self.rows] = self.rows[np.searchsorted(numbers, numbers)]
        return start

    @cached_property
    def trajectory(self) -> np.ndarray:
        """For each kept row, the number of its trajectory."""
        numbers = np.full(len(self.dataset), -1)
        numbers[self.rows] = trajectories(self.dataset, self.rows, self.protocol)
        return numbers

    @cached_property
    def popularity(self) -> np.ndarray:
        """The number of training check-ins at each of the dataset's POIs."""
        return np.bincount(self.dataset.poi[self.assignment.part == TRAIN], minlength=len(self.dataset.pois))

    @cached_property
    def revisit(self) -> np.ndarray:
        """For each row, whether its POI is in its history."""
        revisit = np.zeros(len(self.dataset), bool)
        revisit[self.rows] = revisits(self.dataset, self.rows)
        return revisit

    def had_visited(self, rows: np.ndarray, pois: np.ndarray) -> np.ndarray:
        """Return, for pairs of a row and a POI, whether the POI is in the row's history."""
        dataset, firsts = self.dataset, self.rows[~self.revisit[self.rows]]
        known = pd.MultiIndex.from_arrays([dataset.user[firsts], dataset.poi[firsts]])
        at = known.get_indexer(pd.MultiIndex.from_arrays([dataset.user[rows], pois]))
        return (at >= 0) & (firsts[at] < rows)

    @property
    def ranked_pois(self) -> str:
        """A phrase that says which POIs models rank."""
        count = f"{len(self.candidates):,} POIs{' that occur in training' if self.protocol.known_only else ''}"
        return f"those of the {count} that the user has not visited" if self.protocol.new_places else f"all {count}"

    def widened(self, pois: pd.DataFrame) -> "Split":
        """Add POIs to the same check-ins, to show the cases of a model that also ranks POIs of another dataset."""
        numbers = self.dataset.poi_ids.get_indexer(pois["poi"])
        are_ranked = not self.protocol.known_only
        if (numbers >= 0).all() and (self.assignment.candidate[numbers].all() or not are_ranked):
            return self
        table = pd.concat([self.dataset.pois, pois.loc[numbers < 0]], ignore_index=True)[list(POI_COLUMNS)]
        added = len(table) - len(self.dataset.pois)
        candidate = np.pad(self.assignment.candidate, (0, added), constant_values=are_ranked)
        candidate[numbers[numbers >= 0]] |= are_ranked
        dataset = replace(self.dataset, pois=table, stands_for=self.dataset.id)
        return replace(self, dataset=dataset, assignment=replace(self.assignment, candidate=candidate))

    def without_validation_targets(self, left_out: np.ndarray) -> "Split":
        """Return the same split, in which the rows that are `left_out` are not validation targets."""
        target = self.assignment.target
        target = np.where(left_out & (target == VALIDATION), NO_PART, target)
        return replace(self, assignment=replace(self.assignment, target=target))

    def has_parts_of(self, other: "Split") -> bool:
        own, others = self.assignment, other.assignment
        return all(np.array_equal(getattr(own, key), getattr(others, key)) for key in ("part", "target", "candidate"))

    def targets(self, part: int) -> np.ndarray:
        return np.flatnonzero(self.assignment.target == part)

    def user_rows(self, user: int) -> np.ndarray:
        return self.rows[slice(*np.searchsorted(self.rows, self.dataset.user_start[user : user + 2]))]

    @cached_property
    def statistics(self) -> dict[str, Any]:
        """The numbers of check-ins, users, POIs and targets, and the shares of revisits and of unseen POIs."""
        kept, test = self.assignment.stages[-1], self.targets(TEST)
        return {
            "checkins": kept.checkins,
            "users": kept.users,
            "pois": len(self.candidates),
            "train_targets": len(self.targets(TRAIN)),
            "validation_targets": len(self.targets(VALIDATION)),
            "test_targets": len(test),
            "revisit_share": float(self.revisit[test].mean()) if len(test) else 0.0,
            "unseen_share": float((self.popularity[self.dataset.poi[test]] == 0).mean()) if len(test) else 0.0,
        }

    def describe(self) -> str:
        """Return the statistics as sentences."""
        is_sampled = 0 < self.protocol.test_sample == self.statistics["test_targets"]
        return (
            "The split keeps {checkins:,} check-ins of {users:,} users at {pois:,} POIs: {train_targets:,} training, "
            "{validation_targets:,} validation and {test_targets:,} {sampled}test targets. Of the test targets, "
            "{revisit_share:.0%} are revisits and {unseen_share:.1%} are at POIs never seen in training."
        ).format(**self.statistics, sampled="sampled " if is_sampled else "")

    def require_targets(self, training: bool = True) -> None:
        needed = {"training": TRAIN, "test": TEST} if training else {"test": TEST}
        missing = [name for name, part in needed.items() if not len(self.targets(part))]
        given = self.dataset.visits["split"].unique() if self.protocol.name == "given" else (TRAIN, TEST)
        if absent := [name for name, part in needed.items() if part not in given]:
            raise PoicoreError(
                f"{self.dataset.name!r} came with no {' set and no '.join(absent)} set, which the protocol 'given' "
                "needs. Import all of its sets together, or choose another protocol."
            )
        if missing:
            raise PoicoreError(
                f"{self.dataset.name!r} has too little data for the protocol ({self.protocol.label}): it keeps "
                f"{len(self.rows):,} check-ins and no {' or '.join(missing)} target. Lower the filters, choose "
                "another protocol, or import users with three or more check-ins."
            )

    def warnings(self, training: bool = True) -> list[str]:
        """List the limits of results on this split. Without `training`, list only those that concern testing."""
        counts = self.statistics
        warnings = []
        if counts["test_targets"] < FEW_TARGETS:
            warnings.append(f"The test set has too few targets for reliable metrics: {counts['test_targets']}.")
        return warnings + self.limits() if training else warnings

    def limits(self) -> list[str]:
        """List the flaws of training on this split, which a paper has to state."""
        warnings = []
        if not self.statistics["validation_targets"]:
            warnings.append("There is no validation target, so models train for the full number of epochs.")
        if (self.assignment.part[self.targets(VALIDATION)] == TRAIN).any():
            warnings.append("The validation targets are also in the training set, so validation metrics are too high.")
        part, user = self.assignment.part[self.rows], self.dataset.user[self.rows]
        if ((part[1:] == TRAIN) & (part[:-1] != TRAIN) & (np.diff(user) == 0)).any():
            warnings.append("Some users have training check-ins after held-out ones, so models see their future.")
        return warnings

    def suggested_filter(self) -> "Split | None":
        """Return the split under the usual filter, if the data is long-tailed and the filter leaves enough targets."""
        visited_once = np.count_nonzero(np.bincount(self.dataset.poi[self.rows]) == 1) / max(1, len(self.candidates))
        long_tailed = self.statistics["unseen_share"] >= _LONG_TAIL_SHARE or visited_once >= _VISITED_ONCE_SHARE
        if not long_tailed or self.protocol.known_only or self.protocol.min_poi >= USUAL_MINIMUM:
            return None
        minimums = {"min_poi": USUAL_MINIMUM, "min_user": max(USUAL_MINIMUM, self.protocol.min_user)}
        filtered = Split.of(self.dataset, self.protocol.model_copy(update=minimums))
        fewest_tests = min(FEW_TARGETS, self.protocol.test_sample or FEW_TARGETS)
        enough = len(filtered.targets(TRAIN)) >= FEW_TARGETS and len(filtered.targets(TEST)) >= fewest_tests
        return filtered if enough else None


def write_split(split: Split, folder: Path) -> None:
    assignment = split.assignment
    pd.DataFrame({"part": assignment.part, "target": assignment.target}).to_parquet(
        folder / "rows.parquet", index=False
    )
    pd.DataFrame({"candidate": assignment.candidate}).to_parquet(folder / "pois.parquet", index=False)
    record = {
        "id": split.id,
        "dataset": split.dataset.id,
        "protocol": split.protocol.model_dump(),
        "rules_version": split.rules_version,
        "stages": [asdict(stage) for stage in assignment.stages],
    }
    storage.write_record(folder / "split.json", record)


def read_split(folder: Path, dataset: Dataset, what: str) -> Split:
    record = storage.read_record(folder / "split.json", what)
    rows = pd.read_parquet(folder / "rows.parquet")
    candidate = pd.read_parquet(folder / "pois.parquet")["candidate"].to_numpy(bool)
    stages = [Stage(**stage) for stage in record["stages"]]
    assignment = Assignment(rows["part"].to_numpy(np.int8), rows["target"].to_numpy(np.int8), candidate, stages)
    split = Split(dataset, Protocol(**record["protocol"]), assignment, record["rules_version"])
    if (split.id, len(rows), len(candidate)) != (record["id"], len(dataset), len(dataset.pois)):
        raise Unsound("the split does not belong to its dataset")
    return split
