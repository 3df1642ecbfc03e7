"""Earlier records, as today's."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from poicore.errors import PoicoreError
from poicore.models import papers
from poicore.models.registry import code_of, model_class, plugin_name
from poicore.store.origins import Applied, Imported
from poicore.store.records import RunRecord, Training

Stored = dict[str, Any]
_FORMAT_1_MODELS = ("stan", "automtn", "hmt-grn", "disenpoi", "revisit", "popularity", "visit-counts", "markov")
# Hyperparameters that were added later, at the values that earlier runs had.
_ADDED_FOR_TRAINING = {"fewest_steps": 40}
_ADDED: dict[str, Stored] = {
    "stan": {"causal": True, "rhythm": False, "follow_attention": False, "pauses": False, "weekends": False},
    "stan-plus": {"pauses": False, "weekends": False},
    "revisit": {"context": False},
    "automtn": {"causal": True, "fading": False, "cosine": False, "lag_factor": 1.0},
    "hmt-grn": {"tied_regions": False},
}
# Comparisons show each note once, so a split's warnings must be in today's words.
_REWORDED = {
    r"Metrics rest on too few targets to rely on: (\d+) in the test part": (
        r"The test set has too few targets for reliable metrics: \1"
    ),
    "for the set number of epochs": "for the full number of epochs",
    "users' training check-ins come after their held-out": "users have training check-ins after held-out",
    "so these metrics are not held-out results": "so comparisons leave them out. Its own metrics include them",
}


def _reworded(note: str) -> str:
    for old, new in _REWORDED.items():
        note = re.sub(old, new, note)
    return note


def _origin(record: Stored) -> Stored:
    def fields_of(kind: type[Applied | Imported]) -> Stored:
        return {key: record[key] for key in kind.model_fields if key in record}

    notes = " ".join(record.get("notes", []))
    if record.get("imported"):
        missing = "miss" if "are missing from the file" in notes else "refuse"
        return {"kind": "imported", "missing": missing} | fields_of(Imported)
    if source := record.get("trained_on"):
        return {"kind": "applied", "sources": [source], "fit": None} | fields_of(Applied)
    # Only a note said whose weights a re-evaluated run had.
    if parent := re.search(r"It has the weights of run (\w+)\.", notes):
        return {"kind": "re-evaluated", "run": parent[1]}
    return {"kind": "trained"}


def _with_added_settings(record: Stored) -> Stored:
    """Add the hyperparameters that a record of any format predates. Some came with new defaults for others."""
    model, origin = record.get("model", ""), record.get("origin", {})
    missing = {key: value for key, value in _ADDED.get(model, {}).items() if key not in record["settings"]}
    if not missing or origin["kind"] == "imported":
        return record
    new = record | {"settings": record["settings"] | missing}
    is_on_new_places = (origin.get("sources") or [record])[0]["protocol"].get("new_places")
    if "changed_settings" in new and (model == "stan-plus" or (model == "hmt-grn" and is_on_new_places)):
        kind = model_class(model)
        defaults = kind.configure(kind.new_place_defaults if is_on_new_places else {}).model_dump(mode="json")
        new["changed_settings"] = {key: value for key, value in new["settings"].items() if value != defaults[key]}
    return new


def _request(record: Stored) -> Stored:
    model, settings = record["model"], record["settings"]
    new = record | {"origin": _origin(record), "trained_with": record.get("trained_with") or {}}
    if record.get("imported"):
        return new
    added = _ADDED_FOR_TRAINING if "sampled_pois" in settings else {}
    new["settings"] = settings | {key: value for key, value in added.items() if key not in settings}
    if not (record.get("built_in") or model in _FORMAT_1_MODELS or record.get("source")):
        new |= {"model": plugin_name(model), "code": record.get("code") or "unknown"}
    return _with_added_settings(new)


def _trained_with(record: Stored, parent: RunRecord) -> Stored | None:
    if parent.trained_with is None:
        return None
    in_training = parent.settings | parent.trained_with
    return {key: value for key, value in in_training.items() if value != record["settings"].get(key, value)}


def _completed(citation: str) -> str:
    """The four papers' BibTeX entries have since gained fields."""
    entries = (paper.bibtex for paper in (papers.STAN, papers.AUTOMTN, papers.HMT_GRN, papers.DISENPOI))
    return next((entry for entry in entries if entry.partition(",")[0] == citation.partition(",")[0]), citation)


def run_record(record: Stored, earlier_run: Callable[[str, str], RunRecord | None]) -> Stored:
    """A run's record. `earlier_run` takes an id and a time, and gives that run if it was made before then."""
    if "origin" in record:
        return _with_added_settings(record)
    new: Stored = _request(record) | {"training": {key: record[key] for key in Training.model_fields if key in record}}
    new |= {"hardware": record.get("hardware") or record["device_name"], "switched_off": {}}
    if new["origin"]["kind"] == "re-evaluated" and record.get("trained_with") is None:
        parent = earlier_run(new["origin"]["run"], record["created"])
        new["trained_with"] = parent and _trained_with(new, parent)
    new["notes"] = list(map(_reworded, record["notes"]))
    if record.get("imported"):
        return new
    if record["citation"]:
        new["citation"] = _completed(record["citation"])
    if record.get("switched_off") is not None:
        new["switched_off"] = record["switched_off"]
    elif not all(record["changed_settings"].values()):
        with suppress(PoicoreError):
            new["switched_off"] = model_class(new["model"]).switched_off(new["settings"])
    # AutoMTN with the plus form's number of lags passed for the published model.
    if new["model"] == "automtn" and new["settings"]["lag_factor"] != 1 and not record.get("variant_of"):
        new |= {"variant_of": "AutoMTN", "title": record.get("label") or "Modified AutoMTN"}
    return new


def job_request(record: Stored) -> Stored:
    """The request of an unfinished run or trial."""
    if "kind" in record:
        return _with_added_settings(record)
    new = _request({"fit": "embeddings"} | record) | {"kind": "trial" if "trial" in record else "run"}
    if new.get("code"):
        # Fingerprints were computed differently, so only the checkpoint's shapes can show an edit.
        with suppress(PoicoreError):
            new["code"] = code_of(new["model"])
    return new


def job_status(record: Stored) -> Stored:
    return {"cause": [record.get("error", "")]} | record
