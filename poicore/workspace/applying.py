"""A trained model on another split, with no retraining."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from poicore import storage, text, threads
from poicore.data.dataset import TEST, TRAIN
from poicore.data.matching import match_pois
from poicore.data.protocols import Protocol
from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.metrics import metrics_of
from poicore.models.catalogue import UNKNOWN
from poicore.models.fingerprints import Recognised
from poicore.models.user_tables import with_users
from poicore.training import devices
from poicore.training.checkpoint import tensor_bytes
from poicore.training.newcomers import Newcomers, before_targets
from poicore.training.progress import Listener, Reporter
from poicore.workspace import answers, fitting, testing
from poicore.workspace.fitted import KNOWN_AS, SEEN_ROWS, SOURCE_FILE, USERS_FILE, Fitted
from poicore.workspace.records import Request
from poicore.workspace.run import Run
from poicore.workspace.store import Store, remade_split
from poicore.workspace.stored_run import fitted_of


def apply_request(
    run: Run, split: Split, same_users: bool | None, device: str, scoring: Mapping[str, Any] | None = None
) -> Request:
    """Check everything that can be checked before the work starts."""
    match_pois(fitted_of(run).vocabulary.pois, split.dataset.pois, repr(split.dataset.name))
    split.require_targets(training=False)
    request = fitting.rescoring_request(run, split, scoring or {}, device)
    if not isinstance(same_users, bool | None):
        raise PoicoreError(f"same_users is {same_users!r}. Give True, False, or None to let the check-ins decide.")
    return request.model_copy(update={"trained_on": run.record.origin, "same_users": same_users})


def _recognised(store: Store, fitted: Fitted, split: Split) -> Recognised:
    origin, dataset, trained_on = fitted.record.origin, split.dataset, None
    if split.id == origin.split:
        trained_on = split
    elif dataset.id == origin.dataset_id:
        trained_on = remade_split(dataset, origin.protocol, origin.split)
    elif store.names_of(origin.dataset_id):
        with suppress(PoicoreError):
            trained_on = remade_split(
                store.dataset_by_id(origin.dataset_id, origin.dataset), origin.protocol, origin.split
            )
    if trained_on and dataset.id == origin.dataset_id:
        return Recognised(trained_on.assignment.part == TRAIN, np.ones(len(dataset.users), bool))
    return fitted.recognise(dataset, trained_on)


def _known_as(fitted: Fitted, newcomers: Newcomers, recognised: Recognised, said: bool | None) -> np.ndarray:
    """For each of the split's users, their number among the model's, or UNKNOWN."""
    by_id = fitted.numbers_of_users(newcomers.split.dataset)
    if said is False:
        return np.full_like(by_id, UNKNOWN)
    if newcomers.split.id == fitted.record.origin.split:
        # Even those who had no training visit, so that the run's own ranks come back.
        return np.arange(len(by_id))
    are_the_same = said or newcomers.are_the_same(np.where(recognised.same_users, UNKNOWN, by_id))
    return np.where(recognised.same_users | are_the_same, by_id, UNKNOWN)


@dataclass(frozen=True)
class _Meeting:
    """What a model knew of a split, in numbers and in words."""

    fitted: Fitted
    tested: testing.Tested
    known_as: np.ndarray
    recognised: Recognised

    @property
    def _is_kept(self) -> np.ndarray:
        split = self.tested.split
        return np.bincount(split.dataset.user[split.rows], minlength=len(self.known_as)) > 0

    @property
    def facts(self) -> dict[str, Any]:
        split, test = self.tested.split, self.tested.split.targets(TEST)
        numbers = self.fitted.vocabulary.catalogue.numbers_of(split.dataset.poi_ids.take(split.candidates))
        return {
            "new_users": int((self.known_as[self._is_kept] == UNKNOWN).sum()),
            "new_pois": int((numbers == UNKNOWN).sum()),
            "coverage": float(self.tested.histories.knows(test).mean()),
            "seen_targets": int(self.recognised.seen[test].sum()),
        }

    def _on_users(self, said: bool | None, has_embeddings: bool) -> list[str]:
        is_new = self._is_kept & (self.known_as == UNKNOWN)
        inferred = int((self._is_kept & ~is_new & ~self.recognised.same_users).sum()) if said is None else 0
        as_a_group = (
            f"It takes {text.counted(inferred, 'user')} for the trained ones of the same ids because, as a group, "
            "their check-ins suit those embeddings. A few strangers among them would go unnoticed."
        )
        how = "were fitted to their check-ins before their targets"
        how = how if self.tested.model.new_user_policy == "fit" else "are the mean of the trained users'"
        counted = f"New to the model: {is_new.sum():,} of {text.counted(int(self._is_kept.sum()), 'user')}."
        namesakes = int((is_new & (self.fitted.numbers_of_users(self.tested.split.dataset) != UNKNOWN)).sum())
        doubt = (
            f"It was trained on {namesakes:,} of those ids, but their check-ins do not show that they are the same "
            "people. If they are, apply it again with the option same users."
        )
        return text.that_hold(
            {
                counted + (f" Their embeddings {how}." if has_embeddings else ""): is_new.any(),
                as_a_group: inferred,
                doubt: namesakes and has_embeddings and said is None,
            }
        )

    def _on_pois(self) -> list[str]:
        split, histories, facts = self.tested.split, self.tested.histories, self.facts
        test, catalogue = split.targets(TEST), self.tested.model.catalogue
        unknown, unread = ~histories.knows(test), histories.lengths(test) == 0
        others = 0 if split.protocol.known_only else catalogue.pois - len(split.candidates) + facts["new_pois"]
        left_out = (
            f"Unknown to the model: {facts['new_pois']:,} of {text.counted(len(split.candidates), 'POI')}. Histories "
            f"leave out their {text.counted(len(split.rows) - len(histories.rows), 'check-in')}, and the "
            f"{text.counted(int(unknown.sum()), 'test target')} among those count as misses."
        )
        mrr = metrics_of(self.tested.test.ranks[~unknown]).get("mrr", 0.0)
        where_known = f"On the targets at known POIs alone, MRR is {mrr:.3f}."
        no_history = f"With no known POI in their history, {(unread & ~unknown).sum():,} more targets count as misses."
        ranks = f"The model ranks its own {catalogue.pois:,} POIs, {others:,} of them outside this split."
        holds = (facts["new_pois"], unknown.any() and not unknown.all(), (unread & ~unknown).any(), others)
        return text.that_hold(dict(zip((left_out, where_known, no_history, ranks), holds, strict=True)))

    def notes(self, said: bool | None, has_embeddings: bool) -> list[str]:
        split, trained_under = self.tested.split, Protocol(**self.fitted.record.origin.protocol)
        task = "only new places" if trained_under.new_places else "revisits too"
        return [
            *split.warnings(training=False),
            *self._on_users(said, has_embeddings),
            *self._on_pois(),
            *match_pois(self.fitted.vocabulary.pois, split.dataset.pois, "this dataset").notes,
            *[f"The model was trained to rank {task}."] * (trained_under.new_places != split.protocol.new_places),
            *[f"The model was trained to read {trained_under.history_text}."]
            * (trained_under.history != split.protocol.history),
        ]


def apply(store: Store, request: Request, split: Split, listener: Listener | None) -> Run:
    assert request.trained_on
    source = Run(store, store.run_record(request.trained_on.run))
    fitted, device = fitted_of(source), devices.choose_device(request.device)
    vocabulary, users = fitted.vocabulary, len(split.dataset.users)
    with devices.memory_advice(), threads.sharing_cores():
        model, reporter = fitting.under_settings(fitted.model, request), Reporter(len(vocabulary.pois), listener)
        newcomers = Newcomers(model, vocabulary.users["visits"].to_numpy() > 0, split, before_targets(split), device)
        recognised = _recognised(store, fitted, split)
        known_as = _known_as(fitted, newcomers, recognised, request.same_users)
        reporter.expect(newcomers.work(known_as), testing.targets_ranked(model, split))
        tables = newcomers.fitted(known_as, reporter.counter("train", "Fitting new users"))
        tested = testing.Tested.of(with_users(model, tables, users), split, device, reporter)

    def write_model(folder: Path) -> None:
        fitted.write(folder)
        storage.write_record(folder / SOURCE_FILE, fitted.source.model_dump())
        arrays = {KNOWN_AS: known_as, SEEN_ROWS: np.flatnonzero(recognised.seen)}
        tensors = {name: torch.from_numpy(values) for name, values in arrays.items()}
        (folder / USERS_FILE).write_bytes(tensor_bytes(tables | tensors))

    meeting, shown_in = _Meeting(fitted, tested, known_as, recognised), answers.widened(split, vocabulary).dataset
    facts = source.record.model_dump(include=fitting.TRAINING_FACTS) | meeting.facts
    return tested.store(store, request, facts, meeting.notes(request.same_users, bool(tables)), write_model, shown_in)


def evaluate(store: Store, run: Run, settings: Mapping[str, Any], device: str, listener: Listener | None) -> Run:
    """A run's weights on its own split again, under settings that need no retraining."""
    if not run.record.trained_on:
        return fitting.evaluate(store, run, settings, device, listener)
    return apply(store, apply_request(run, run.split, run.record.same_users, device, settings), run.split, listener)
