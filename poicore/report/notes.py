"""What the author should know about the selected runs. None of it goes into the paper."""

from poicore import text
from poicore.report.budgets import inequalities
from poicore.report.selection import Selection


def data_notes(selection: Selection) -> list[str]:
    """Return the notes on the splits and on the selected runs, but not on other runs of the workspace."""
    notes = []
    for column, comparison in enumerate(selection.comparisons):
        own = [comparison.targets_note, *comparison.notes_on(list(selection.rows_on(column).values()))]
        notes += [selection.on(column, note) for note in (*filter(None, own), *comparison.workspace_notes)]
    return notes


def training_notes(selection: Selection) -> list[str]:
    notes = inequalities(selection.comparisons, selection.lines)
    for column in range(len(selection.comparisons)):
        improving = [
            line.name
            for line, row in selection.rows_on(column).items()
            if any(run.record.was_still_improving for run in row.runs)
        ]
        if improving:
            verb = "was still improving at its" if len(improving) == 1 else "were still improving at their"
            note = f"{text.listed(improving)} {verb} last epoch, with at least one seed. Raise the number of epochs."
            notes.append(selection.on(column, note))
    for line in selection.lines:
        if len({row.record.code for row in line.rows.values()}) > 1:
            notes.append(f"{line.name} was trained with different versions of its code on different datasets.")
    return notes
