"""A trained model on a split, with its stored results."""

from datetime import datetime
from typing import Any

import pandas as pd

from poicore import text
from poicore.data.case import Edit
from poicore.data.protocols import Protocol
from poicore.data.reading.sources import Source
from poicore.models.explanations import Explanation
from poicore.workspace import answers, bulk
from poicore.workspace.prediction import Prediction
from poicore.workspace.stored_run import StoredRun


class Run(StoredRun):
    """One model, its settings and seed, on one split. Predictions are made on the CPU."""

    def __repr__(self) -> str:
        record = self.record
        where = "alone" if record.model_only else f"on {record.dataset!r}"
        return f"Run({self.id}: {record.full_title} {where}, MRR {record.metric_text('mrr')})"

    def _repr_html_(self) -> str:
        return text.html_table(Runs([self]).table(), [*self.record.variant_note, *self.record.notes])

    @property
    def metrics(self) -> dict[str, float]:
        """On the test targets, by name."""
        return dict(self.record.metrics)

    @property
    def validation_metrics(self) -> dict[str, float]:
        """On the sample of validation targets that chose its epoch. Empty if there is none."""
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

        `time` moves the next visit, `edit` changes the history, and `hide_visited` ranks only new places. With a
        `history` of anyone's check-ins, as a data frame or a file, it says where they go next. `same_user` says whether
        they are the model's user of that id.
        """
        case = answers.case_of([self], user, step, time, edit, history, same_user)
        return answers.predict_case(self, case, k, hide_visited)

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
    ) -> Explanation:
        """What the model computed for its top `k` POIs and the truth.

        `user`, `step`, `time`, `edit`, `history` and `same_user` are as for `predict`.
        """
        return answers.explain_case(self, answers.case_of([self], user, step, time, edit, history, same_user), k)

    def predict_many(self, cases: bulk.Cases | None = None, k: int = 10) -> pd.DataFrame:
        """A row for each of the `cases` and each of its top `k` POIs.

        Cases are a table or pairs of user and step, or users. None is all test targets.
        """
        return bulk.predict_many(self, cases, k)

    def explain_many(self, cases: bulk.Cases, k: int = 10) -> list[Explanation]:
        """An explanation of the top `k` for each of the `cases`, which are as for `predict_many`."""
        return [self.explain(user, step, k) for user, step in bulk.listed_cases(self, cases)]

    def test_predictions(self) -> pd.DataFrame:
        """Each test target's top 20. Those of a run trained here can go back through `import_predictions`."""
        return bulk.test_predictions(self)

    def poi_embeddings(self) -> pd.DataFrame:
        """A row for each POI that it ranks, by id."""
        return bulk.poi_embeddings(self)

    def user_embeddings(self) -> pd.DataFrame:
        """A row for each user, by id. An applied run has those of its own dataset."""
        return bulk.user_embeddings(self)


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
