"""The table that reports revisits and first visits separately."""

from itertools import product

import pandas as pd

from poicore.data.dataset import TEST
from poicore.metrics import gain_of, metric_text, title_of
from poicore.report.tables.spec import TableSpec, legend, name_cell
from poicore.report.tables.table import Cell, Table, places_of

# Each group's name in the CSV, and its title.
_GROUPS = {"revisit": "Revisit", "new place": "First visit"}


def revisits_table(spec: TableSpec) -> Table:
    counts = [Cell("Test instances")]
    cells = {line: [name_cell(line.name, line.first)] for block in spec.blocks for line in block}
    data = []
    for (column, comparison), metric, group in product(enumerate(spec.comparisons), spec.metrics, _GROUPS):
        split = comparison.split
        chosen = split.revisit[split.targets(TEST)][comparison.rows[0].targets] == (group == "revisit")
        counts.append(Cell(f"{chosen.sum():,}"))
        for block in spec.blocks:
            rows = {line: line.rows[column] for line in block if column in line.rows and chosen.any()}
            values = {line: float(gain_of(metric)(row.ranks[:, chosen]).mean()) for line, row in rows.items()}
            places = places_of(values)
            for line in block:
                if line not in rows:
                    cells[line].append(Cell())
                    continue
                is_bound = rows[line].is_lower_bound(metric)
                cells[line].append(Cell(metric_text(values[line], is_bound), places.get(line)))
                fields = {**spec.csv_fields(column), "model": line.name, "group": group, "targets": int(chosen.sum())}
                data.append(fields | {"metric": metric, "value": values[line], "lower_bound": is_bound})
    names = list(map(title_of, spec.metrics))
    titles = [f"{group} {name}" if len(names) > 1 else group for name in names for group in _GROUPS.values()]
    opening = f"{'Results' if len(names) > 1 else names[0]} on revisits and on first visits."
    caption = [opening, *spec.task_sentences(spec.lines), spec.best_sentence(), *legend(list(cells), spec.metrics)]
    blocks = [[counts], *([cells[line] for line in block] for block in spec.blocks)]
    frame = pd.DataFrame(data)
    return Table(spec.label, " ".join(caption), ["Model"], spec.headings, titles, blocks, frame, spec.notes(), "r")
