"""Results that are quoted from a paper, to stand beside a selection's own."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict

from poicore import text
from poicore.data.split import Split
from poicore.metrics import checked_metrics

_SIZES = {"users": "users", "pois": "POIs", "checkins": "check-ins"}
_Results = Annotated[
    dict[str, float], AfterValidator(lambda own: {checked_metrics(name)[0]: value for name, value in own.items()})
]


class Published(BaseModel):
    """What one paper reports on one dataset."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    source: str
    results: dict[str, _Results]
    """Each model's value in each metric."""
    users: int | None = None
    pois: int | None = None
    checkins: int | None = None
    differences: str = ""
    """Sentences on how the paper's protocol differs."""

    def data_sentences(self, split: Split) -> list[str]:
        """Compare the size of the paper's data with that of a split."""
        stated = {key: size for key in _SIZES if (size := getattr(self, key)) is not None}
        theirs, ours = (
            text.listed([f"{sizes[key]:,} {_SIZES[key]}" for key in stated]) for sizes in (stated, split.statistics)
        )
        if theirs == ours:
            return [f"The paper's data has {theirs}, as does ours."] if stated else []
        return [f"The paper's data has {theirs}, whereas ours has {ours}."]
