"""The registry of views. A view gives the sentence, page and figure panel of one kind of explanation."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pandas as pd

from poicore import text
from poicore.data.case import Case
from poicore.errors import PoicoreError
from poicore.explain import sentences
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
        """The dashboard page that shows the explanation."""
        return str(self.page) if self.menu else SHARED_PAGE


_VIEWS: dict[str, ExplanationView[Any]] = {}


def register_view(view: ExplanationView[Any]) -> None:
    """Show explanations as `view` says, on pages, in commands and in figures. Call it in the model's own file."""
    if (earlier := _VIEWS.get(view.explanation.kind)) and earlier.explanation.__module__ == kinds.__name__:
        raise PoicoreError(f"The kind {view.explanation.kind!r} is poicore's own. Give your explanation another kind.")
    _VIEWS[view.explanation.kind] = view


def all_views() -> dict[str, ExplanationView[Any]]:
    return dict(_VIEWS)


def resolved(function: Any) -> Any:
    """Import a view's `page` or `panel` if it is given as "module:name"."""
    return pkgutil.resolve_name(function) if isinstance(function, str) else function


def finding(explanation: Explanation, case: Case) -> str:
    """Say in a few sentences why the model made its prediction."""
    if view := _VIEWS.get(explanation.kind):
        return view.sentence(explanation, case)
    return f"The model read {text.counted(len(explanation.steps), 'check-in')}."


def describe_explanation(case: Case, explanation: Explanation) -> list[str]:
    ranks = [f"The ground truth ranks {explanation.rank}."] if explanation.rank is not None else []
    ranks += [f"With {name} bypassed, it ranks {rank}." for name, rank in explanation.ranks_without.items()]
    return [finding(explanation, case), *ranks]


def _register_built_in(
    explanation: type[E], title: str, caption: str, reason: Callable[[E, Case], str], page: str, **menu: str
) -> None:
    def sentence(found: E, case: Case) -> str:
        return f"{sentences.describe_prediction(found, case)} {reason(found, case)}"

    panel = f"poicore.figures.views.{explanation.kind}:VIEW"
    register_view(ExplanationView(explanation, title, caption, sentence, page, panel, **menu))


_register_built_in(
    kinds.AttentionExplanation,
    "what makes up the scores",
    "each score, split by the past check-ins that give it",
    sentences.describe_attention,
    "attention",
    menu="STAN: attention",
    icon="grid_on",
    model="stan-plus",
)
_register_built_in(
    kinds.LagExplanation,
    "the subsequence at a selected lag",
    "the latest check-ins beside those one lag earlier, and the top scores split by check-in",
    sentences.describe_lags,
    "lags",
    menu="AutoMTN: lags",
    icon="repeat",
    model="automtn-plus",
)
_register_built_in(
    kinds.BeamExplanation,
    "beam search",
    "each map magnifies the frame before it; darker is likelier; a tick is correct, and a cross wrong",
    sentences.describe_beam,
    "beam",
    menu="HMT-GRN: beam",
    icon="account_tree",
    model="hmt-grn",
)
_register_built_in(
    kinds.DisentangledExplanation,
    "what makes up the score",
    "what past check-ins add to this POI's score in each branch, in this case",
    sentences.describe_branches,
    "embeddings",
    menu="DisenPOI: embeddings",
    icon="scatter_plot",
    model="disenpoi",
)
_register_built_in(
    kinds.RevisitExplanation,
    "repeat probabilities",
    "the probability of repeating each past check-in",
    sentences.describe_repeats,
    "repeats",
    menu="Revisit baseline: repeats",
    icon="history",
    model="revisit",
)
_register_built_in(
    kinds.VisitWeights,
    "weights of check-ins",
    "the weights of past check-ins, by steps back",
    sentences.describe_weights,
    "ui.inside.general:WEIGHTS",
)
_register_built_in(
    kinds.Embeddings,
    "POI embeddings",
    "the first two principal components of its POI embeddings",
    sentences.describe_embeddings,
    "ui.inside.general:EMBEDDINGS",
)
_register_built_in(
    kinds.TrajectoryWeights,
    "earlier trajectories",
    "the earlier trajectories with the largest weights, and how long before the last check-in each one ended",
    sentences.describe_trajectories,
    "ui.inside.general:TRAJECTORIES",
)
