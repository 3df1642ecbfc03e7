"""The table of each model's computational cost, from what its runs recorded."""

from collections import Counter
from statistics import median
from string import ascii_lowercase

import pandas as pd

from poicore.report.selection import Selection
from poicore.report.tables.table import Cell, NothingToShow, Table, number_cell
from poicore.store.records import RunRecord

_TITLES = ("Parameters", "Epoch (s)", "Instances/s", "Memory (GB)")
_FORMATS = {"parameters": ",", "epoch_seconds": ",.2f", "rank_targets_per_s": ",.0f", "peak_memory_gb": ".2f"}
_MEMORY = {True: "the peak GPU memory allocated by PyTorch", False: "the peak resident memory of the process"}


def _costs(records: list[RunRecord]) -> dict[str, float | None]:
    measured = {
        "epoch_seconds": [epoch.get("seconds") for record in records for epoch in record.training.curves],
        "rank_targets_per_s": [record.rank_targets_per_s for record in records],
        "peak_memory_gb": [
            record.training.peak_memory_bytes and record.training.peak_memory_bytes / 1e9 for record in records
        ],
    }
    medians = {key: median(filter(None, values)) if any(values) else None for key, values in measured.items()}
    return {"parameters": records[0].parameters, **medians}


def efficiency_table(selection: Selection) -> Table:
    lines = [line for line in selection.lines if line.record.training.curves and line.record.is_trained_here]
    if not lines:
        raise NothingToShow("No model was trained from scratch on this data, so there is no cost to show. Train one.")
    records = [run.record for line in lines for row in line.rows.values() for run in row.runs]
    uses = Counter(record.hardware for record in records)
    # The first hardware that the table uses has no mark, and the others have letters.
    marks: dict[str, str] = {}
    block, data = [], []
    for line in lines:
        cells = [Cell(line.name)]
        for column in range(len(selection.comparisons)):
            if not (row := line.rows.get(column)):
                cells += [Cell()] * len(_TITLES)
                continue
            # Times from different hardware are never mixed.
            hardware = max((run.record.hardware for run in row.runs), key=uses.__getitem__)
            mark = marks.setdefault(hardware, ascii_lowercase[len(marks) - 1] if marks else "")
            costs = _costs([run.record for run in row.runs if run.record.hardware == hardware])
            cells += [
                number_cell(costs[key], form, "" if key == "parameters" else mark) for key, form in _FORMATS.items()
            ]
            data.append({**selection.csv_fields(column), "model": line.csv_name, **costs, "hardware": hardware})
        block.append(cells)
    memory = " or ".join(_MEMORY[on_gpu] for on_gpu in sorted({each.device.startswith("cuda") for each in records}))
    caption = [
        "Computational cost: the time of a training epoch, excluding validation; the number of test instances ranked "
        f"per second, over all POIs; and {memory}. Each is a median over the runs.",
        *(f"({mark}) {hardware}." if mark else f"Hardware: {hardware}." for hardware, mark in marks.items()),
    ]
    notes = ["These runs used different hardware, so their times are not comparable."] if len(marks) > 1 else []
    if any("at once" in hardware for hardware in marks):
        notes.append("Runs that train at the same time slow one another down.")
    return Table(
        selection.label("efficiency"),
        " ".join(caption),
        ["Model"],
        selection.headings,
        _TITLES,
        [block],
        pd.DataFrame(data),
        notes,
        "r",
    )
