"""Jobs in a given state, with no process behind them."""

from poicore.jobs.job import Job
from poicore.jobs.placement import Placement


def job_in_state(store, request, state):
    (job := Job(store, request)).mark_queued(Placement(), state)
    return job
