"""The table of dataset statistics, after each protocol's filters."""

import numpy as np
import pandas as pd

from poicore.data.assignment import trajectories
from poicore.data.split import Split
from poicore.report.labels import merged_sentences
from poicore.report.tables.spec import TableSpec
from poicore.report.tables.table import Cell, Table, number_cell

# Each field's title and format, in blocks.
_FIELDS = (
    {
        "users": ("Users", ","),
        "pois": ("POIs", ","),
        "categories": ("Categories", ","),
        "checkins": ("Check-ins", ","),
        "trajectories": ("Trajectories", ","),
        "sparsity": ("Sparsity", ".2%"),
        "revisits": ("Revisits", ".1%"),
    },
    {
        "train_targets": ("Training instances", ","),
        "validation_targets": ("Validation instances", ","),
        "test_targets": ("Test instances", ","),
        "test_revisits": ("Revisits in test set", ".1%"),
    },
)


def _statistics(split: Split) -> dict[str, float | None]:
    data, rows = split.dataset, split.rows
    counts = split.statistics
    pois = np.unique(data.poi[rows])
    revisit = split.revisit[rows]
    return counts | {
        "pois": len(pois),
        "categories": len(set(data.places(pois)["category"]) - {""}) or None,
        "trajectories": int(trajectories(data, rows, split.protocol)[-1]) + 1,
        # Each first visit is one user-POI pair.
        "sparsity": 1 - np.count_nonzero(~revisit) / (counts["users"] * len(pois)),
        "revisits": float(revisit.mean()),
        "test_revisits": counts["revisit_share"],
    }


def _trajectory_rule(split: Split) -> str:
    if split.dataset.has_trajectories and split.protocol.name != "getnext":
        return "Trajectories are those given with the data."
    return f"Trajectories are split at gaps of more than {split.protocol.gap_hours:g} hours."


def datasets_table(spec: TableSpec) -> Table:
    splits = [each.split for each in spec.comparisons]
    found = list(map(_statistics, splits))
    blocks = [
        [[Cell(title), *(number_cell(own[key], form) for own in found)] for key, (title, form) in block.items()]
        for block in _FIELDS
    ]
    rules = merged_sentences(spec.comparisons, {n: [_trajectory_rule(split)] for n, split in enumerate(splits)})
    caption = (
        "Dataset statistics after any filtering. Sparsity is the share of user-POI pairs that have no check-in. A "
        f"revisit is a check-in at a POI that the user has visited before. {' '.join(rules)}"
    )
    data = [spec.csv_fields(n) | {key: own[key] for block in _FIELDS for key in block} for n, own in enumerate(found)]
    notes = spec.notes(lambda comparison: comparison.split.warnings())
    return Table(spec.label, caption, ["Dataset"], spec.headings, [""], blocks, pd.DataFrame(data), notes, "r")
