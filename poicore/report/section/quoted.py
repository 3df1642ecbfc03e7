"""The quoted rows of a selection, and the sentences that compare them with its own."""

from poicore import text
from poicore.metrics import title_of
from poicore.report.labels import merged_sentences
from poicore.report.lines import Line
from poicore.report.prose import Paragraph
from poicore.report.selection import Selection


def _line(selection: Selection, model: str) -> Line | None:
    return next((line for line in selection.lines if model in (line.record.model, line.name)), None)


def quoted_values(selection: Selection) -> dict[str, dict[int, dict[str, float]]]:
    """Return the published values by a row's name, comparison and metric."""
    found: dict[str, dict[int, dict[str, float]]] = {}
    for column, paper in selection.published.items():
        for model, values in paper.results.items():
            name = line.name if (line := _line(selection, model)) else model
            found.setdefault(f"{name} (quoted)", {})[column] = values
    return found


def source_sentences(selection: Selection) -> list[str]:
    """Say where the quoted results come from, and how that paper's data and protocol differ."""
    said: dict[int, list[str]] = {column: [] for column in range(len(selection.comparisons))}
    for column, paper in selection.published.items():
        said[column] = [
            f"The quoted results are those published by {paper.source}.",
            *paper.data_sentences(selection.comparisons[column].split),
            *filter(None, [" ".join(paper.differences.split())]),
        ]
    return merged_sentences(selection.comparisons, said)


def comparison_paragraph(selection: Selection) -> Paragraph:
    sentences = source_sentences(selection)
    for column, paper in selection.published.items():
        for model, values in paper.results.items():
            if (line := _line(selection, model)) and (row := line.rows.get(column)):
                pairs = [
                    f"{title_of(metric)} {row.value(metric):.4f} (published: {values[metric]:.4f})"
                    for metric in selection.metrics
                    if metric in values
                ]
                sentence = f"On {selection.headings[column]}, we obtain {text.listed(pairs)} for {line.name}."
                sentences += [sentence] if pairs else []
    return Paragraph("Comparison with published results", sentences)
