"""How each kind of explanation is shown. One registration gives its sentence, its page and its figure panel."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pandas as pd

from poicore.data.case import Case
from poicore.errors import PoicoreError
from poicore.explain import findings, general
from poicore.models import explanations as kinds
from poicore.models.explanations import Explanation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

E = TypeVar("E", bound=Explanation)
# The dashboard's page for every kind that has no script of its own.
SHARED_PAGE = "own"


@dataclass(frozen=True)
class ExplanationView(Generic[E]):
    """How to show the explanations of one class, `explanation`.

    `title` and `caption` go on its panel. `sentence(explanation, case)` says what the model did.
    `page(explanation, case, visits)` draws with Streamlit, and `panel(axes, explanation, case, visits)` with
    matplotlib. `visits` has a row for each of the explanation's `steps`. To be imported only when needed, `page` and
    `panel` may be "module:name". A kind with a script among the dashboard's pages names that as its `page`, with a
    `menu` entry, an `icon`, and the `model` that it offers to train.
    """

    explanation: type[E]
    title: str
    caption: str
    sentence: Callable[[E, Case], str]
    page: Callable[[E, Case, pd.DataFrame], None] | str | None = None
    panel: "Callable[[Axes, E, Case, pd.DataFrame], None] | str | None" = None
    menu: str = ""
    icon: str = ""
    model: str = ""

    @property
    def script(self) -> str:
        """The dashboard's page that shows it."""
        return str(self.page) if self.menu else SHARED_PAGE


_VIEWS: dict[str, ExplanationView[Any]] = {}


def register_view(view: ExplanationView[Any]) -> None:
    """Show explanations as `view` says, on pages, in commands and in figures. Call it in the model's own file."""
    if (earlier := _VIEWS.get(view.explanation.kind)) and earlier.explanation.__module__ == kinds.__name__:
        raise PoicoreError(f"The kind {view.explanation.kind!r} is poicore's own. Give your explanation another kind.")
    _VIEWS[view.explanation.kind] = view


def all_views() -> dict[str, ExplanationView[Any]]:
    return dict(_VIEWS)


def resolved(part: Any) -> Any:
    return pkgutil.resolve_name(part) if isinstance(part, str) else part


def finding(explanation: Explanation, case: Case) -> str:
    """What the model did, in a factual sentence or two."""
    view = _VIEWS.get(explanation.kind)
    return view.sentence(explanation, case) if view else findings.of_any_kind(explanation, case)


def describe_explanation(case: Case, explanation: Explanation) -> list[str]:
    ranks = [f"The truth ranks {explanation.rank}."] if explanation.rank is not None else []
    ranks += [f"With {name} bypassed, it ranks {rank}." for name, rank in explanation.ranks_without.items()]
    return [finding(explanation, case), *ranks]


def _built_in(
    explanation: type[E], title: str, caption: str, sentence: Callable[[E, Case], str], page: str, *menu: str
) -> None:
    panel = f"poicore.figures.views.{explanation.kind}:PANEL"
    register_view(ExplanationView(explanation, title, caption, sentence, page, panel, *menu))


_built_in(
    kinds.AttentionExplanation,
    "attention",
    "attention among the visits (… is all earlier ones), and their parts of the scores",
    findings.of_attention,
    "attention",
    *("STAN: attention", "grid_on", "stan-plus"),
)
_built_in(
    kinds.LagExplanation,
    "chosen lags",
    "correlation by lag (1 is perfect), with the chosen lags marked",
    findings.of_lags,
    "lags",
    *("AutoMTN: lags", "repeat", "automtn-plus"),
)
_built_in(
    kinds.BeamExplanation,
    "beam",
    "the cells that its beam kept, by probability, and its best path (outlined)",
    findings.of_beam,
    "beam",
    *("HMT-GRN: beam", "account_tree", "hmt-grn"),
)
_built_in(
    kinds.DisentangledExplanation,
    "t-SNE of users",
    "t-SNE of users' representations and proxies; large marks are the points nearest this case's",
    findings.of_branches,
    "embeddings",
    *("DisenPOI: embeddings", "scatter_plot", "disenpoi"),
)
_built_in(
    kinds.RevisitExplanation,
    "visits to repeat",
    "the probability of repeating each past visit",
    findings.of_repeats,
    "repeats",
    *("Revisit baseline: repeats", "history", "revisit"),
)
_built_in(
    kinds.VisitWeights,
    "weights on visits",
    "its weight on each past visit",
    general.of_weights,
    "ui.inside.general:WEIGHTS",
)
_built_in(
    kinds.Embeddings,
    "POI embeddings",
    "its POI embeddings, on their first two principal components",
    general.of_embeddings,
    "ui.inside.general:EMBEDDINGS",
)
