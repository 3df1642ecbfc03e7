"""The protocols' names and settings."""

from typing import TYPE_CHECKING, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from poicore.errors import PoicoreError, bad_settings

if TYPE_CHECKING:
    from poicore.data.dataset import Dataset

ProtocolName = Literal["chronological", "leave-last", "given", "getnext"]
PROTOCOL_NAMES: tuple[ProtocolName, ...] = get_args(ProtocolName)
USUAL_MINIMUM = 10
HISTORIES = {"all": "the user's earlier check-ins", "trajectory": "only the current trajectory"}
# Short names for `given` with the settings that those papers use on the files that they released.
PAPER_PROTOCOLS: dict[str, dict[str, Any]] = {
    "getnext-paper": {"name": "given", "last_only": True, "known_only": True, "history": "trajectory"},
    "sthgcn-paper": {"name": "given", "last_only": True, "known_only": True},
}
PROTOCOL_CHOICES = (*PROTOCOL_NAMES, *PAPER_PROTOCOLS)
DESCRIPTIONS = {
    "chronological": "the first 80% of each user's check-ins are used for training, the next 10% for validation and "
    "the rest for testing",
    "leave-last": "each user's last check-in is used for testing, the one before it for validation and the rest for "
    "training",
    "given": "the training, validation and test sets are those given with the data",
    "getnext": "all check-ins are sorted by time, split at 80% and 90%, and cut into trajectories at long gaps, and "
    "only check-ins whose user and POI occur in the training set are evaluated",
} | {
    name: "the data's own split is used, the last check-in of each trajectory is evaluated if its user and POI occur "
    f"in the training set, and a history is {HISTORIES[settings.get('history', 'all')]}"
    for name, settings in PAPER_PROTOCOLS.items()
}
PAPERS_OFFER = (
    "To compare with published results, choose the protocol getnext-paper, where models read only the current "
    "trajectory, or sthgcn-paper, where they read all earlier check-ins."
)
_SWITCH_LABELS = {"new_places": "new places", "known_only": "known only"}


class Protocol(BaseModel):
    """The rules that filter a dataset and choose its targets: a `name`, and the `settings` `min_poi`, `min_user`,
    `last_only`, `gap_hours`, `train_fraction`, `new_places`, `known_only`, `history`, `min_trajectory` and
    `test_sample`.

    The default name is `given` for a dataset with its own training and test sets, and otherwise `chronological`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: ProtocolName = "chronological"
    min_poi: int = Field(0, ge=0, title="Minimum check-ins per POI", description="Drop POIs with fewer check-ins.")
    min_user: int = Field(0, ge=0, title="Minimum check-ins per user", description="Then drop users with fewer.")
    last_only: bool = Field(
        False, title="Last check-ins only", description="Evaluate only the last check-in of each trajectory."
    )
    gap_hours: float = Field(24.0, gt=0, title="Trajectory gap, in hours", description="A longer gap starts a new one.")
    train_fraction: float = Field(
        1.0,
        gt=0,
        le=1,
        title="Fraction of training data",
        description="Keep only this latest fraction of each user's training check-ins.",
    )
    new_places: bool = Field(
        False,
        title="First visits only",
        description="Evaluate only first visits to a POI, and rank only POIs that the user has not visited.",
    )
    known_only: bool = Field(
        False,
        title="Known users and POIs only",
        description="Evaluate only targets whose user and POI occur in the training set, and rank only those POIs.",
    )
    history: Literal["all", "trajectory"] = Field(
        "all", description="What models read before a target: all earlier check-ins, or the current trajectory."
    )
    min_trajectory: int = Field(
        0, ge=0, title="Minimum trajectory length", description="Drop trajectories with fewer check-ins."
    )
    test_sample: int = Field(
        0,
        ge=0,
        title="Sample of test targets",
        description="Evaluate every model on the same fixed random sample of this many test targets. 0 keeps all.",
    )

    def __init__(self, name: str | None = None, **settings: Any) -> None:
        if name not in (None, *PROTOCOL_CHOICES):
            raise PoicoreError(f"There is no protocol called {name!r}. Choose from {', '.join(PROTOCOL_CHOICES)}.")
        try:
            super().__init__(**(PAPER_PROTOCOLS.get(name, {"name": name}) if name else {}) | settings)
        except ValidationError as error:
            raise bad_settings(error, "The protocol", type(self).model_fields) from None

    @model_validator(mode="before")
    @classmethod
    def _getnext_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("name") == "getnext":
            return {"min_poi": USUAL_MINIMUM, "min_user": USUAL_MINIMUM, "last_only": True, **values}
        return values

    def on(self, dataset: "Dataset") -> "Protocol":
        """Return this protocol, with the dataset's default name if it was given none."""
        is_named = "name" in self.model_fields_set
        return self if is_named else self.model_copy(update={"name": default_protocol(dataset)})

    def changed_settings(self) -> dict[str, Any]:
        defaults = Protocol(self.name).model_dump()
        return {key: value for key, value in self.model_dump().items() if value != defaults[key]}

    @property
    def label(self) -> str:
        """The name, and the settings that differ from their defaults."""
        changes = self.changed_settings().items()
        return ", ".join([self.name, *(_SWITCH_LABELS.get(key, f"{key}={to}") for key, to in changes)])

    @property
    def history_text(self) -> str:
        """A phrase that says which check-ins form a target's history."""
        return HISTORIES[self.history]


def default_protocol(dataset: "Dataset") -> ProtocolName:
    return "given" if dataset.came_split else "chronological"


def paper_protocols(dataset: "Dataset") -> tuple[str, ...]:
    """List the papers' protocols if the dataset has a split and trajectories, as GETNext's and STHGCN's files do."""
    return tuple(PAPER_PROTOCOLS) if dataset.came_split and dataset.has_trajectories else ()
