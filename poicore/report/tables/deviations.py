"""The table of each model's deviations from its paper, for an appendix."""

import pandas as pd

from poicore.report.deviations import deviations_of
from poicore.report.selection import Selection
from poicore.report.tables.table import WRAPPED, Cell, NothingToShow, Table


def deviations_table(selection: Selection) -> Table:
    if not (found := deviations_of(selection)):
        raise NothingToShow("None of these models deviates from a paper that it cites.")
    blocks = [
        [[Cell("" if n else line.name), Cell(f"{clause[0].upper()}{clause[1:]}.")] for n, clause in enumerate(clauses)]
        for line, clauses in found.items()
    ]
    data = pd.DataFrame([{"model": line.csv_name, "deviation": each} for line, own in found.items() for each in own])
    caption = "Known differences between our implementations and the original papers"
    is_tuned = any(row.search for line in found for row in line.rows.values())
    caption += ", apart from the values of tuned hyperparameters." if is_tuned else "."
    return Table(selection.label("deviations"), caption, ["Model"], ["Difference"], [""], blocks, data, align=WRAPPED)
