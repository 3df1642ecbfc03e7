"""What a study has left to do."""

from dataclasses import asdict, dataclass

import pandas as pd

from poicore import text
from poicore.jobs.submission import StoredRuns
from poicore.store.store import Store
from poicore.study.plan import Plan


@dataclass(frozen=True)
class Work:
    """How many trials and runs are missing for one model on one split."""

    dataset: str
    protocol: str
    model: str
    trials: int
    runs: int
    ablations: int


def work_left(store: Store, plan: Plan) -> list[Work]:
    stored, found = StoredRuns(store), []
    for searcher in plan.searchers:
        searcher.advance(store)
        runs, ablations = (
            sum(not (searcher.is_done and stored.find(request)) for request in requests)
            for requests in (searcher.winners(), [removal.request for removal in plan.removals(searcher)])
        )
        if (trials := searcher.trials_left(store)) or runs or ablations:
            split = searcher.split
            found.append(Work(split.dataset.label, split.protocol.label, searcher.model, trials, runs, ablations))
    return found


def work_text(work: list[Work]) -> str:
    if not work:
        return "Every trial and run is already stored."
    table = pd.DataFrame(map(asdict, work))
    trials, runs = sum(each.trials for each in work), sum(each.runs + each.ablations for each in work)
    return f"{table.to_string(index=False)}\nTo do: {text.counted(trials, 'trial')} and {text.counted(runs, 'run')}."
