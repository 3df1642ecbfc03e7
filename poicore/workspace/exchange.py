"""A split out to any program, and that program's predictions back in as a run."""

from pathlib import Path

import numpy as np
import pandas as pd

from poicore import storage, text
from poicore.data.dataset import NO_PART, PARTS, TEST
from poicore.data.protocols import PROTOCOL_NAMES, Protocol
from poicore.data.reading import values
from poicore.data.reading.fields import plain
from poicore.data.reading.sources import Source, members
from poicore.data.split import Split
from poicore.errors import PoicoreError, some_of
from poicore.metrics import DEPTH, TOP_KEPT, metrics_of
from poicore.workspace.records import RunRecord
from poicore.workspace.results import NO_POI, write_results
from poicore.workspace.run import Run
from poicore.workspace.store import Store, check_name

_COLUMNS = ("user", "step", "rank", "poi", "score", "truth_rank", "split")
_REQUIRED = _COLUMNS[:4]


def split_files(split: Split) -> dict[str, bytes]:
    split.require_targets()
    dataset, verdict = split.dataset, split.assignment
    rows = dataset.checkins.assign(user_index=dataset.user, poi_index=split.candidate_number[dataset.poi])
    rows = rows[["user", "user_index", "step", "poi", "poi_index", "time", "local_time"]]
    targets = rows.assign(part=np.array(PARTS)[verdict.target])[verdict.target != NO_PART]
    pois = dataset.pois.take(split.candidates)
    pois.insert(1, "poi_index", np.arange(len(pois)))
    popular = split.candidates[np.argsort(-split.popularity[split.candidates], kind="stable")[:3]]
    example = rows.take(split.targets(TEST)[:2])[["user", "step"]].merge(
        pd.DataFrame({"rank": np.arange(1, len(popular) + 1), "poi": dataset.poi_ids.take(popular)}), "cross"
    )
    # Validation targets that `given` borrows from the training part must not be trained on.
    parts = np.where(verdict.target == NO_PART, verdict.part, verdict.target)
    tables = {
        **{part: rows[parts == number] for number, part in enumerate(PARTS)},
        "targets": targets,
        "pois": pois,
        "predictions-example": example.assign(score=np.resize(split.popularity[popular], len(example)), split=split.id),
    }
    about = {"split": split.id, "dataset": dataset.name, "protocol": split.protocol.model_dump(), **split.statistics}
    return {f"{name}.csv": text.csv_bytes(table) for name, table in tables.items()} | {
        "split.json": storage.record_bytes(about)
    }


def export_split(store: Store, split: Split, folder: Path) -> None:
    for name, data in split_files(split).items():
        storage.write_bytes(folder / name, data)
    store.add_split(split)


def import_predictions(
    store: Store, split: Split, source: Source, label: str, seed: int = 0, uses_target_time: bool = False
) -> Run:
    check_name(label, "model")
    split.require_targets()
    cells = _read(source)
    target, poi = _targets(store, split, cells), _pois(split, cells)
    rank = _whole_numbers(cells, "rank", 1)
    lengths = _list_lengths(cells, target, rank, poi, len(split.targets(TEST)))
    ranks = _truth_ranks(split, cells, target, rank, poi, lengths)

    top, scores = np.full((len(ranks), TOP_KEPT), NO_POI), np.full((len(ranks), TOP_KEPT), np.nan)
    kept = rank <= TOP_KEPT
    top[target[kept], rank[kept] - 1] = poi[kept]
    if "score" in cells:
        stated = values.numbers(cells["score"])[kept]
        scores[target[kept], rank[kept] - 1] = np.where(np.abs(stated) < np.finfo(np.float32).max, stated, np.nan)
    unreached = lengths[np.isinf(ranks) & (lengths > 0)]
    bounds = [name for name, depth in DEPTH.items() if (unreached < depth).any()]
    notes = split.warnings()
    if missing := int((lengths == 0).sum()):
        notes.append(f"{missing:,} of {len(ranks):,} test targets are missing from the file, and count as misses.")
    if bounds:
        notes.append(f"The lists are too short to give {', '.join(bounds)} exactly. Those are lower bounds.")
    record = RunRecord(
        dataset=split.dataset.name,
        dataset_id=split.dataset.id,
        split=split.id,
        protocol=split.protocol.model_dump(),
        model=label,
        title=label,
        seed=seed,
        device="unknown",
        imported=True,
        uses_target_time=uses_target_time,
        train_targets=split.statistics["train_targets"],
        test_targets=len(ranks),
        metrics=metrics_of(ranks),
        lower_bounds=bounds,
        notes=notes,
    )
    store.add_run(record, split, lambda folder: write_results(folder, ranks, top, scores, {}))
    return Run(store, record)


def _read(source: Source) -> pd.DataFrame:
    table = members(source)[0].read()
    known = {plain(column): column for column in _COLUMNS}
    cells = table.cells.rename(columns=lambda header: known.get(plain(header), header))
    cells = cells.loc[:, ~cells.columns.duplicated()]
    if missing := [column for column in _REQUIRED if column not in cells]:
        raise PoicoreError(
            f"{table.name} has no column for: {', '.join(missing)}. Predictions need {', '.join(_REQUIRED)}, as in "
            "the example that `poicore export-split` writes."
        )
    if len(table.overlong):
        raise PoicoreError(f"Line {table.overlong.index[0]} has more cells than the header. Quote text with commas.")
    if cells.empty:
        raise PoicoreError(f"{table.name} has no predictions. Write a row for each test target and rank.")
    return cells


def _refuse_lines(cells: pd.DataFrame, faulty: np.ndarray, fault: str) -> None:
    if faulty.any():
        raise PoicoreError(f"Line {cells.index[faulty.argmax()]} {fault}.")


def _whole_numbers(cells: pd.DataFrame, column: str, least: int) -> np.ndarray:
    numbers = values.numbers(cells[column])
    whole = (numbers >= least) & (numbers < 2**31) & (numbers == np.floor(numbers))
    _refuse_lines(cells, ~whole, f"has a {column} that is not a whole number from {least} up. Correct it")
    return numbers.astype(np.int64)


def _numbers_of(ids: pd.Series, known: pd.Index, noun: str) -> np.ndarray:
    numbers = known.get_indexer(ids)
    unknown = numbers < 0
    numbers[unknown] = known.get_indexer(text.without_formula_guard(values.identifiers(ids[unknown])))
    if (numbers < 0).any():
        strangers = ids[numbers < 0].unique()
        raise PoicoreError(
            f"The file has {len(strangers):,} {noun} ids that this split does not: {some_of(strangers)}. Use the ids, "
            "not the indices, of the split that `poicore export-split` wrote."
        )
    return numbers


def _pois(split: Split, cells: pd.DataFrame) -> np.ndarray:
    return split.candidates[_numbers_of(cells["poi"], split.dataset.poi_ids.take(split.candidates), "POI")]


def _targets(store: Store, split: Split, cells: pd.DataFrame) -> np.ndarray:
    """Each line's number among the test targets."""
    dataset, test = split.dataset, split.targets(TEST)

    def another_split(evidence: str) -> PoicoreError:
        return PoicoreError(
            f"This file was made for another split than {split.id} ({split.protocol.label}): {evidence}. Import it "
            "with the protocol, or the --split, that it was made for."
        )

    if "split" in cells and (others := set(cells["split"].unique()) - {split.id, "", "test"}):
        raise another_split(f"it names {some_of(sorted(others))}")
    user, step = _numbers_of(cells["user"], dataset.users, "user"), _whole_numbers(cells, "step", 0)
    rows = dataset.user_start[user] + step
    strays = (rows >= dataset.user_start[user + 1]) | ~np.isin(rows, test)
    if strays.any():
        line = cells.iloc[strays.argmax()]
        raise another_split(f"step {line['step']} of user {line['user']!r} is not a test target")
    covered = np.unique(rows)
    if len(covered) < len(test) and not ("split" in cells and (cells["split"] == split.id).any()):
        usual = [Split.of(dataset, Protocol(name)) for name in PROTOCOL_NAMES if name != "given"]
        for other in usual + [store.split(split_id, dataset) for split_id in store.split_ids(dataset.id)]:
            if np.array_equal(covered, other.targets(TEST)):
                raise another_split(f"its targets are exactly those of {other.protocol.label}")
    return np.searchsorted(test, rows)


def _list_lengths(cells: pd.DataFrame, target: np.ndarray, rank: np.ndarray, poi: np.ndarray, count: int) -> np.ndarray:
    lines = pd.DataFrame({"target": target, "rank": rank, "poi": poi})
    for column in ("rank", "poi"):
        repeats = lines.duplicated(["target", column]).to_numpy()
        _refuse_lines(cells, repeats, f"repeats a {column} of its target. List each once")
    lengths = np.bincount(target, minlength=count)
    _refuse_lines(cells, rank > lengths[target], "follows a gap in its target's ranks. Number them 1, 2, 3, ...")
    return lengths


def _truth_ranks(
    split: Split, cells: pd.DataFrame, target: np.ndarray, rank: np.ndarray, poi: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    ranks = np.full(len(lengths), np.inf)
    hit = poi == split.dataset.poi[split.targets(TEST)][target]
    ranks[target[hit]] = rank[hit]
    if "truth_rank" in cells:
        stating = (cells["truth_rank"] != "").to_numpy()
        cells, target = cells[stating], target[stating]
        stated = _whole_numbers(cells, "truth_rank", 1)
        beyond = np.isinf(ranks[target]) & (stated > lengths[target]) & (stated <= len(split.candidates))
        ranks[target[beyond]] = stated[beyond]
        _refuse_lines(cells, ranks[target] != stated, "has a truth_rank that its target's list contradicts. Correct it")
    return ranks
