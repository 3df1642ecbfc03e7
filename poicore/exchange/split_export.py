"""A split as files, for a model in any code."""

import numpy as np
import pandas as pd

from poicore import storage, text
from poicore.data.dataset import NO_PART, PARTS, TEST
from poicore.data.split import Split


def _example_predictions(split: Split, length: int = 3) -> pd.DataFrame:
    """The most popular POIs that each test target ranks."""
    dataset, rows, lists = split.dataset, split.targets(TEST), []
    listed = np.zeros(len(rows), int)
    for poi in split.candidates[np.argsort(-split.popularity[split.candidates], kind="stable")]:
        if not len(short := np.flatnonzero(listed < length)):
            break
        if split.protocol.new_places:
            short = short[~split.had_visited(rows[short], np.full(len(short), poi))]
        listed[short] += 1
        lists.append(pd.DataFrame({"row": rows[short], "rank": listed[short], "poi": poi}))
    row, rank, pois = pd.concat(lists).sort_values(["row", "rank"]).to_numpy().T
    case = {"user": dataset.users.take(dataset.user[row]), "step": dataset.step[row], "rank": rank}
    return pd.DataFrame(case | {"poi": dataset.poi_ids.take(pois), "score": split.popularity[pois], "split": split.id})


def split_files(split: Split) -> dict[str, bytes]:
    split.require_targets()
    dataset, assignment = split.dataset, split.assignment
    rows = dataset.checkins.assign(user_index=dataset.user, poi_index=split.candidate_number[dataset.poi])
    rows = rows[["user", "user_index", "step", "poi", "poi_index", "time", "local_time", "category"]].assign(
        trajectory=split.trajectory
    )
    targets = rows.assign(part=np.array(PARTS)[assignment.target])[assignment.target != NO_PART]
    targets = targets[[*targets.columns.drop(["category", "trajectory"]), "category", "trajectory"]]
    pois = dataset.pois.take(split.candidates)
    pois.insert(1, "poi_index", np.arange(len(pois)))
    # Validation targets that `given` borrows from the training set must not be trained on.
    parts = np.where(assignment.target == NO_PART, assignment.part, assignment.target)
    tables = {
        **{part: rows[parts == number] for number, part in enumerate(PARTS)},
        "targets": targets,
        "pois": pois,
        "predictions-example": _example_predictions(split),
    }
    about = {"split": split.id, "dataset": dataset.name, "protocol": split.protocol.model_dump(), **split.statistics}
    return {f"{name}.csv": text.csv_bytes(table) for name, table in tables.items()} | {
        "split.json": storage.record_bytes(about)
    }
