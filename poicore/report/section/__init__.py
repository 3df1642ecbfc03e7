"""The text of an experiments section. Each statement comes from a recorded fact about the selected runs."""

from poicore.models import papers
from poicore.report.notes import training_notes
from poicore.report.prose import Paragraph, Tables, latex_text, plain_text
from poicore.report.section import evaluation, findings, models, quoted, training
from poicore.report.selection import Selection


def setup_paragraphs(selection: Selection, tables: Tables) -> list[Paragraph]:
    return [
        evaluation.datasets(selection, tables),
        evaluation.protocol(selection),
        models.baselines(selection),
        training.implementation(selection, tables),
        training.hyperparameters(selection, tables),
    ]


def results_paragraphs(selection: Selection, tables: Tables) -> list[Paragraph]:
    return [
        findings.overall(selection, tables),
        quoted.comparison_paragraph(selection),
        findings.revisits(selection, tables),
        findings.ablations(selection, tables),
        findings.groups(selection, tables),
        findings.efficiency(tables),
    ]


def section_text(selection: Selection) -> str:
    """Return the setup and the results as plain text, which states what it needs and refers to no table."""
    return plain_text([*setup_paragraphs(selection, {}), *results_paragraphs(selection, {})])


def section_latex(selection: Selection, tables: Tables) -> str:
    return latex_text([*setup_paragraphs(selection, tables), *results_paragraphs(selection, tables)])


def section_notes(selection: Selection) -> list[str]:
    """Tell the author what the text cannot say."""
    unknown = [line for line in selection.baselines if not models.summary_of(line.record)]
    notes = training_notes(selection)
    for line in unknown:
        remedy = (
            "Describe it, and the history that it reads." if line.record.imported else "Give its class a description."
        )
        notes.append(f"The text does not say how {line.name} works. {remedy}")
    return notes


def bibtex(selection: Selection) -> str:
    of_data = [each.split.dataset.citation for each in selection.comparisons]
    citations = list(filter(None, [*of_data, *(row.record.citation for row in selection.rows)]))
    if any(row.search for row in selection.rows):
        citations.append(papers.OPTUNA.bibtex)
    return "\n\n".join(dict.fromkeys(citations))
