"""How the selected models deviate from their papers."""

from poicore import text
from poicore.evaluation.rows import Row
from poicore.models.registry import is_built_in, model_class
from poicore.report.lines import Line
from poicore.report.selection import Selection


def _clauses(row: Row) -> list[str]:
    record = row.record
    if not (record.departures and is_built_in(record.model) and (paper := model_class(record.model).paper)):
        return record.departures
    # Runs of earlier releases recorded these as raw hyperparameters.
    return paper.departures(record.settings, ignored=row.search.space if row.search else ())


def deviations_of(selection: Selection) -> dict[Line, list[str]]:
    """Return clauses for each line that has any. One that does not hold on every dataset names its own."""
    found = {}
    for line in selection.lines:
        said = {selection.headings[column]: _clauses(row) for column, row in line.rows.items()}
        clauses = (clause for own in said.values() for clause in own)
        places = {clause: [name for name, own in said.items() if clause in own] for clause in clauses}
        found[line] = [
            clause if len(where) == len(said) else f"on {text.listed(where)}, {clause}"
            for clause, where in places.items()
        ]
    return {line: own for line, own in found.items() if own}
