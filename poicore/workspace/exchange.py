"""A split as files, for a model in any code."""

from pathlib import Path

import numpy as np
import pandas as pd

from poicore import storage, text
from poicore.data.assignment import trajectories
from poicore.data.dataset import NO_PART, PARTS, TEST
from poicore.data.split import Split
from poicore.workspace.store import Store


def _popular_list(split: Split, row: int) -> pd.DataFrame:
    dataset, pois = split.dataset, split.candidates
    if split.protocol.new_places:
        pois = pois[~split.had_visited(np.full(len(pois), row), pois)]
    pois = pois[np.argsort(-split.popularity[pois], kind="stable")[:3]]
    case = {"user": dataset.users[dataset.user[row]], "step": dataset.step[row]}
    listed = {"rank": np.arange(1, len(pois) + 1), "poi": dataset.poi_ids.take(pois), "score": split.popularity[pois]}
    return pd.DataFrame(case | listed | {"split": split.id})


def split_files(split: Split) -> dict[str, bytes]:
    split.require_targets()
    dataset, verdict = split.dataset, split.assignment
    rows = dataset.checkins.assign(user_index=dataset.user, poi_index=split.candidate_number[dataset.poi])
    rows = rows[["user", "user_index", "step", "poi", "poi_index", "time", "local_time", "category"]].assign(
        trajectory=-1
    )
    rows.loc[split.rows, "trajectory"] = trajectories(dataset, split.rows, split.protocol)
    targets = rows.assign(part=np.array(PARTS)[verdict.target])[verdict.target != NO_PART]
    targets = targets[[*targets.columns.drop(["category", "trajectory"]), "category", "trajectory"]]
    pois = dataset.pois.take(split.candidates)
    pois.insert(1, "poi_index", np.arange(len(pois)))
    # Validation targets that `given` borrows from the training part must not be trained on.
    parts = np.where(verdict.target == NO_PART, verdict.part, verdict.target)
    tables = {
        **{part: rows[parts == number] for number, part in enumerate(PARTS)},
        "targets": targets,
        "pois": pois,
        "predictions-example": pd.concat([_popular_list(split, row) for row in split.targets(TEST)[:2]]),
    }
    about = {"split": split.id, "dataset": dataset.name, "protocol": split.protocol.model_dump(), **split.statistics}
    return {f"{name}.csv": text.csv_bytes(table) for name, table in tables.items()} | {
        "split.json": storage.record_bytes(about)
    }


def export_split(store: Store, split: Split, folder: Path) -> None:
    files = split_files(split)
    store.add_split(split)
    storage.write_together(folder, files)
