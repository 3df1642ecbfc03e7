"""Tuning as a job of its own, which asks for each round of trials as a command would."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from poicore import text
from poicore.errors import PoicoreError
from poicore.jobs.job import Cancelled, Job
from poicore.jobs.placement import Placement
from poicore.jobs.requests import TuningRequest, id_from
from poicore.jobs.runner import running
from poicore.jobs.submission import claim, require_code_elsewhere
from poicore.models.config import settings_text
from poicore.store.store import Store, on_split, remade_split
from poicore.training.progress import Listener, Progress
from poicore.tuning.tuning import attach_searches, finish_trials, searchers_for, trials_progress

if TYPE_CHECKING:
    from poicore.tuning.searcher import Searcher


def tuning_request(
    searchers: Sequence["Searcher"], trials: int, seeds: Sequence[int], preset: str | None
) -> TuningRequest:
    """A request for these searches of one split, as a job of its own."""
    if not searchers:
        raise PoicoreError("There is nothing to tune. Choose at least one model.")
    require_code_elsewhere(defaults := [each.request({}) for each in searchers])
    return TuningRequest(
        **on_split(searchers[0].split),
        id=id_from(
            [[request.identity for request in defaults], [list(each.space) for each in searchers], trials, [*seeds]]
        ),
        title=text.listed([request.title for request in defaults]),
        models={each.model: dict(each.fixed) for each in searchers},
        trials=trials,
        seeds=list(seeds),
        preset=preset,
        device=searchers[0].device,
    )


def _choice_text(searcher: "Searcher") -> str:
    title = searcher.request({}).title
    if not (search := searcher.search):
        return f"{title} had nothing to tune."
    return (
        f"For {title}, it chose {settings_text(searcher.chosen)} (validation MRR {search.winner.validation_mrr:.4f})."
    )


def run_tuning(job: Job[TuningRequest], listener: Listener) -> str:
    """The work of a tuning's job: run the trials, and queue the winners as jobs of their own."""
    store, request = Store(job.store.home), job.request
    placement = Placement(at_once=job.placement.at_once, slurm=job.placement.slurm)
    split = remade_split(store.dataset_by_id(request.dataset_id, request.dataset), request.protocol, request.split)
    device = job.placement.device or request.device
    searchers = searchers_for(split, request.models, request.trials, request.seeds, request.preset, device)
    with running(store, placement, (), lambda _: listener(trials_progress(store, searchers))) as runner:
        try:
            decided = finish_trials(runner, searchers)
            listener(trials_progress(store, searchers))
        except Cancelled:
            for trial in reversed(runner.claimed):
                trial.discard()
            raise
    with store.locked():
        jobs, claimed = claim(store, [winner for each in decided for winner in each.winners()], placement)
        attach_searches(jobs, decided)
    if claimed:
        claimed[0].backend.start(claimed)
    runner.outcome.require_all()
    job.note("finished", Progress(summary := " ".join(map(_choice_text, decided)), 1.0))
    return summary
