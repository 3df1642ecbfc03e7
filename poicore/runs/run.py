"""A trained model on a split, with its stored results."""

from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from poicore import text
from poicore.data.case import Edit
from poicore.data.dataset import TEST, Dataset
from poicore.data.protocols import Protocol
from poicore.data.reading.sources import Source
from poicore.data.split import Split
from poicore.errors import Damaged, PoicoreError, Remedy, Unsound
from poicore.metrics import GAINS, NO_POI, depth_of
from poicore.models.explanations import Explanation
from poicore.runs import inference, tables
from poicore.runs.cases import case_of, case_split
from poicore.runs.prediction import Prediction
from poicore.storage import SEARCH_FILE
from poicore.store.fitted_model import FittedModel, class_for
from poicore.store.migrations.models import MODEL_FILES, open_model
from poicore.store.migrations.tables import listed_targets
from poicore.store.records import RunRecord, reading_run
from poicore.store.results import LISTED, RESULTS_FILE, TOP_COLUMNS, VISIT_WEIGHTS_FILE, read_results
from poicore.store.searches import Search, read_search
from poicore.store.store import Store

if TYPE_CHECKING:
    from poicore.models.contract import Model

RUN_FILES = ("run.json", RESULTS_FILE, VISIT_WEIGHTS_FILE, SEARCH_FILE, *MODEL_FILES)


class Run:
    """One model, its hyperparameters and seed, on one split. Predictions are made on the CPU."""

    def __init__(self, store: Store, record: RunRecord) -> None:
        self.store = store
        self.record = record

    def __repr__(self) -> str:
        record = self.record
        where = "alone" if record.model_only else f"on {record.dataset!r}"
        return f"Run({self.id}: {record.full_title} {where}, MRR {record.metric_text('mrr')})"

    def _repr_html_(self) -> str:
        return text.html_table(Runs([self]).table(), [*self.record.variant_note, *self.record.notes])

    @property
    def id(self) -> str:
        """A short id that is unique to the run."""
        return self.record.id

    @property
    def model(self) -> str:
        """The model's name."""
        return self.record.model

    @cached_property
    def dataset(self) -> Dataset:
        """The dataset that the run is scored on."""
        self._require_checkins()
        return self.store.dataset_by_id(self.record.dataset_id, self.record.dataset)

    @cached_property
    def split(self) -> Split:
        """The split that the run is scored on."""
        return self.store.split(self.record.split, self.dataset)

    @property
    def metrics(self) -> dict[str, float]:
        """The metrics on the test set, by name."""
        return dict(self.record.metrics)

    @property
    def validation_metrics(self) -> dict[str, float]:
        """The metrics on the validation sample that chose the epoch. Empty if there is no validation set."""
        return dict(self.record.validation_metrics)

    def summary(self) -> dict[str, Any]:
        """The JSON of `poicore train`."""
        return self.record.summary()

    def predict(
        self,
        user: str | None = None,
        step: int | None = None,
        k: int = 10,
        *,
        time: str | datetime | None = None,
        edit: Edit | None = None,
        hide_visited: bool = False,
        history: Source | None = None,
        same_user: bool | None = None,
    ) -> Prediction:
        """The top `k` POIs for a `user` at a `step`: by default, their last test target.

        `time` moves the next check-in, `edit` changes the history, and `hide_visited` ranks only unvisited POIs.
        With a `history` of anyone's check-ins, as a data frame or a file, the prediction is of their next check-in.
        `same_user` says whether they are the model's user of that id.
        """
        case = case_of([self], user, step, time, edit, history, same_user)
        return inference.predict_case(self, case, k, hide_visited)

    def explain(
        self,
        user: str | None = None,
        step: int | None = None,
        k: int = 10,
        *,
        time: str | datetime | None = None,
        edit: Edit | None = None,
        history: Source | None = None,
        same_user: bool | None = None,
        hide_visited: bool = False,
    ) -> Explanation:
        """What the model computed for its top `k` POIs and the ground truth.

        `user`, `step`, `time`, `edit`, `history`, `same_user` and `hide_visited` are as for `predict`.
        """
        case = case_of([self], user, step, time, edit, history, same_user)
        return inference.explain_case(self, case, k, hide_visited)

    def predict_many(self, cases: tables.Cases | None = None, k: int = 10) -> pd.DataFrame:
        """A row for each of the `cases` and each of its top `k` POIs.

        Cases are a table or pairs of user and step, or users. None is all test targets.
        """
        return tables.predict_many(self, cases, k)

    def explain_many(self, cases: tables.Cases, k: int = 10) -> list[Explanation]:
        """An explanation of the top `k` for each of the `cases`, which are as for `predict_many`."""
        return [self.explain(user, step, k) for user, step in tables.listed_cases(self, cases)]

    def test_predictions(self) -> pd.DataFrame:
        """Each test target's top 20. Those of a run trained here can go back through `import_predictions`."""
        return tables.test_predictions(self)

    def poi_embeddings(self) -> pd.DataFrame:
        """A row for each POI that the model ranks, by id."""
        return tables.poi_embeddings(self)

    def user_embeddings(self) -> pd.DataFrame:
        """A row for each user, by id. An applied run has those of its own dataset."""
        return tables.user_embeddings(self)

    # The members below are for the rest of poicore and its pages.

    @property
    def case_split(self) -> Split:
        """The run's split, with every POI that its model ranks."""
        return case_split(self)

    predict_case = inference.predict_case
    explain_case = inference.explain_case
    can_explain_hiding = inference.can_explain_hiding
    can_predict = inference.can_predict
    steps_read = inference.steps_read

    @property
    def folder(self) -> Path:
        return self.store.require_run(self.id)

    @property
    def fitted(self) -> FittedModel:
        if self.record.imported:
            raise PoicoreError(f"Run {self.id} holds imported predictions and no model. Choose a run that has one.")
        with reading_run(self.id):
            return open_model(self.folder, self.record, lambda: self.split)

    @property
    def trained_model(self) -> "Model":
        """The model, on the CPU."""
        return self.fitted.model

    def why_only_stored(self) -> PoicoreError | None:
        """Why the model cannot be run, so that only the stored predictions of the test targets are available."""
        if self.record.imported:
            return PoicoreError(
                f"{self.record.title} was imported as predictions. It has only the unedited test targets in its file."
            )
        try:
            class_for(self.record)
            # An edited class may no longer fit the weights.
            if self.record.source:
                _ = self.fitted.model
        except Damaged:
            raise
        except PoicoreError as error:
            return error
        return None

    def search(self) -> Search | None:
        """The search that chose the run's hyperparameters."""
        return read_search(self.store.run_folder(self.id))

    @property
    def was_tuned(self) -> bool:
        return (self.store.run_folder(self.id) / SEARCH_FILE).exists()

    def results(self, *columns: str) -> pd.DataFrame:
        """The stored row of each test target: the named columns, or all."""
        self._require_checkins()
        with reading_run(self.id):
            results = read_results(self.folder, columns)
            if len(results) != self.record.test_targets:
                raise Unsound("it does not hold every test target")
            return results

    def ranks(self) -> np.ndarray:
        """The ground truth's stored rank for each test target."""
        return self.results("rank")["rank"].to_numpy()

    def covered(self) -> np.ndarray:
        """For each test target, whether it was in the imported file, or is at a POI that the model ranks."""
        return listed_targets(self.results()) if self.record.imported else np.isfinite(self.ranks())

    def scored(self) -> np.ndarray:
        """For each test target, whether it counts in the run's metrics."""
        if self.record.seen_targets:
            return ~np.isin(self.split.targets(TEST), self.fitted.seen_rows)
        if self.record.skipped_targets:
            return self.results(LISTED)[LISTED].to_numpy(bool)
        return np.ones(self.record.test_targets, bool)

    def is_lower_bound(self, metric: str) -> bool:
        """Whether imported lists are too short to give a metric exactly. Only their top 20 are kept."""
        if metric in GAINS or not self.record.lower_bounds:
            return metric in self.record.lower_bounds
        # A list that ends in unknown or repeated ids is longer than its stored POIs show.
        if any(depth_of(name) >= depth_of(metric) for name in GAINS if name not in self.record.lower_bounds):
            return False
        unreached = self.results()[np.isinf(self.ranks()) & self.covered()]
        lengths = np.where(unreached[TOP_COLUMNS] != NO_POI, np.arange(1, len(TOP_COLUMNS) + 1), 0).max(axis=1)
        return bool((lengths < depth_of(metric)).any())

    def _require_checkins(self) -> None:
        if self.record.model_only:
            alone = f"Run {self.id} is a model by itself, with no check-ins. To score it on a dataset, "
            visitor = ". To predict for anyone's check-ins, "
            raise PoicoreError(alone, Remedy("action", "apply", self.id), visitor, Remedy("option", "history"), ".")


def scored_by_all(runs: Iterable[Run], count: int) -> np.ndarray:
    """For each of a split's `count` test targets, whether none of these runs skips it."""
    return np.logical_and.reduce([np.ones(count, bool), *(run.scored() for run in runs)])


class Runs(list[Run]):
    """A list that a notebook shows as a table."""

    def table(self) -> pd.DataFrame:
        lines = [
            {
                "run": record.id,
                "model": record.marked(record.full_title),
                "dataset": "" if record.model_only else record.dataset,
                "protocol": Protocol(**record.protocol).label,
                "seed": record.seed,
                **{name: record.metric_text(name) for name in record.metrics},
            }
            for record in (run.record for run in self)
        ]
        return pd.DataFrame(lines)

    def _repr_html_(self) -> str:
        return text.html_table(self.table())
