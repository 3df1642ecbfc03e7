"""A workbench for next-POI recommendation research. docs/interface.md lists what is public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from poicore import threads
from poicore._version import __version__
from poicore.errors import AmbiguousInput, PoicoreError

if TYPE_CHECKING:
    from poicore.checks import CheckReport, check_model
    from poicore.data.case import Case, Edit
    from poicore.data.dataset import Dataset
    from poicore.data.protocols import Protocol
    from poicore.data.split import Split
    from poicore.evaluation.ablation import Ablation, ablate
    from poicore.evaluation.comparison import Comparison, compare
    from poicore.evaluation.finder import FoundCases, find_cases
    from poicore.explain.views import ExplanationView, register_view
    from poicore.figures.case_figure import case_figure
    from poicore.figures.comparison_chart import comparison_chart
    from poicore.jobs.job import Job
    from poicore.jobs.placement import Slurm
    from poicore.jobs.runner import Incomplete
    from poicore.models.batch import Batch
    from poicore.models.catalogue import Catalogue
    from poicore.models.config import TrainingConfig, setting, usual_space
    from poicore.models.contract import Model
    from poicore.models.explanations import Embeddings, Explanation, VisitWeights
    from poicore.models.layers import PoiHead, embedding
    from poicore.models.papers import Paper
    from poicore.models.registry import use_model
    from poicore.models.space import Between
    from poicore.models.transformer import CausalTransformer
    from poicore.models.transitions import TransitionGraph
    from poicore.report.tables import comparison_table
    from poicore.report.tables.table import Table
    from poicore.runs.prediction import Prediction
    from poicore.runs.run import Run
    from poicore.store.bookmarks import Bookmark
    from poicore.study.study import StudyReport, run_study
    from poicore.training.trainer import Trainer
    from poicore.tuning.tuning import Tuning, tune
    from poicore.workspace import Workspace

threads.prefer_sleeping()

# Imported on first use, since pandas, torch and matplotlib take seconds between them.
_NAMES_BY_MODULE = {
    "checks": ("CheckReport", "check_model"),
    "data.case": ("Case", "Edit"),
    "data.dataset": ("Dataset",),
    "data.protocols": ("Protocol",),
    "data.split": ("Split",),
    "evaluation.ablation": ("Ablation", "ablate"),
    "evaluation.comparison": ("Comparison", "compare"),
    "evaluation.finder": ("FoundCases", "find_cases"),
    "report.tables": ("comparison_table",),
    "report.tables.table": ("Table",),
    "explain.views": ("ExplanationView", "register_view"),
    "figures.case_figure": ("case_figure",),
    "figures.comparison_chart": ("comparison_chart",),
    "models.batch": ("Batch",),
    "models.catalogue": ("Catalogue",),
    "models.config": ("TrainingConfig", "setting", "usual_space"),
    "models.contract": ("Model",),
    "models.explanations": ("Embeddings", "Explanation", "VisitWeights"),
    "models.layers": ("PoiHead", "embedding"),
    "models.papers": ("Paper",),
    "models.registry": ("use_model",),
    "models.space": ("Between",),
    "models.transformer": ("CausalTransformer",),
    "models.transitions": ("TransitionGraph",),
    "study.study": ("StudyReport", "run_study"),
    "training.trainer": ("Trainer",),
    "store.bookmarks": ("Bookmark",),
    "jobs.runner": ("Incomplete",),
    "jobs.job": ("Job",),
    "jobs.placement": ("Slurm",),
    "runs.prediction": ("Prediction",),
    "runs.run": ("Run",),
    "tuning.tuning": ("Tuning", "tune"),
    "workspace": ("Workspace",),
}

__all__ = [
    "Ablation",
    "AmbiguousInput",
    "Batch",
    "Between",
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
    "Incomplete",
    "Job",
    "Model",
    "Paper",
    "PoiHead",
    "PoicoreError",
    "Prediction",
    "Protocol",
    "Run",
    "Slurm",
    "Split",
    "StudyReport",
    "Table",
    "Trainer",
    "TrainingConfig",
    "TransitionGraph",
    "Tuning",
    "VisitWeights",
    "Workspace",
    "__version__",
    "ablate",
    "case_figure",
    "check_model",
    "compare",
    "comparison_chart",
    "comparison_table",
    "embedding",
    "find_cases",
    "register_view",
    "run_study",
    "setting",
    "tune",
    "use_model",
    "usual_space",
]


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"poicore.{module}"), name)
    raise AttributeError(f"module 'poicore' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
