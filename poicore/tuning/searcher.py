"""One model's search on one split, a round of trials at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from poicore._version import __version__
from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.jobs.requests import TrialRequest, id_from
from poicore.models.registry import ModelChoice, model_class, name_of, preset_for
from poicore.models.space import Space, space_of
from poicore.runs.grid import require_within_limit, seeds_for
from poicore.runs.requests import make_request
from poicore.store.folders import Folders
from poicore.store.records import Request
from poicore.store.searches import Search, Trial, read_trial
from poicore.tuning.trial import pruning_bar


def round_size(done: int) -> int:
    """The size of the next round. It is fixed, so that a search does not depend on how many trials train at once."""
    return 1 if not done else 3 if done == 1 else max(4, done // 2)


@dataclass(eq=False)
class Searcher:
    split: Split
    model: str
    fixed: Mapping[str, Any]
    """The user's own hyperparameters, which are not searched."""
    space: Space
    budget: int
    """0 if there is nothing to choose."""
    seeds: Sequence[int]
    preset: str | None
    device: str
    trials: list[Trial] = field(default_factory=list)
    round: list[TrialRequest] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        split: Split,
        model: ModelChoice,
        fixed: Mapping[str, Any],
        trials: int,
        seeds: Sequence[int],
        preset: str | None,
        device: str,
        given_space: Mapping[str, Any] | None = None,
    ) -> "Searcher":
        if not isinstance(trials, int) or trials < 1 or not seeds:
            raise PoicoreError("Tuning needs a whole number of trials from 1 up, and at least one seed.")
        require_within_limit(trials, "trials")
        kind = model_class(name := name_of(model))
        if both := [key for key in given_space or {} if key in fixed]:
            raise PoicoreError(f"{both[0]} of {name} is both fixed and searched. Remove one of the two.")
        space = {key: values for key, values in space_of(kind, given_space).items() if key not in fixed}
        budget = trials if space and trials > 1 else 0
        if budget and not split.statistics["validation_targets"]:
            raise PoicoreError(
                f"{split.dataset.name!r} has no validation target under {split.protocol.label}, so nothing could "
                "choose among trials. Choose another protocol."
            )
        searcher = cls(split, name, fixed, space, budget, seeds_for(name, seeds), preset_for(kind, preset), device)
        for seed in (min(searcher.seeds), max(searcher.seeds)):
            searcher.request({}, seed)
        return searcher

    def request(self, chosen: Mapping[str, Any], seed: int | None = None) -> Request:
        seed = self.seeds[0] if seed is None else seed
        return make_request(self.split, self.model, {**self.fixed, **chosen}, self.preset, seed, self.device)

    def _next_round(self) -> list[TrialRequest]:
        done = len(self.trials)
        bar = pruning_bar(self.trials)
        chosen: list[dict[str, Any]] = [{}]
        if done:
            from poicore.tuning.sampler import suggestions

            count = min(round_size(done), self.budget - done)
            chosen = suggestions(self.space, self.trials, count, self.seeds[0], self.request)
        requests = []
        for number, request in enumerate(map(self.request, chosen), done + 1):
            deciding = [request.split, request.model, request.code, request.seed, request.settings, bar, __version__]
            own_id = id_from(deciding)
            requests.append(
                TrialRequest(**request.model_dump(exclude={"id"}), id=own_id, trial=number, pruned_below=bar)
            )
        return requests

    def missing(self, folders: Folders) -> list[TrialRequest]:
        """The trials of the present round that are not stored."""
        return [each for each in self.round if not folders.trial_file(each.split, each.id).exists()]

    def advance(self, folders: Folders) -> list[TrialRequest]:
        """Take in the stored trials, and give those that have to be trained next."""
        while len(self.trials) < self.budget:
            self.round = self.round or self._next_round()
            found = [read_trial(folders.trial_file(each.split, each.id)) for each in self.round]
            if not all(found):
                return self.missing(folders)
            self.trials, self.round = [*self.trials, *filter(None, found)], []
        return []

    def trials_left(self, folders: Folders) -> int:
        return self.budget - len(self.trials) - len(self.round) + len(self.missing(folders))

    @property
    def is_done(self) -> bool:
        return len(self.trials) == self.budget

    @property
    def search(self) -> Search | None:
        if not self.trials:
            return None
        fixed = {key: self.trials[0].settings[key] for key in self.fixed}
        return Search(space=self.space, seed=self.seeds[0], fixed=fixed, preset=self.preset, trials=self.trials)

    @property
    def chosen(self) -> dict[str, Any]:
        """The winner's values of the searched hyperparameters."""
        search = self.search
        return {key: search.winner.settings[key] for key in self.space} if search else {}

    def winners(self) -> list[Request]:
        """A request for each seed, with the best hyperparameters so far."""
        return [self.request(self.chosen, seed) for seed in self.seeds]
