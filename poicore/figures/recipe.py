"""All that decides a case figure, so that it can be drawn again."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from poicore import storage
from poicore.errors import bad_settings

Size = Literal["acm-page", "acm-column", "ieee-page", "ieee-column"]
Panel = Literal["map", "timeline", "views", "ranks"]
Background = Literal["auto", "coastline", "tiles", "boundary", "pois"]
WIDTHS: dict[str, float] = {"acm-page": 7.006, "acm-column": 3.337, "ieee-page": 7.16, "ieee-column": 3.5}


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    runs: tuple[str, ...] = Field(min_length=1, max_length=8)
    user: str
    step: int | None = None
    time: str | None = None
    leave_out: tuple[int, ...] = ()
    add: tuple[str, ...] = ()
    size: Size = "acm-page"
    panels: tuple[Panel, ...] = Field(("map", "timeline", "views"), min_length=1)
    visits: int | None = Field(None, ge=1, le=12)
    """How many past visits to number. By default, as many as the timeline has room for."""
    k: int = Field(3, ge=1, le=10)
    background: Background = "auto"
    boundary: str | None = None
    tile_url: str | None = None
    tile_credit: str | None = None
    anonymous: bool = False
    perplexity: int = Field(30, ge=2, le=200)
    dpi: int = Field(400, ge=300, le=1_200)

    @field_validator("panels", "leave_out", "add", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value

    @property
    def is_column(self) -> bool:
        return self.size.endswith("column")


def make_recipe(**options: Any) -> Recipe:
    try:
        return Recipe(**options)
    except ValidationError as error:
        raise bad_settings(error, "A figure", Recipe.model_fields) from None


def read_recipe(path: Path) -> dict[str, Any]:
    with storage.reading(f"The recipe {path}", "Give the .recipe.json that was written beside a figure."):
        return storage.read_record(path, f"The recipe {path}")
