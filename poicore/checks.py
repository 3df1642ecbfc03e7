"""The contract suite: what every model must do, tried on simulated check-ins in a workspace of its own."""

import io
import tempfile
import traceback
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
    """The `outcomes` of the contract suite for a `model`. Each has a `check`, a `result` and a `cause`."""

    model: str
    outcomes: list[Outcome]

    def __repr__(self) -> str:
        return "\n".join(f"{each.result:8}{each.check}{f': {each.cause}' * bool(each.cause)}" for each in self.outcomes)

    @property
    def passed(self) -> bool:
        """Whether no check failed. One that is `limited` names something that the model does without."""
        return all(each.result != "failed" for each in self.outcomes)

    def require(self) -> None:
        """Raise a PoicoreError, with each cause, unless it passed."""
        if faults := [f"{each.check}: {each.cause}" for each in self.outcomes if each.result == "failed"]:
            raise PoicoreError(f"{self.model} does not keep the contract. " + " ".join(faults))

    def to_dict(self) -> dict[str, Any]:
        """The JSON of `poicore check`."""
        return {"model": self.model, "passed": self.passed, "checks": list(map(asdict, self.outcomes))}


class _Limited(Exception):
    pass


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise PoicoreError(fault)


class _Suite:
    def __init__(self, model: str, settings: dict[str, Any], folder: Path) -> None:
        self.model, self.folder, self.workspace = model, folder, Workspace(folder / "here")
        self.settings: dict[str, Any] = (
            {"epochs": 1} if "epochs" in model_class(model).config_class.model_fields else {}
        ) | settings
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
            "A target's scores differ when it is scored alone. Look for randomness, or padding that is read.",
        )

    def repeats(self) -> None:
        again = self._train(self.table).test_predictions()
        _require(
            again.equals(self.run.test_predictions()), "One seed gave two results. Draw only from torch's generator."
        )

    def copes(self) -> None:
        place = self.table.iloc[0][["lat", "lon"]].to_dict()
        self._train(self.table.drop(columns="category").assign(**place).groupby("user").head(4), Protocol("leave-last"))
        self._train(self.table, Protocol(new_places=True))

    def follows_its_device(self) -> None:
        import torch

        # A tensor that is made with no device lands on the default one, which here holds no values.
        with torch.device("meta"):
            try:
                self.run.predict("u01")
                self._train(self.table.groupby("user").head(10))
            except (RuntimeError, NotImplementedError, TypeError) as error:
                raise _Limited(
                    f"It would fail on a GPU: give each new tensor the batch's device. {_where(error)}"
                ) from error

    def travels(self) -> None:
        self.workspace.export(self.run, file := io.BytesIO())
        (loaded,) = Workspace(self.folder / "there").load(file)
        same = loaded.predict("u01").to_dict() == self.run.predict("u01").to_dict()
        _require(
            same, "It predicts otherwise once loaded. Keep all that it learns in parameters or persistent buffers."
        )

    def meets_others(self) -> None:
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
            raise _Limited("It gives no explanation, so it has no inside page and no panel.")
        for step in (1, None):
            finding(self.run.explain("u01", step), self.run.predict("u01", step).case)


_CHECKS: dict[str, Callable[[_Suite], None]] = {
    "It trains, ranks every POI, and reads nothing of the future": _Suite.trains,
    "A target scores alone as it does in a batch": _Suite.scores_alone,
    "A seed repeats": _Suite.repeats,
    "It copes with short histories, no categories, one spot and new places": _Suite.copes,
    "Its tensors follow the device": _Suite.follows_its_device,
    "An exported run predicts the same": _Suite.travels,
    "It can be shared alone, and takes new users and POIs": _Suite.meets_others,
    "It explains a case": _Suite.explains,
}


def _where(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not {"poicore", "torch"} & set(Path(frame.filename).parts[-5:-1])] or frames
    return f"{type(error).__name__} at {Path(own[-1].filename).name}, line {own[-1].lineno}: {error}"


def check_model(model: ModelChoice, **settings: Any) -> CheckReport:
    """Run the contract suite on a `model`: a class, a name or FILE.py:CLASS. It trains for one epoch, with `settings`.

    In a test of your own, call `check_model(MyModel).require()`.
    """
    name, outcomes = name_of(model), list[Outcome]()
    model_class(name).configure(settings)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, warnings.catch_warnings(action="ignore"):
        suite = _Suite(name, settings, Path(folder))
        for check, attempt in _CHECKS.items():
            try:
                if outcomes and outcomes[0].result == "failed":
                    outcomes.append(Outcome(check, "skipped"))
                    continue
                attempt(suite)
                outcomes.append(Outcome(check, "passed"))
            except _Limited as limit:
                outcomes.append(Outcome(check, "limited", str(limit)))
            except Exception as error:
                outcomes.append(
                    Outcome(check, "failed", str(error) if isinstance(error, PoicoreError) else _where(error))
                )
    return CheckReport(name, outcomes)
