"""The table of what each model costs, from what its runs recorded."""

from collections import Counter
from contextlib import suppress
from statistics import median
from string import ascii_lowercase

import pandas as pd

from poicore.errors import PoicoreError
from poicore.report.tables.request import NothingToShow, Wanted
from poicore.report.tables.table import Cell, Table
from poicore.runs.run import Run

_TITLES = ("Parameters", "Epoch (s)", "Targets/s", "Memory (GB)")


def _hardware(run: Run) -> str:
    return run.record.hardware or run.record.device_name


def _parameters(run: Run) -> int | None:
    if run.record.parameters is None:
        with suppress(PoicoreError):
            return sum(weights.numel() for weights in run.trained_model.parameters())
    return run.record.parameters


def _costs(runs: list[Run]) -> dict[str, float | None]:
    records = [run.record for run in runs]
    measured = {
        "epoch_seconds": [epoch.get("seconds") for record in records for epoch in record.training.curves],
        "rank_targets_per_s": [record.rank_targets_per_s for record in records],
        "peak_memory_gb": [
            record.training.peak_memory_bytes and record.training.peak_memory_bytes / 1e9 for record in records
        ],
    }
    medians = {key: median(filter(None, values)) if any(values) else None for key, values in measured.items()}
    return {"parameters": _parameters(runs[0]), **medians}


def _cells(costs: dict[str, float | None], mark: str) -> list[Cell]:
    forms = {"parameters": ",", "epoch_seconds": ",.2f", "rank_targets_per_s": ",.0f", "peak_memory_gb": ".2f"}
    return [
        Cell() if costs[key] is None else Cell(format(costs[key], form), mark=mark * (key != "parameters"))
        for key, form in forms.items()
    ]


def efficiency_table(wanted: Wanted) -> Table:
    lines = [line for line in wanted.lines if line.record.training.curves and line.record.is_trained_here]
    if not lines:
        raise NothingToShow(
            "No model has been trained from the start on this data, so there is no cost to show. Train one first."
        )
    uses = Counter(_hardware(run) for line in lines for row in line.rows.values() for run in row.runs)
    blocks, data, used = [], [], list[str]()
    for line in lines:
        cells = [Cell(line.name)]
        for column in range(len(wanted.comparisons)):
            if not (row := line.rows.get(column)):
                cells += [Cell()] * len(_TITLES)
                continue
            # Times from different hardware are never mixed.
            hardware = max(map(_hardware, row.runs), key=uses.__getitem__)
            used += [hardware] * (hardware not in used)
            costs = _costs([run for run in row.runs if _hardware(run) == hardware])
            cells += _cells(costs, ascii_lowercase[used.index(hardware) - 1] * (hardware != used[0]))
            data.append({**wanted.about(column), "model": line.name, **costs, "hardware": hardware})
        blocks.append(cells)
    on_cards = {
        run.record.device.startswith("cuda") for line in lines for row in line.rows.values() for run in row.runs
    }
    memory = {True: "PyTorch's on a GPU", False: "the whole process's on a CPU"}
    caption = [
        "Cost: the median time of a training epoch, without validation; test targets ranked among all POIs in a "
        f"second; and peak memory, which is {' and '.join(memory[each] for each in sorted(on_cards))}.",
        f"Hardware: {used[0]}.",
        *(f"({letter}) {other}." for letter, other in zip(ascii_lowercase, used[1:], strict=False)),
    ]
    notes = ["These runs had different hardware, so their times do not compare."] * (len(used) > 1)
    notes += ["Runs that train at once slow one another."] * any("at once" in each for each in used)
    groups = wanted.groups(_TITLES)
    return Table(wanted.label, " ".join(caption), ["Model"], groups, [blocks], pd.DataFrame(data), notes, "r")
