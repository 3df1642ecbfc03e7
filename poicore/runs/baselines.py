"""The heuristic baselines that are in every table, and which of them a split lacks."""

from poicore.data.dataset import TRAIN
from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.models.registry import baselines_under
from poicore.runs.run import Run
from poicore.store.records import Request


def readable(runs: list[Run]) -> tuple[list[Run], list[str]]:
    """The runs whose results can be read, and what is wrong with the others."""
    sound, faults = [], []
    for run in runs:
        try:
            run.ranks()
            sound.append(run)
        except PoicoreError as error:
            faults.append(str(error))
    return sound, faults


def missing(split: Split, runs: list[Run]) -> list[str]:
    """The baselines that have no readable run on this split's own training set. Without one, none is needed."""
    wanted = baselines_under(split.protocol) if len(split.targets(TRAIN)) else ()
    present = readable([run for run in runs if run.record.is_trained_here and run.model in wanted])[0]
    return [model for model in wanted if all(run.model != model for run in present)]


def requests_for(split: Split, runs: list[Run]) -> list[Request]:
    if not (models := missing(split, runs)):
        return []
    from poicore.runs.requests import make_request

    return [make_request(split, model, device="cpu") for model in models]
