"""What earlier releases stored, in today's terms."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from poicore.data.split import Split


def run_record(record: dict[str, Any]) -> dict[str, Any]:
    """A run's record, with what its release did without recording it."""
    if "missing" not in record and any("are missing from the file" in note for note in record.get("notes", [])):
        return record | {"missing": "miss"}
    # Its own metrics count the targets that it had seen, but comparisons now leave them out.
    if "skipped_targets" not in record and record.get("seen_targets"):
        said = (
            "so these metrics are not held-out results",
            "so comparisons leave them out. Its own metrics include them",
        )
        notes = [note.replace(*said) for note in record["notes"]]
        record = record | {"skipped_targets": record["seen_targets"], "notes": notes}
    # AutoMTN with the plus form's number of lags passed for the published model.
    is_automtn = record["model"] == "automtn" and not record.get("imported")
    if is_automtn and record["settings"].get("lag_factor", 1) != 1 and not record.get("variant_of"):
        return record | {"variant_of": "AutoMTN", "title": record.get("label") or "Modified AutoMTN"}
    return record


def request(record: dict[str, Any]) -> dict[str, Any]:
    """An unfinished run's record. One that applies a model did not say what to fit, and takes the default."""
    return {"fit": "embeddings"} | record if record.get("trained_on") else record


def split_with_id(split: "Split", split_id: str) -> "Split":
    """The split, under the rules that gave this id. Rules 1 left borrowed validation check-ins in the training set."""
    if split.id == split_id:
        return split
    from poicore.data.dataset import TRAIN

    part = split.assignment.part.copy()
    part[split.borrowed_rows] = TRAIN
    return replace(split, assignment=replace(split.assignment, part=part), rules_version=1)
