"""Labels that tell runs apart."""

from collections.abc import Sequence

from poicore import text
from poicore.data.protocols import Protocol
from poicore.models.config import setting_text, settings_text
from poicore.runs.run import Run
from poicore.store.records import RunRecord


def _label(record: RunRecord, siblings: list[RunRecord], tuned: list[RunRecord]) -> str:
    """Return the model's title, followed by whatever distinguishes this run from its `siblings` of the same title."""
    details = [
        f"{key}={setting_text(value) or 'none'}"
        for key, value in record.changed_settings.items()
        if any(other.settings.get(key) != value for other in siblings)
    ]
    winners = [each for each in tuned if (each.split, each.full_title) == (record.split, record.full_title)]
    if details and winners and all(each.settings == record.settings for each in winners):
        details = ["tuned"]
    if record.preset and all(other.preset != record.preset for other in siblings if other is not record):
        details = [f"{record.preset} preset"]
    trainings = (other.trained_with for other in siblings if other.settings == record.settings)
    if record.trained_with and any(each != record.trained_with for each in trainings):
        details.append(f"trained with {settings_text(record.trained_with)}")
    if record.imported and len(siblings) > 1 and not (details and all(other.imported for other in siblings)):
        details.insert(0, "imported, given the time" if record.uses_target_time else "imported")
    if record.code and len({other.code for other in siblings}) > 1:
        details.append(f"code {record.code}")
    sources = [each.applied.sources if each.applied else [] for each in (record, *siblings)]
    protocols = [[Protocol(**source.protocol).label for source in own] for own in sources]
    if any(own != protocols[0] for own in protocols):
        details.append(f"source under {text.listed(protocols[0])}")
    details = [*record.origin_marks, *details]
    if len({other.versions.get("poicore") for other in siblings}) > 1:
        details.append(f"poicore {record.versions.get('poicore')}")
    return f"{record.title} ({', '.join(details)})" if details else record.title


def run_labels(runs: Sequence[Run]) -> list[str]:
    """Return a label for each run. Runs that nothing else distinguishes get their seed or their id."""
    records = [run.record for run in runs]
    tuned = [run.record for run in runs if run.was_tuned]
    labels = [
        _label(each, [other for other in records if other.full_title == each.full_title], tuned) for each in records
    ]
    distinct = []
    for label, record in zip(labels, records, strict=True):
        alike = [other for name, other in zip(labels, records, strict=True) if name == label and other is not record]
        alike = [other for other in alike if other.split == record.split]
        by_seed = all(other.seed != record.seed and other.settings == record.settings for other in alike)
        distinct.append(f"{label} [{f'seed {record.seed}' if by_seed else record.id}]" if alike else label)
    return distinct


def marked_labels(runs: Sequence[Run]) -> list[str]:
    """Return the runs' labels, with † on those that are given the time of the next check-in."""
    return [run.record.marked(label) for label, run in zip(run_labels(runs), runs, strict=True)]
