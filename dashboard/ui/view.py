"""What a user has chosen on the pages, and its form in a link.

None stands for the page's own default. A choice that belongs to another goes back to its default when that changes.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NaiveDatetime, ValidationError

from poicore import Edit
from poicore.data.exploration import FINEST_RESOLUTION
from poicore.figures.recipe import Background, Panel
from poicore.figures.sizes import Size
from poicore.metrics import Spread

# What a page is about. A change to these is a step in the browser's history, and Back restores these alone.
SUBJECT = (
    "dataset",
    "run",
    "beside",
    "inside",
    "user",
    "step",
    "visiting",
    "visitor",
    "leave_out",
    "add",
    "time",
    "presenting",
)
# In place of a dataset, the models that were loaded without one. No dataset's name has a slash.
MODELS_ALONE = "/"
NO_WHAT_IF: dict[str, Any] = {"leave_out": (), "add": (), "time": None}


@dataclass(frozen=True)
class BelongsTo:
    owner: str


_DATASET, _RUN, _USER, _STEP = map(BelongsTo, ("dataset", "run", "user", "step"))
Names = tuple[str, ...]
Hour = Annotated[int, Field(ge=0, le=24)]
# The split's id, and a bit for each point of its plot. A list of the points would be too long for a link.
Lasso = Annotated[str, Field(pattern="^([0-9a-f]+-[0-9a-f]+)?$"), _DATASET]


class View(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    dataset: str | None = None
    run: Annotated[str | None, _DATASET] = None
    beside: Annotated[Names, _DATASET] = ()
    inside: Annotated[Names, _RUN] = ()
    """The runs on the pages under Inside, at most one of a kind."""
    user: Annotated[str | None, _DATASET] = None
    step: Annotated[int | None, _USER] = None
    visiting: Annotated[bool, _STEP] = False
    """Whether the case is the visitor's, in place of the user's."""
    visitor: Annotated[Names, _DATASET] = ()
    """Their check-ins, each a time, a space and a POI."""
    leave_out: Annotated[tuple[int, ...], _STEP] = ()
    add: Annotated[Names, _STEP] = ()
    time: Annotated[NaiveDatetime | None, _STEP] = None
    suggested_for: Annotated[str | None, _STEP] = None
    """The kind of page under Inside that picked this case by itself. Another such page picks its own."""
    presenting: bool = False
    basemap: str | None = None
    awaiting_demo: Annotated[str | None, _DATASET] = None
    """The split whose jobs Home is waiting for."""

    # Explore
    explore_view: str | None = None
    days: Annotated[tuple[date, date] | None, _DATASET] = None
    hours: tuple[Hour, Hour] = (0, 24)
    weekdays: tuple[int, ...] = ()
    categories: Annotated[Names, _DATASET] = ()
    resolution: Annotated[int | None, Field(ge=0, le=FINEST_RESOLUTION), _DATASET] = None
    cell: Annotated[str | None, BelongsTo("resolution")] = None
    span: Annotated[tuple[NaiveDatetime, NaiveDatetime] | None, _USER] = None

    # Train
    protocol: Annotated[str | None, _DATASET] = None
    filters: Annotated[dict[str, str], _DATASET] = {}
    models: Names = ("stan",)
    settings: dict[str, str] = {}
    seeds: str = "0"
    trials: int = Field(default=1, ge=1, le=10_000)
    varied: str | None = None
    varied_values: str = ""
    paper_preset: bool = False
    gpu_preset: bool = False
    device: str | None = None
    at_once: int = Field(default=1, ge=1, le=256)
    on_slurm: bool = False
    slurm_at_once: int = Field(default=16, ge=1, le=256)
    slurm_partition: str = ""
    slurm_time: str = "1h"
    slurm_gpus: int = Field(default=1, ge=0, le=16)
    slurm_cpus: int = Field(default=4, ge=1, le=256)
    slurm_memory: str = ""
    slurm_account: str = ""
    ticked: Annotated[Names | None, _DATASET] = None

    # Predict
    k: int = Field(default=10, ge=1, le=20)
    past_visits: int = Field(default=10, ge=1, le=24)
    fit_all: bool = False
    hide_visited: bool = False
    adding: Annotated[bool, _STEP] = False
    place_search: Annotated[str, _STEP] = ""
    visitor_search: Annotated[str, _DATASET] = ""
    visitor_time: Annotated[NaiveDatetime | None, _DATASET] = None

    # Data
    applied_run: str | None = None
    fit: str | None = None
    same_users: Annotated[str | None, _DATASET] = None

    # Compare
    metric: str | None = None
    best_only: bool = False
    on_validation: bool = False
    chart_size: Size = "acm-column"
    compare_view: str | None = None
    first_row: Annotated[str | None, _DATASET] = None
    second_row: Annotated[str | None, _DATASET] = None
    rows: Annotated[Names | None, _DATASET] = None
    slice_by: str | None = None
    map_row: Annotated[str | None, _DATASET] = None
    map_less: Annotated[str | None, _DATASET] = None
    setting: str | None = None
    other_splits: Names = ()
    publish_tab: str | None = None
    table_rows: Annotated[Names, _DATASET] = ()
    table_names: Annotated[dict[str, str], _DATASET] = {}
    """New names, each by a run of its row."""
    table_metrics: Names = ()
    spread: Spread = "seeds"
    ours: Annotated[str | None, _DATASET] = None
    import_name: str = "My model"
    import_seed: int = Field(default=0, ge=0)
    import_told: bool = False
    import_settings: str = ""
    import_skips: bool = False
    common_targets: bool = False

    # Cases
    kind: str | None = None
    run_a: Annotated[str | None, _RUN] = None
    run_b: Annotated[str | None, _DATASET] = None
    wrong_runs: Annotated[Names | None, _DATASET] = None
    top: int = 5
    mechanism: str | None = None

    # Figures
    figure_runs: Annotated[Names | None, _RUN] = None
    panels: tuple[Panel, ...] = ("map", "timeline", "views")
    size: Size = "acm-page"
    background: Background = "auto"
    # Kept out of links: a tile URL may hold a key, and no link should make the server call a stranger's address.
    streets: str = Field(default="", exclude=True)
    tile_url: str = Field(default="", exclude=True)
    tile_credit: str = Field(default="", exclude=True)
    boundary: str | None = Field(default=None, pattern=r"^[0-9a-f]{16}\.[A-Za-z0-9-]+$")
    figure_visits: int | None = Field(default=None, ge=1, le=12)
    figure_k: int = Field(default=3, ge=1, le=10)
    figure_perplexity: int = Field(default=30, ge=2, le=200)
    dpi: int = Field(default=400, ge=300, le=1_200)
    place_names: Annotated[dict[str, str], _DATASET] = {}
    run_names: Annotated[dict[str, str], _DATASET] = {}
    panel_titles: dict[str, str] = {}
    anonymous: bool = False
    format: Literal["pdf", "svg", "png"] = "pdf"

    # Inside
    candidate: Annotated[str | None, _STEP] = None
    visit: Annotated[int | None, _STEP] = None
    """A step, or for an added visit its place from the end: -1, -2, ..."""
    matching_span: int | None = None
    attention_span: int | None = None
    channel: str | None = None
    lag: Annotated[int | None, _STEP] = None
    beam_width: Annotated[int | None, _DATASET] = None
    level: str | None = None
    perplexity: int | None = None
    without_contrast: bool = False
    colour_by: str | None = None
    lasso_users: Lasso = ""
    lasso_pois: Lasso = ""

    @property
    def edit(self) -> Edit:
        return Edit(self.leave_out, self.add)

    def updated(self, **values: Any) -> Self:
        """With these values, and nothing else changed."""
        return type(self)(**dict(self) | values)

    def choosing(self, choices: Mapping[str, Any], afresh: "View | None" = None) -> Self:
        """With these choices. What belongs to one that changes takes its default, or else its value in `afresh`."""
        chosen, afresh, changed = self.updated(**choices), afresh or View(), set[str]()
        values = dict(chosen)
        for name, field in View.model_fields.items():
            orphaned = any(isinstance(rule, BelongsTo) and rule.owner in changed for rule in field.metadata)
            if orphaned and name not in choices:
                values[name] = getattr(afresh, name)
            if orphaned or values[name] != getattr(self, name):
                changed.add(name)
        return type(self)(**values)

    def link(self) -> dict[str, list[str]]:
        """A URL's query, with the choices that differ from their defaults."""

        def words(value: Any) -> list[str]:
            if isinstance(value, dict):
                return [f"{key}={item}" for key, item in value.items()]
            return [str(item) for item in value or [""]] if isinstance(value, list) else [str(value)]

        return {name: words(value) for name, value in self.model_dump(mode="json", exclude_defaults=True).items()}

    @classmethod
    def of_link(cls, query: Mapping[str, Sequence[str]]) -> tuple[Self, list[str]]:
        """The view, and the choices in the link that could not be read."""
        view, unread = cls(), []
        for name, words in query.items():
            if name in cls.model_fields and not cls.model_fields[name].exclude:
                unread.append(name)
                # Only the form that suits the choice's type will pass: one value, several, or pairs.
                for value in (words[-1], list(filter(None, words)), dict(word.partition("=")[::2] for word in words)):
                    with suppress(ValidationError):
                        view = view.updated(**{name: value})
                        unread.pop()
                        break
        return view, unread
