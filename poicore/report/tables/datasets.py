"""The table of dataset statistics, after each protocol's filters."""

import numpy as np
import pandas as pd

from poicore.data.assignment import trajectories
from poicore.data.split import Split
from poicore.report.budgets import on_each
from poicore.report.tables.request import Wanted
from poicore.report.tables.table import Cell, Table

# Each field's title and form, in blocks.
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
        "train_targets": ("Training targets", ","),
        "validation_targets": ("Validation targets", ","),
        "test_targets": ("Test targets", ","),
        "test_revisits": ("Revisits in test", ".1%"),
    },
)


def _statistics(split: Split) -> dict[str, float | None]:
    data, rows, counts = split.dataset, split.rows, split.statistics
    pois, revisit = np.unique(data.poi[rows]), split.revisit[rows]
    return counts | {
        "pois": len(pois),
        "categories": len(set(data.places(pois)["category"]) - {""}) or None,
        "trajectories": int(trajectories(data, rows, split.protocol)[-1]) + 1,
        # A check-in that is no revisit is one pair of a user and a POI.
        "sparsity": 1 - np.count_nonzero(~revisit) / (counts["users"] * len(pois)),
        "revisits": float(revisit.mean()),
        "test_revisits": counts["revisit_share"],
    }


def _trajectory_rule(split: Split) -> str:
    if split.dataset.has_trajectories and split.protocol.name != "getnext":
        return "Trajectories are those that came with the data."
    return f"Trajectories are cut at gaps of over {split.protocol.gap_hours:g} hours."


def datasets_table(wanted: Wanted) -> Table:
    splits = [each.split for each in wanted.comparisons]
    found = list(map(_statistics, splits))
    blocks = [
        [
            [Cell(title), *(Cell() if own[key] is None else Cell(format(own[key], form)) for own in found)]
            for key, (title, form) in block.items()
        ]
        for block in _FIELDS
    ]
    rules = on_each(wanted.comparisons, {n: [_trajectory_rule(split)] for n, split in enumerate(splits)})
    caption = (
        "The data, after any filters. Sparsity is the share of pairs of a user and a POI that have no check-in. A "
        f"revisit is a check-in at a POI that the user has been to before. {' '.join(rules)}"
    )
    data = [wanted.about(n) | {key: own[key] for block in _FIELDS for key in block} for n, own in enumerate(found)]
    notes = wanted.placed_notes(lambda comparison: comparison.split.warnings())
    return Table(wanted.label, caption, ["Dataset"], wanted.groups(), blocks, pd.DataFrame(data), notes, "r")
