"""Another program's predictions, checked and made into a run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from poicore import text
from poicore.data.dataset import TEST, VALIDATION
from poicore.data.protocols import PROTOCOL_NAMES, Protocol
from poicore.data.reading import values
from poicore.data.reading.sources import Source
from poicore.data.split import Split
from poicore.errors import Part, PoicoreError, Remedy, question, some_of
from poicore.exchange import visit_weights
from poicore.exchange.cells import numbers_of_ids, read_cells
from poicore.metrics import GAINS, NO_POI, TOP_KEPT, depth_of, metrics_of
from poicore.models.config import setting_text
from poicore.models.explanations import VisitWeights
from poicore.runs.run import Run
from poicore.store.origins import Imported, Missing, UnknownPois
from poicore.store.records import Request, RunRecord
from poicore.store.results import LISTED, VISIT_WEIGHTS_FILE, write_results
from poicore.store.store import Store, check_label, on_split

_COLUMNS = ("user", "step", "rank", "poi", "score", "truth_rank", "split", "user_index", "poi_index")
_NOUNS = {"user": "user", "poi": "POI"}


def import_request(split: Split, label: str, seed: int, settings: Mapping[str, Any] | None) -> Request:
    stated = {str(key): setting_text(value) for key, value in (settings or {}).items()}
    return Request(
        **on_split(split), origin=Imported(), model=label, title=label, seed=seed, settings=stated, device="unknown"
    )


@dataclass(frozen=True)
class _Lists:
    """The ranked lists of the validation set or the test set, with a row for each target."""

    ranks: np.ndarray
    top: np.ndarray
    scores: np.ndarray
    lengths: np.ndarray
    repeats: int

    @classmethod
    def of(
        cls, split: Split, part: int, cells: pd.DataFrame, target: np.ndarray, rank: np.ndarray, poi: np.ndarray
    ) -> "_Lists":
        rows = split.targets(part)
        if split.protocol.new_places:
            visited = split.had_visited(rows[target], poi)
            _refuse_lines(
                cells, visited, "lists a POI that its user had visited. Under new_places, rank only the others"
            )
        lengths = _list_lengths(cells, target, rank, len(rows))
        is_repeat = _repeats(target, rank, poi)
        poi = np.where(is_repeat, NO_POI, poi)
        top, scores = np.full((len(rows), TOP_KEPT), NO_POI), np.full((len(rows), TOP_KEPT), np.nan)
        kept = rank <= TOP_KEPT
        top[target[kept], rank[kept] - 1] = poi[kept]
        if "score" in cells:
            stated = values.numbers(cells["score"])[kept]
            scores[target[kept], rank[kept] - 1] = np.where(np.abs(stated) < np.finfo(np.float32).max, stated, np.nan)
        ranks = _truth_ranks(split, rows, cells, target, rank, poi, lengths)
        return cls(ranks, top, scores, lengths, int(is_repeat.sum()))

    def scored_ranks(self, part: str, missing: Missing) -> tuple[np.ndarray, list[str]]:
        """The ranks that its metrics are made from, and a note if the file lacks some of this set's targets."""
        if (is_listed := self.lengths > 0).all():
            return self.ranks, []
        count = f"{np.count_nonzero(~is_listed):,} of {len(self.ranks):,} {part} targets"
        if missing == "refuse":
            doubt = (
                f"The file has no predictions for {count}. If the model failed on them, they should count as misses. "
                "If it was run on a sample, they should be skipped, for the other models too."
            )
            raise question(doubt, "option", "missing", ["miss", "skip"])
        if missing == "miss":
            return self.ranks, [f"{count} are missing from the file, and count as misses."]
        return self.ranks[is_listed], [f"{count} are missing from the file, and are left out of its metrics."]


def import_predictions(
    store: Store,
    split: Split,
    request: Request,
    source: Source,
    uses_target_time: bool,
    unknown_pois: UnknownPois,
    weights_source: Source | None,
    missing: Missing | None,
    final: bool,
) -> Run:
    check_label(request.model)
    if missing is None:
        # A sampled split has fixed which targets count, so a file's gaps cannot be a sample of its own.
        missing = "miss" if split.protocol.test_sample else "refuse"
    if unknown_pois not in get_args(UnknownPois):
        raise PoicoreError(f"unknown_pois is {unknown_pois!r}. Give 'refuse' or 'skip'.")
    if missing not in get_args(Missing):
        raise PoicoreError(f"missing is {missing!r}. Give 'refuse', 'miss' or 'skip'.")
    split.require_targets()
    cells = read_cells(source, _COLUMNS, _COLUMNS[:4])
    _require_own_split(split, cells)
    ignores_truth_rank = final and "truth_rank" in cells
    if ignores_truth_rank:
        cells = cells.drop(columns="truth_rank")
    users = _Column.read(cells, "user", split.dataset.users)
    pois = _Column.read(cells, "poi", split.dataset.poi_ids.take(split.candidates))
    step, rank = _whole_numbers(cells, "step", 0), _whole_numbers(cells, "rank", 1)
    validation = _target_numbers(split, users.stated, step, VALIDATION)
    is_test = validation < 0
    if not is_test.any():
        raise _another_split(split, "none of its steps is a test target")
    _refuse_mix_up(split, users.of_lines(is_test), pois.of_lines(is_test), step[is_test], rank[is_test])
    target = _targets(store, split, cells[is_test], users.checked()[is_test], step[is_test])
    numbers = pois.stated if unknown_pois == "skip" and (pois.stated >= 0).any() else pois.checked()
    poi, invented = np.where(numbers < 0, NO_POI, split.candidates[numbers]), int((numbers < 0).sum())
    test = _Lists.of(split, TEST, cells[is_test], target, rank[is_test], poi[is_test])
    weights = None if weights_source is None else visit_weights.checked(split, weights_source)

    ranks, unreached = test.ranks, test.lengths[np.isinf(test.ranks) & (test.lengths > 0)]
    bounds = [name for name in GAINS if not final and (unreached < depth_of(name)).any()]
    scored, missing_notes = test.scored_ranks("test", missing)
    notes, validated = [*split.warnings(), *missing_notes], dict[str, Any]()
    repeats = test.repeats
    if not is_test.all():
        lists = _Lists.of(split, VALIDATION, cells[~is_test], validation[~is_test], rank[~is_test], poi[~is_test])
        validation_ranks, missing_notes = lists.scored_ranks("validation", missing)
        validated = {"validation_targets": len(validation_ranks), "validation_metrics": metrics_of(validation_ranks)}
        notes += missing_notes
        repeats += lists.repeats
    if invented:
        notes.append(f"{invented:,} of {len(poi):,} predictions are ids that this split lacks, and count as wrong.")
    if repeats:
        notes.append(f"{repeats:,} of {len(poi):,} predictions repeat a POI of their list, and count as wrong.")
    if final:
        ignored = " The column truth_rank is ignored." if ignores_truth_rank else ""
        notes.append(f"The lists are final, so a ground truth that is not listed counts as a miss.{ignored}")
    if bounds:
        notes.append(f"The lists are too short to give {', '.join(bounds)} exactly. Those are lower bounds.")
    skipped = len(ranks) - len(scored)
    record = RunRecord(
        **request.model_dump(exclude={"origin"}),
        origin=Imported(
            missing=missing,
            final=final,
            skipped_targets=skipped,
            unknown_pois=invented,
            repeated_pois=repeats,
            lower_bounds=bounds,
        ),
        uses_target_time=uses_target_time,
        train_targets=split.statistics["train_targets"],
        test_targets=len(ranks),
        metrics=metrics_of(scored),
        notes=notes,
        changed_settings=request.settings,
        explanation=None if weights is None else VisitWeights.kind,
        **validated,
    )

    def fill(folder: Path) -> None:
        write_results(folder, ranks, test.top, test.scores, {LISTED: test.lengths > 0})
        if weights is not None:
            weights.to_parquet(folder / VISIT_WEIGHTS_FILE, index=False)

    store.add_run(record, split, fill)
    return Run(store, record)


def _refuse_lines(cells: pd.DataFrame, faulty: np.ndarray, fault: str) -> None:
    if faulty.any():
        raise PoicoreError(f"Line {cells.index[faulty.argmax()]} {fault}.")


def _whole_numbers(cells: pd.DataFrame, column: str, least: int) -> np.ndarray:
    numbers = values.numbers(cells[column])
    whole = (numbers >= least) & (numbers < 2**31) & (numbers == np.floor(numbers))
    _refuse_lines(cells, ~whole, f"has a {column} that is not a whole number from {least} up. Correct it")
    return numbers.astype(np.int64)


@dataclass(frozen=True)
class _Column:
    """Users or POIs, read both as ids and as indices. -1 stands for a value that the split does not have."""

    field: str
    header: str
    cells: pd.Series
    stated: np.ndarray
    """As the header says."""
    mistaken: np.ndarray | None
    """The other way, if every value could be meant so."""

    @classmethod
    def read(cls, cells: pd.DataFrame, field: str, known: pd.Index) -> "_Column":
        as_ids = partial(numbers_of_ids, known=known)

        def as_indices(column: pd.Series) -> np.ndarray:
            return pd.RangeIndex(len(known)).get_indexer(values.numbers(column))

        index = f"{field}_index"
        header, ways = (field, (as_ids, as_indices)) if field in cells else (index, (as_indices, as_ids))
        stated, other = (way(cells[header]) for way in ways)
        confirmed = header == field and index in cells and np.array_equal(stated, as_indices(cells[index]))
        return cls(field, header, cells[header], stated, None if confirmed or (other < 0).any() else other)

    def of_lines(self, kept: np.ndarray) -> "_Column":
        mistaken = None if self.mistaken is None else self.mistaken[kept]
        return replace(self, cells=self.cells[kept], stated=self.stated[kept], mistaken=mistaken)

    @property
    def readings(self) -> list[np.ndarray]:
        return [self.stated] if self.mistaken is None else [self.stated, self.mistaken]

    @property
    def mix_up(self) -> str:
        holds, name = ("indices", f"{self.field}_index") if self.header == self.field else ("ids", self.field)
        return f"The column {self.header} seems to hold {_NOUNS[self.field]} {holds}. Name it {name}."

    def checked(self) -> np.ndarray:
        if (self.stated < 0).any():
            unknown, kind = self.cells[self.stated < 0].unique(), "ids" if self.header == self.field else "indices"
            remedy = "Use those in the exported split." if self.mistaken is None else self.mix_up
            skipping: list[Part] = [
                " To count them as wrong predictions, ",
                Remedy("option", "unknown_pois", "skip"),
                ".",
            ]
            raise PoicoreError(
                f"The file has {len(unknown):,} {_NOUNS[self.field]} {kind} that this split does not: "
                f"{some_of(unknown)}. {remedy}",
                *(skipping if self.field == "poi" and self.mistaken is None else []),
            )
        return self.stated


def _target_numbers(split: Split, user: np.ndarray, step: np.ndarray, part: int = TEST) -> np.ndarray:
    """Each line's number among the targets of one set, or -1."""
    rows = split.dataset.user_start[user] + step
    own = (user >= 0) & (rows < split.dataset.user_start[user + 1])
    return np.where(own, pd.Index(split.targets(part)).get_indexer(rows), -1)


def _refuse_mix_up(split: Split, users: _Column, pois: _Column, step: np.ndarray, rank: np.ndarray) -> None:
    """Refuse indices in place of ids, or the reverse. Where ids are small numbers, only the MRR can tell them apart."""
    truth = split.candidate_number[split.dataset.poi[split.targets(TEST)]]
    targets = [_target_numbers(split, user, step) for user in users.readings]
    if (targets[0] < 0).any():
        if (targets[-1] >= 0).all():
            raise PoicoreError(f"{users.mix_up} Only then are all of the steps test targets.")
        return

    def gains(target: np.ndarray, poi: np.ndarray) -> np.ndarray:
        hit = (target >= 0) & (poi == truth[target])
        found = np.zeros(len(truth))
        np.maximum.at(found, target[hit], 1 / rank[hit])
        return found

    stated = gains(targets[0], pois.stated)
    readings = [(target, poi) for target, poi in product(targets, pois.readings) if (target >= 0).all()]
    target, poi = max(readings, key=lambda reading: gains(*reading).sum())
    best = gains(target, poi)
    # Twice as good, and by four standard errors.
    if best.sum() > 2 * stated.sum() and (best - stated).sum() > 4 * np.linalg.norm(best - stated):
        causes = text.that_hold({users.mix_up: target is not targets[0], pois.mix_up: poi is not pois.stated})
        raise PoicoreError(
            f"{' '.join(causes)} The lists then score MRR {best.mean():.3f}, and as written {stated.mean():.3f}. "
            "If the file is correct, give ids and indices side by side, as the exported split does."
        )


def _another_split(split: Split, evidence: str) -> PoicoreError:
    return PoicoreError(
        f"This file was made for another split than {split.id} ({split.protocol.label}): {evidence}. Import it "
        "with the protocol, or the split's id, that it was made for."
    )


def _require_own_split(split: Split, cells: pd.DataFrame) -> None:
    if "split" in cells and (others := set(cells["split"].unique()) - {split.id, "", "test", "validation"}):
        raise _another_split(split, f"it names {some_of(sorted(others))}")


def _targets(store: Store, split: Split, cells: pd.DataFrame, user: np.ndarray, step: np.ndarray) -> np.ndarray:
    dataset, test, target = split.dataset, split.targets(TEST), _target_numbers(split, user, step)
    if (target < 0).any():
        line = (target < 0).argmax()
        raise _another_split(
            split, f"step {step[line]} of user {dataset.users[user[line]]!r} is not a test target, nor a validation one"
        )
    covered = test[np.unique(target)]
    if len(covered) < len(test) and not ("split" in cells and (cells["split"] == split.id).any()):
        usual = [Split.of(dataset, Protocol(name)) for name in PROTOCOL_NAMES if name != "given"]
        for other in usual + [store.split(split_id, dataset) for split_id in store.split_ids(dataset.id)]:
            if np.array_equal(covered, other.targets(TEST)):
                raise _another_split(split, f"its targets are exactly those of {other.protocol.label}")
    return target


def _repeats(target: np.ndarray, rank: np.ndarray, poi: np.ndarray) -> np.ndarray:
    """Mark the lines whose POI has a better rank in the same list, in whatever order the lines come."""
    best = pd.Series(rank).groupby([target, poi]).transform("min").to_numpy()
    return (rank > best) & (poi != NO_POI)


def _list_lengths(cells: pd.DataFrame, target: np.ndarray, rank: np.ndarray, count: int) -> np.ndarray:
    is_taken = pd.DataFrame({"target": target, "rank": rank}).duplicated().to_numpy()
    _refuse_lines(cells, is_taken, "repeats a rank of its target. List each once")
    lengths = np.bincount(target, minlength=count)
    _refuse_lines(cells, rank > lengths[target], "follows a gap in its target's ranks. Number them 1, 2, 3, ...")
    return lengths


def _truth_ranks(
    split: Split,
    rows: np.ndarray,
    cells: pd.DataFrame,
    target: np.ndarray,
    rank: np.ndarray,
    poi: np.ndarray,
    lengths: np.ndarray,
) -> np.ndarray:
    ranks = np.full(len(lengths), np.inf)
    hit = poi == split.dataset.poi[rows][target]
    ranks[target[hit]] = rank[hit]
    if "truth_rank" in cells:
        stating = (cells["truth_rank"] != "").to_numpy()
        cells, target = cells[stating], target[stating]
        stated = _whole_numbers(cells, "truth_rank", 1)
        beyond = np.isinf(ranks[target]) & (stated > lengths[target]) & (stated <= len(split.candidates))
        ranks[target[beyond]] = stated[beyond]
        _refuse_lines(cells, ranks[target] != stated, "has a truth_rank that its target's list contradicts. Correct it")
    return ranks
