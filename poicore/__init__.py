"""A workbench for next-POI recommendation research. docs/interface.md lists what is public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from poicore import threads
from poicore._version import __version__
from poicore.checking import CheckReport, check_model
from poicore.data.case import Case, Edit
from poicore.data.dataset import Dataset
from poicore.data.protocols import Protocol
from poicore.data.split import Split
from poicore.errors import AmbiguousInput, PoicoreError
from poicore.evaluation.ablation import Ablation, ablate
from poicore.evaluation.comparison import Comparison, compare
from poicore.evaluation.finder import FoundCases, find_cases
from poicore.evaluation.views import ExplanationView, register_view
from poicore.models.catalogue import Catalogue
from poicore.models.config import TrainingConfig, setting
from poicore.models.explanations import Embeddings, Explanation, VisitWeights
from poicore.models.papers import Paper
from poicore.models.registry import use_model
from poicore.workspace.bookmarks import Bookmark
from poicore.workspace.jobs import Job
from poicore.workspace.prediction import Prediction
from poicore.workspace.run import Run
from poicore.workspace.workspace import Workspace

if TYPE_CHECKING:
    from poicore.figures.case_figure import case_figure
    from poicore.figures.comparison_chart import comparison_chart
    from poicore.models.batch import Batch
    from poicore.models.contract import Model
    from poicore.models.layers import PoiHead, embedding
    from poicore.models.transformer import CausalTransformer
    from poicore.models.transitions import TransitionGraph
    from poicore.training.trainer import Trainer

threads.prefer_sleeping()

# These bring in torch or matplotlib, which take seconds, so they are imported on first use.
_LATE = {
    "Batch": "poicore.models.batch",
    "CausalTransformer": "poicore.models.transformer",
    "Model": "poicore.models.contract",
    "PoiHead": "poicore.models.layers",
    "TransitionGraph": "poicore.models.transitions",
    "embedding": "poicore.models.layers",
    "Trainer": "poicore.training.trainer",
    "case_figure": "poicore.figures.case_figure",
    "comparison_chart": "poicore.figures.comparison_chart",
}

__all__ = [
    "Ablation",
    "AmbiguousInput",
    "Batch",
    "Bookmark",
    "Case",
    "Catalogue",
    "CausalTransformer",
    "CheckReport",
    "Comparison",
    "Dataset",
    "Edit",
    "Embeddings",
    "Explanation",
    "ExplanationView",
    "FoundCases",
    "Job",
    "Model",
    "Paper",
    "PoiHead",
    "PoicoreError",
    "Prediction",
    "Protocol",
    "Run",
    "Split",
    "Trainer",
    "TrainingConfig",
    "TransitionGraph",
    "VisitWeights",
    "Workspace",
    "__version__",
    "ablate",
    "case_figure",
    "check_model",
    "compare",
    "comparison_chart",
    "embedding",
    "find_cases",
    "register_view",
    "setting",
    "use_model",
]


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module 'poicore' has no attribute {name!r}")
    return getattr(import_module(_LATE[name]), name)
