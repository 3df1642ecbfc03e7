"""A sweep: one hyperparameter of a selected model takes several values, and the others keep theirs."""

from dataclasses import dataclass

from poicore import text
from poicore.evaluation.rows import Row
from poicore.metrics import title_of
from poicore.models.descriptions import HYPERPARAMETERS
from poicore.report.lines import Line
from poicore.report.prose import Paragraph, marker, named
from poicore.report.selection import Selection


@dataclass(frozen=True)
class Sweep:
    selection: Selection
    line: Line
    key: str
    rows: dict[int, dict[str, Row]]
    """For each comparison, the runs with each value, in the order of the axis."""

    @property
    def stem(self) -> str:
        return text.distinct_stem("sweep", self.line.record.model, self.key).lower()

    @property
    def axis_title(self) -> str:
        return HYPERPARAMETERS[self.key].capitalize() if self.key in HYPERPARAMETERS else self.key

    def used(self, column: int) -> str:
        """Return the value that the results table has."""
        settings = self.line.rows[column].record.settings
        return next(value for value, row in self.rows[column].items() if row.record.settings == settings)

    @property
    def caption(self) -> str:
        name = f"the {HYPERPARAMETERS[self.key]}" if self.key in HYPERPARAMETERS else self.key
        seeds = len(self.line.first.runs)
        sentences = {
            f"Test {title_of(self.selection.headline)} of {self.line.name} as a function of {name}, with the other "
            "hyperparameters fixed.": True,
            f"Lines show the mean over {seeds} seeds, and bands one standard deviation on either side.": seeds > 1,
            "A star marks the value that is used in the main results.": True,
        }
        return " ".join(text.that_hold(sentences))

    def sentences(self) -> list[str]:
        metric = self.selection.headline
        figure = marker("figure", f"fig:{self.stem}")
        sentences = [f"{figure} shows the effect of {named(self.key)} on {self.line.name}."]
        for column, rows in self.rows.items():
            values = {value: row.value(metric) for value, row in rows.items()}
            low, high = (end(values, key=values.__getitem__) for end in (min, max))
            extent = f"ranges from {values[low]:.4f} (at {low}) to {values[high]:.4f} (at {high})"
            if f"{values[low]:.4f}" == f"{values[high]:.4f}":
                extent = f"is {values[low]:.4f} at every value"
            sentences.append(
                f"On {self.selection.headings[column]}, test {title_of(metric)} {extent}; our main results use "
                f"{self.used(column)}."
            )
        return sentences


def sweeps_paragraph(sweeps: list[Sweep]) -> Paragraph:
    return Paragraph("Hyperparameter sensitivity", [sentence for each in sweeps for sentence in each.sentences()])
