"""Where a run's scores come from: it was trained, re-evaluated, applied or imported."""

from datetime import date
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from poicore import text
from poicore.data.protocols import Protocol

Id = Annotated[str, Field(pattern=r"^[0-9a-f]{6,16}$")]
Day = Annotated[str, AfterValidator(lambda day: date.fromisoformat(day).isoformat())]
ProtocolSettings = Annotated[dict[str, Any], AfterValidator(lambda protocol: Protocol(**protocol).model_dump())]
Fit = Literal["none", "embeddings", "all"]
Missing = Literal["refuse", "miss", "skip"]
UnknownPois = Literal["refuse", "skip"]
_FIT_LABELS = {"none": "not fitted", "embeddings": "embeddings fitted", "all": "fine-tuned"}


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class TrainingSet(Record):
    """The training set of a split, as a run trained on it."""

    run: Id
    dataset: str
    dataset_id: Id
    split: Id
    protocol: ProtocolSettings
    period: tuple[Day, Day] | None = None
    """The first and last days, in UTC."""


def trained_on_text(sets: list[TrainingSet]) -> str:
    return f"trained on {text.listed(list(dict.fromkeys(each.dataset for each in sets)))}"


class Trained(Record):
    """The model was trained on the run's own split."""

    kind: Literal["trained"] = "trained"


class Applied(Record):
    """A model that was trained elsewhere is scored on the run's split, perhaps after fitting."""

    kind: Literal["applied"] = "applied"
    sources: list[TrainingSet] = Field(min_length=1)
    """Where the model was trained, and then fitted. The first names the run that was applied."""
    fit: Fit | None
    """What is trained on this split. None means that the run keeps the source's model, and ranks the source's POIs."""
    same_users: bool | None = None
    """Whether equal user ids were said to be the same people. None means that they are in the same dataset only."""
    new_users: int = 0
    new_pois: int = 0
    coverage: float = Field(default=1.0, ge=0, le=1)
    """The share of test targets at POIs that the model ranks."""
    seen_targets: int = 0
    """How many test targets the model saw in training, elsewhere."""

    @property
    def marks(self) -> list[str]:
        """What the run's label says of its origin."""
        users = {True: "same users", False: "other users", None: ""}[self.same_users]
        # With no `fit`, the run's own metrics include the targets that it saw.
        seen = f"saw {text.counted(self.seen_targets, 'test target')} there" if self.seen_targets else ""
        marks = [_FIT_LABELS[self.fit], users] if self.fit else [users, seen]
        return [trained_on_text(self.sources), *filter(None, marks)]


class Reevaluated(Record):
    """Another run's weights are scored again, under hyperparameters that need no retraining."""

    kind: Literal["re-evaluated"] = "re-evaluated"
    run: Id
    applied: Applied | None = None
    """The origin of that run, if it was applied."""


class Imported(Record):
    """The run was made from another program's predictions, and has no model."""

    kind: Literal["imported"] = "imported"
    missing: Missing = "refuse"
    """How the targets that the file lacked were treated."""
    final: bool = False
    """Whether each list is the model's whole answer, so that a ground truth that is not in the list is a miss."""
    skipped_targets: int = 0
    unknown_pois: int = 0
    """How many predictions were ids that the split does not have."""
    repeated_pois: int = 0
    """How many predictions repeated a POI that has a better rank in the same list."""
    lower_bounds: list[str] = []
    """The metrics that short lists of predictions cannot give exactly."""


Origin = Annotated[Trained | Reevaluated | Applied | Imported, Field(discriminator="kind")]
