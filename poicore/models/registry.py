"""Models by name. Other packages add theirs through the entry-point group `poicore.models`."""

from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING

from poicore.data.protocols import Protocol
from poicore.errors import PoicoreError

if TYPE_CHECKING:
    from poicore.models.contract import Model

_ENTRY_POINT_GROUP = "poicore.models"
_BUILT_IN = {
    "stan": "poicore.models.stan:Stan",
    "stan-plus": "poicore.models.stan:StanPlus",
    "automtn": "poicore.models.automtn:AutoMtn",
    "automtn-plus": "poicore.models.automtn:AutoMtnPlus",
    "hmt-grn": "poicore.models.hmt_grn.model:HmtGrn",
    "disenpoi": "poicore.models.disenpoi.model:DisenPoi",
    "revisit": "poicore.models.revisit:Revisit",
    "popularity": "poicore.models.counting:Popularity",
    "visit-counts": "poicore.models.counting:VisitCounts",
    "markov": "poicore.models.counting:Markov",
    "nearest": "poicore.models.counting:Nearest",
}
COUNTING_BASELINES = ("popularity", "visit-counts", "markov")
UNTRAINED_BASELINES = (*COUNTING_BASELINES, "nearest")
# A package may have taken these names before poicore did, and then it keeps them.
_YIELDING = ("stan-plus", "automtn-plus", "nearest")


def baselines_under(protocol: Protocol) -> tuple[str, ...]:
    """The baselines that stand in every table."""
    return UNTRAINED_BASELINES if protocol.new_places else COUNTING_BASELINES


def _entry_points() -> dict[str, EntryPoint]:
    points = {name: EntryPoint(name, path, _ENTRY_POINT_GROUP) for name, path in _BUILT_IN.items()}
    installed = entry_points(group=_ENTRY_POINT_GROUP)
    return points | {point.name: point for point in installed if point.name not in points or point.name in _YIELDING}


def model_names() -> list[str]:
    return list(_entry_points())


def is_built_in(name: str) -> bool:
    return name in _BUILT_IN and _entry_points()[name].value == _BUILT_IN[name]


def model_class(name: str) -> type["Model"]:
    points = _entry_points()
    if name not in points:
        raise PoicoreError(
            f"There is no model called {name!r}. Choose from {', '.join(points)}, or install the package that has it."
        )
    try:
        return points[name].load()
    except (ImportError, AttributeError) as error:
        raise PoicoreError(f"The model {name!r} cannot be loaded ({error}). Reinstall its package.") from error
