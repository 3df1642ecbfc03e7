"""A recipe: all the options of a case figure, from which the figure can be drawn again."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator

from poicore import storage
from poicore.data.case import Case, Edit
from poicore.data.reading.sources import Source
from poicore.data.visitor import Checkin, checkins_as_text, checkins_of_text
from poicore.errors import bad_settings
from poicore.figures.sizes import SIZES, PrintSize, Size
from poicore.figures.tile_urls import links_without_secrets, without_secrets
from poicore.runs.cases import case_of
from poicore.runs.run import Run

PanelName = Literal["map", "timeline", "views", "ranks"]
Background = Literal["auto", "streets", "coastline", "tiles", "boundary", "pois"]
LONGEST_NAME = 120
_REMEDY = "Give the .recipe.json of an earlier figure."
_Name = Annotated[
    str, AfterValidator(lambda name: " ".join(name.split())), Field(min_length=1, max_length=LONGEST_NAME)
]


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    runs: tuple[str, ...] = Field(min_length=1, max_length=8)
    user: str | None = None
    history: tuple[Annotated[Checkin, Field(min_length=2, max_length=6)], ...] = ()
    """A visitor's check-ins."""
    same_user: bool | None = None
    step: int | None = None
    time: str | None = None
    leave_out: tuple[int, ...] = ()
    add: tuple[str, ...] = ()
    size: Size = "acm-page"
    panels: tuple[PanelName, ...] = Field(("map", "timeline", "views"), min_length=1)
    visits: int | None = Field(None, ge=1, le=12)
    """How many past check-ins to number. By default, as many as the timeline has room for."""
    k: int = Field(3, ge=1, le=10)
    details: int | None = Field(None, ge=0, le=2)
    """How many further panels each run's view gets. By default, as many as the page has room for."""
    hide_visited: bool = False
    background: Background = "auto"
    boundary: str | None = None
    streets: str | None = Field(None, repr=False)
    """A folder of vector tiles, an MBTiles or PMTiles file, or a server."""
    tile_url: str | None = Field(None, repr=False)
    tile_credit: Annotated[str, AfterValidator(links_without_secrets)] | None = None
    anonymous: bool = False
    place_names: dict[str, _Name] = {}
    run_names: dict[str, _Name] = {}
    panel_titles: dict[str, _Name] = {}
    """By map, timeline or ranks, or for a run's own view by the run's id."""
    perplexity: int = Field(30, ge=2, le=200)
    dpi: int = Field(400, ge=300, le=1_200)

    @field_validator("panels", "leave_out", "add", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value

    @field_validator("boundary", "streets", "tile_url", "time", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        return str(value) if value else None

    def as_bytes(self) -> bytes:
        """Return the recipe's file, which holds no key or password."""
        sources = self.model_dump(include={"boundary", "streets", "tile_url"}, exclude_none=True)
        return storage.record_bytes(self.model_dump() | {key: without_secrets(each) for key, each in sources.items()})

    def case_of(self, runs: Sequence[Run]) -> Case:
        history = checkins_of_text(self.history) if self.history else None
        return case_of(runs, self.user, self.step, self.time, Edit(self.leave_out, self.add), history, self.same_user)

    @property
    def print_size(self) -> PrintSize:
        return SIZES[self.size]

    @property
    def resolved_background(self) -> Background:
        """The background, with `auto` resolved by the files that are given."""
        if self.background != "auto":
            return self.background
        return "boundary" if self.boundary else "streets" if self.streets else "auto"

    @property
    def needs_coastline(self) -> bool:
        return "map" in self.panels and self.resolved_background in ("auto", "coastline")


def visitor_options(runs: Sequence[Run], history: Source, user: str | None) -> dict[str, Any]:
    """Return a recipe's `user` and `history`, from a visitor's file or data frame."""
    case = case_of(runs, user, history=history)
    return {"user": case.user, "history": checkins_as_text(case)}


def make_recipe(**options: Any) -> Recipe:
    try:
        return Recipe(**options)
    except ValidationError as error:
        raise bad_settings(error, "A figure", Recipe.model_fields) from None


def parse_recipe(data: bytes, name: str) -> dict[str, Any]:
    """Return the options in a recipe file."""
    with storage.reading(f"The recipe {name}", _REMEDY):
        return storage.parse_record(data, f"The recipe {name}")


def read_recipe(path: Path) -> dict[str, Any]:
    with storage.reading(f"The recipe {path}", _REMEDY):
        return parse_recipe(path.read_bytes(), str(path))
