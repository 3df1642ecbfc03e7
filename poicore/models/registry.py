"""Models by name. Other packages add theirs through the entry-point group `poicore.models`."""

from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING

from poicore.errors import PoicoreError

if TYPE_CHECKING:
    from poicore.models.contract import Model

_ENTRY_POINT_GROUP = "poicore.models"
_BUILT_IN = {
    "stan": "poicore.models.stan:Stan",
    "automtn": "poicore.models.automtn:AutoMtn",
    "hmt-grn": "poicore.models.hmt_grn.model:HmtGrn",
    "disenpoi": "poicore.models.disenpoi.model:DisenPoi",
    "revisit": "poicore.models.revisit:Revisit",
    "popularity": "poicore.models.counting:Popularity",
    "visit-counts": "poicore.models.counting:VisitCounts",
    "markov": "poicore.models.counting:Markov",
}
COUNTING_BASELINES = ("popularity", "visit-counts", "markov")


def _entry_points() -> dict[str, EntryPoint]:
    points = {name: EntryPoint(name, path, _ENTRY_POINT_GROUP) for name, path in _BUILT_IN.items()}
    return points | {point.name: point for point in entry_points(group=_ENTRY_POINT_GROUP) if point.name not in points}


def model_names() -> list[str]:
    return list(_entry_points())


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
