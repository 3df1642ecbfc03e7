"""A run's weights on its own split again, under hyperparameters that need no retraining."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from poicore.data.split import Split
from poicore.runs.assessment import Assessment, targets_ranked
from poicore.runs.provenance import source_record
from poicore.runs.requests import rescoring_request
from poicore.runs.run import Run
from poicore.runs.trainer import under_settings
from poicore.runs.transfer import apply_request
from poicore.store.fitted_model import write_applied, write_model
from poicore.store.origins import Reevaluated
from poicore.store.records import Request
from poicore.store.store import Store
from poicore.training import devices
from poicore.training.progress import Listener, Reporter


def reevaluation_request(run: Run, settings: Mapping[str, Any], device: str) -> Request:
    applied = run.record.applied
    if applied and run.record.holds_source_model:
        # There is no model for the run's own POIs, so the source model is applied again.
        return apply_request(run, run.split, "embeddings", applied.same_users, device, settings)
    return rescoring_request(run, run.split, Reevaluated(run=run.id, applied=applied), settings, device)


def reevaluate(store: Store, request: Request, split: Split, listener: Listener, checkpoint: Path) -> Run:
    assert isinstance(request.origin, Reevaluated)
    record = source_record(store, request, request.origin.run)
    fitted = Run(store, record).fitted
    model = under_settings(fitted.model, request)
    reporter = Reporter(model.catalogue.pois, listener)
    reporter.expect(rank=targets_ranked(model, split))
    seen = np.zeros(len(split.dataset), bool)
    if record.applied:
        seen[fitted.seen_rows] = True
    assessment = Assessment.of(model, split, devices.choose_device(request.device), reporter, seen)

    def write(folder: Path) -> None:
        write_model(folder, request, model, fitted.vocabulary)
        if record.applied:
            write_applied(folder, fitted.known_as, fitted.seen_rows)

    notes = [note for note in record.notes if note not in record.seen_note] if record.applied else split.warnings()
    # The peak was measured with the first run's hardware, which this record does not name.
    training = record.training.model_copy(update={"peak_memory_bytes": None})
    return assessment.store(store, request, training, [*notes, f"It has the weights of run {record.id}."], write)
