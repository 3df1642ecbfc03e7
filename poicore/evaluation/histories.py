"""How much of a target's history each model reads."""

from collections import defaultdict
from collections.abc import Iterable

from poicore import text
from poicore.models.config import WINDOW
from poicore.models.descriptions import DESCRIPTIONS, OTHER, Description
from poicore.store.records import RunRecord


def description_of(record: RunRecord) -> Description:
    """Return what is known of a run's model. An import may have any label, so its name says nothing."""
    is_built_in = not (record.imported or record.code)
    return (DESCRIPTIONS.get(record.model) if is_built_in else None) or Description(OTHER, "")


def history_read(record: RunRecord) -> str:
    if own := description_of(record).history:
        return own
    window = record.settings.get("window", WINDOW)
    phrase = f"at most the last {window:,} check-ins" if window > 1 else "only the last check-in"
    selects = record.model == "hmt-grn" and record.settings["selectivity"] and record.settings["beam"]
    return f"{phrase} (but the whole history in the selectivity layer)" if selects else phrase


def history_sentences(named: Iterable[tuple[str, RunRecord]]) -> list[str]:
    """Say what these models read. Nothing is known of imported predictions."""
    readers: dict[str, dict[str, None]] = defaultdict(dict)
    for name, record in named:
        if not record.imported:
            readers[history_read(record)][name] = None
    clauses = [
        f"{text.listed(list(own))} {'is' if len(own) == 1 else 'are'} given {what}" for what, own in readers.items()
    ]
    return [f"{'; '.join(clauses)}."] if clauses else []
