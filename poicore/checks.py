"""The contract checks that every model must pass. They run on simulated check-ins in a temporary workspace."""

import io
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from poicore.data.demo import demo_table
from poicore.data.protocols import Protocol
from poicore.errors import PoicoreError
from poicore.exchange.archive import UNSHARED
from poicore.explain.views import finding
from poicore.models.code import located
from poicore.models.registry import ModelChoice, model_class, name_of
from poicore.runs.run import Run
from poicore.workspace import Workspace


@dataclass(frozen=True)
class Outcome:
    check: str
    result: Literal["passed", "failed", "limited", "skipped"]
    cause: str = ""


@dataclass(frozen=True, repr=False)
class CheckReport:
    """The `outcomes` of the contract checks for a `model`. Each has a `check`, a `result` and a `cause`."""

    model: str
    outcomes: list[Outcome]

    def __repr__(self) -> str:
        return "\n".join(f"{each.result:8}{each.check}: {each.cause}".removesuffix(": ") for each in self.outcomes)

    @property
    def passed(self) -> bool:
        """Whether no check failed. A `limited` result names an optional ability that the model lacks."""
        return all(each.result != "failed" for each in self.outcomes)

    def require(self) -> None:
        """Raise a PoicoreError with the cause of each failed check, if there is any."""
        if faults := [f"{each.check}: {each.cause}" for each in self.outcomes if each.result == "failed"]:
            raise PoicoreError(f"{self.model} fails the contract checks. " + " ".join(faults))

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON of `poicore check`."""
        return {"model": self.model, "passed": self.passed, "checks": list(map(asdict, self.outcomes))}


class _Limited(Exception):
    """The model lacks an optional ability."""


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise PoicoreError(fault)


class _Suite:
    def __init__(self, model: str, settings: dict[str, Any], folder: Path) -> None:
        self.model = model
        self.folder = folder
        self.workspace = Workspace(folder / "here")
        has_epochs = "epochs" in model_class(model).config_class.model_fields
        self.settings: dict[str, Any] = {"epochs": 1} | settings if has_epochs else settings
        everyone = demo_table(people=7, weeks=2)
        self.table, self.others = everyone[everyone["user"] <= "u04"], everyone[everyone["user"] > "u04"]

    def _train(self, table: pd.DataFrame, protocol: Protocol | None = None) -> Run:
        dataset = self.workspace.import_checkins(table, f"simulated {len(self.workspace.datasets())}")
        return self.workspace.train(dataset, self.model, protocol, device="cpu", **self.settings)

    @cached_property
    def run(self) -> Run:
        return self._train(self.table)

    def trains(self) -> None:
        _require(np.isfinite(self.run.ranks()).all(), "Some test targets have no rank.")

    def scores_alone(self) -> None:
        listed = self.run.predict_many(k=1)
        cases = zip(listed["user"], listed["step"], strict=True)
        alone = [self.run.predict(user, step, 1).predictions["score"][0] for user, step in cases]
        _require(
            np.isclose(listed["score"], alone, rtol=1e-3, atol=1e-4).mean() > 0.9,
            "A target's scores differ when it is scored alone. Look for randomness, or for unmasked padding.",
        )

    def is_reproducible(self) -> None:
        is_same = self._train(self.table).test_predictions().equals(self.run.test_predictions())
        _require(is_same, "Two runs with the same seed gave different results. Use only torch's random generator.")

    def handles_edge_cases(self) -> None:
        place = self.table.iloc[0][["lat", "lon"]].to_dict()
        self._train(self.table.drop(columns="category").assign(**place).groupby("user").head(4), Protocol("leave-last"))
        self._train(self.table, Protocol(new_places=True))

    def follows_device(self) -> None:
        import torch

        # A tensor that is made with no device lands on the default one, which here is `meta` and holds no values.
        with torch.device("meta"):
            try:
                self.run.predict("u01")
                self._train(self.table.groupby("user").head(10))
            except (RuntimeError, NotImplementedError, TypeError) as error:
                advice = "The model would fail on a GPU. Create each new tensor on the batch's device."
                raise _Limited(f"{advice} {located(error)}") from error

    def survives_export(self) -> None:
        self.workspace.export(self.run, file := io.BytesIO())
        (loaded,) = Workspace(self.folder / "there").load(file)
        same = loaded.predict("u01").to_dict() == self.run.predict("u01").to_dict()
        _require(same, "Predictions differ after loading. Keep all learned state in parameters or persistent buffers.")

    def applies_to_new_data(self) -> None:
        try:
            self.workspace.export(self.run, file := io.BytesIO(), model_only=True)
            elsewhere = Workspace(self.folder / "alone")
            (alone,) = elsewhere.load(file)
            elsewhere.apply(alone, elsewhere.import_checkins(self.others, "others"))
            alone.predict(history=self.table.head(3).assign(user="newcomer"))
        except PoicoreError as error:
            raise _Limited(str(error)) from error
        if losses := [note for note in alone.record.notes if UNSHARED in note]:
            raise _Limited(losses[0])

    def explains(self) -> None:
        if not self.run.record.explanation:
            raise _Limited("This model provides no explanation, so pages and figures cannot show its internals.")
        for step in (1, None):
            finding(self.run.explain("u01", step), self.run.predict("u01", step).case)


_CHECKS: dict[str, Callable[[_Suite], None]] = {
    "The model trains, ranks every POI, and reads no future check-ins": _Suite.trains,
    "A target has the same scores alone as in a batch": _Suite.scores_alone,
    "The same seed gives the same results": _Suite.is_reproducible,
    "The model handles short histories, no categories, equal coordinates and first visits": _Suite.handles_edge_cases,
    "New tensors are created on the batch's device": _Suite.follows_device,
    "An exported run gives the same predictions": _Suite.survives_export,
    "The model can be exported without its data, and applied to new users and POIs": _Suite.applies_to_new_data,
    "The model explains a prediction": _Suite.explains,
}


def _outcome(check: str, suite: _Suite) -> Outcome:
    try:
        _CHECKS[check](suite)
    except _Limited as limit:
        return Outcome(check, "limited", str(limit))
    except Exception as error:
        return Outcome(check, "failed", str(error) if isinstance(error, PoicoreError) else located(error))
    return Outcome(check, "passed")


def check_model(model: ModelChoice, **settings: Any) -> CheckReport:
    """Check a `model`, which is a class, a name or FILE.py:CLASS, by training it for one epoch with `settings`.

    In a test of your own, call `check_model(MyModel).require()`.
    """
    model_class(name := name_of(model)).configure(settings)
    first, *others = _CHECKS
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, warnings.catch_warnings(action="ignore"):
        suite = _Suite(name, settings, Path(folder))
        training = _outcome(first, suite)
        rest = [
            Outcome(check, "skipped") if training.result == "failed" else _outcome(check, suite) for check in others
        ]
    return CheckReport(name, [training, *rest])
