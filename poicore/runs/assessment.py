"""A fitted model's results on a split's held-out targets, and the run that stores them."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from poicore.data.dataset import TEST
from poicore.data.protocols import Protocol
from poicore.data.split import Split
from poicore.metrics import NO_POI, metrics_of
from poicore.models.contract import Model
from poicore.runs.run import Run
from poicore.store.records import Request, RunRecord, Training
from poicore.store.results import write_results
from poicore.store.store import Store
from poicore.training import devices
from poicore.training.histories import Histories
from poicore.training.progress import Reporter
from poicore.training.ranking import Ranked
from poicore.training.trainer import validation_sample


def targets_ranked(model: Model, split: Split) -> int:
    return len(validation_sample(model, split)) + len(split.targets(TEST))


@dataclass(frozen=True)
class Assessment:
    """A model's ranks for the validation sample and the test set."""

    model: Model
    split: Split
    device: torch.device
    validation: Ranked
    test: Ranked
    test_seconds: float
    seen: np.ndarray
    """For each test target, whether the model was trained on it elsewhere."""

    @classmethod
    def of(
        cls,
        model: Model,
        split: Split,
        device: torch.device,
        reporter: Reporter,
        seen: np.ndarray | None = None,
        validation: Ranked | None = None,
    ) -> "Assessment":
        """`seen` marks the dataset's rows that are left out of every metric. `validation` may be known already."""
        seen = np.zeros(len(split.dataset), bool) if seen is None else seen
        devices.keep_freed_memory()
        model, histories = model.to(device), Histories(model.catalogue, split, device)
        count = reporter.counter("rank", "Ranking validation targets")
        sample = validation_sample(model, split.without_validation_targets(seen))
        validation, started = validation or histories.rank(model, sample, count), time.perf_counter()
        test = histories.rank(model, split.targets(TEST), reporter.counter("rank", "Ranking test targets"))
        return cls(model, split, device, validation, test, time.perf_counter() - started, seen[split.targets(TEST)])

    def _record(self, request: Request, training: Training, notes: list[str]) -> RunRecord:
        model, test, paper = self.model, self.test, self.model.paper
        protocol = Protocol(**(request.applied.sources[0] if request.applied else request).protocol)
        defaults = model.configure(model.defaults_under(protocol)).model_dump(mode="json")
        details = {name: values[~self.seen] for name, values in test.details.items()}
        return RunRecord(
            **request.model_dump(exclude={"device"}),
            training=training,
            device=str(self.device),
            device_name=devices.device_name(self.device),
            hardware=devices.hardware(self.device),
            parameters=sum(weights.numel() for weights in model.parameters()),
            switched_off=model.switched_off(request.settings),
            changed_settings={key: value for key, value in request.settings.items() if value != defaults[key]},
            uses_target_time=model.uses_target_time,
            train_targets=self.split.statistics["train_targets"],
            validation_targets=len(self.validation.ranks),
            test_targets=len(test.ranks),
            metrics=metrics_of(test.ranks[~self.seen]),
            validation_metrics=metrics_of(self.validation.ranks),
            measures=model.measures(details),
            rank_targets_per_s=len(test.ranks) / self.test_seconds,
            explanation=model.explanation_class.kind if model.explanation_class else None,
            departures=paper.departures(model.config.model_dump()) if paper else [],
            citation=paper.bibtex if paper else None,
            variant_of=model.variant_of(request.settings),
            notes=[*notes, *model.preset_note(request.preset)],
        )

    def store(
        self,
        store: Store,
        request: Request,
        training: Training,
        notes: list[str],
        write_model: Callable[[Path], None],
    ) -> Run:
        record, test = self._record(request, training, notes), self.test
        record = record.model_copy(update={"notes": [*record.seen_note, *record.notes]})
        numbers = self.split.catalogue_pois

        def fill(folder: Path) -> None:
            top = np.where(test.top == NO_POI, NO_POI, numbers[test.top])
            write_results(folder, test.ranks, top, test.top_scores, test.details)
            write_model(folder)

        store.add_run(record, self.split, fill)
        return Run(store, record)
