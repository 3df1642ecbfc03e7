"""The table of dataset statistics, after each protocol's filters."""

import numpy as np
import pandas as pd

from poicore.data.assignment import trajectories
from poicore.data.split import Split
from poicore.report.labels import merged_sentences
from poicore.report.selection import Selection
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
        return "A trajectory is a session of check-ins, as given with the data."
    return f"A trajectory is a sequence of check-ins with gaps of at most {split.protocol.gap_hours:g} hours."


def datasets_table(selection: Selection) -> Table:
    splits = [each.split for each in selection.comparisons]
    found = list(map(_statistics, splits))
    blocks = [
        [[Cell(title), *(number_cell(own[key], form) for own in found)] for key, (title, form) in block.items()]
        for block in _FIELDS
    ]
    rules = merged_sentences(selection.comparisons, {n: [_trajectory_rule(split)] for n, split in enumerate(splits)})
    is_filtered = any(len(split.rows) < len(split.dataset) for split in splits)
    caption = (
        f"Dataset statistics{' after filtering' * is_filtered}. Sparsity is the share of user-POI pairs that have no "
        "check-in. A revisit is a check-in at a POI that the user has visited before. A user's first check-in has no "
        f"history, and so is not an instance. {' '.join(rules)}"
    )
    data = [
        selection.csv_fields(n) | {key: own[key] for block in _FIELDS for key in block} for n, own in enumerate(found)
    ]
    notes = [selection.on(n, note) for n, split in enumerate(splits) for note in split.warnings()]
    return Table(
        selection.label("datasets"),
        caption,
        ["Dataset"],
        selection.headings,
        [""],
        blocks,
        pd.DataFrame(data),
        notes,
        "r",
    )
