"""The table of revisits against new places."""

import pandas as pd

from poicore.data.dataset import TEST
from poicore.metrics import gain_of, metric_text, title_of
from poicore.report.tables.request import Wanted, legend, name_cell
from poicore.report.tables.table import Cell, Table, placed


def revisits_table(wanted: Wanted) -> Table:
    lines, metrics, data = [line for block in wanted.blocks for line in block], wanted.metrics, []
    spans = [slice(lines.index(block[0]), lines.index(block[-1]) + 1) for block in wanted.blocks]
    counts, cells = [Cell("Test targets")], [[name_cell(line.name, line.first)] for line in lines]
    for column, comparison in enumerate(wanted.comparisons):
        split, rows = comparison.split, [line.rows.get(column) for line in lines]
        revisit = split.revisit[split.targets(TEST)][comparison.rows[0].targets]
        for metric in metrics:
            for kind, among in {"revisit": revisit, "new place": ~revisit}.items():
                values = [float(gain_of(metric)(r.ranks[:, among]).mean()) if r and among.any() else None for r in rows]
                counts.append(Cell(f"{among.sum():,}"))
                places = [place for span in spans for place in placed(values[span])]
                for line, own, row, value, place in zip(lines, cells, rows, values, places, strict=True):
                    if row is None or value is None:
                        own.append(Cell())
                        continue
                    own.append(Cell(metric_text(value, is_bound := row.is_lower_bound(metric)), place))
                    about = {**wanted.about(column), "model": line.name, "group": kind, "targets": int(among.sum())}
                    data.append(about | {"metric": metric, "value": value, "lower_bound": is_bound})
    is_alone = len(metrics) == 1
    titles = [kind + f" {title_of(each)}" * (not is_alone) for each in metrics for kind in ("Revisit", "New")]
    caption = [
        f"{title_of(metrics[0]) if is_alone else 'Results'} on revisits, and on places that are new to the user.",
        *wanted.task(),
        wanted.best_legend,
        *legend(lines, metrics),
    ]
    groups, frame = wanted.groups(titles), pd.DataFrame(data)
    blocks = [[counts], *(cells[span] for span in spans)]
    return Table(wanted.label, " ".join(caption), ["Model"], groups, blocks, frame, wanted.notes, "r")
