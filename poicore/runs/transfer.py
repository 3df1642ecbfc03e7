"""A trained model on another split: its rows are matched, the new ones are made, and perhaps fitted."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import numpy as np

from poicore import text
from poicore.data.dataset import TEST, TRAIN
from poicore.data.protocols import Protocol
from poicore.data.split import Split
from poicore.errors import PoicoreError, Remedy
from poicore.models.catalogue import UNKNOWN
from poicore.models.layout import layout_of
from poicore.models.vocabulary import Vocabulary
from poicore.runs.assessment import Assessment, targets_ranked
from poicore.runs.provenance import last_trained, seen_checkins, source_record, training_sets
from poicore.runs.requests import rescoring_request
from poicore.runs.run import Run
from poicore.runs.trainer import training_record
from poicore.store.fitted_model import write_applied, write_model
from poicore.store.origins import Applied, Fit, TrainingSet
from poicore.store.records import Request, Training
from poicore.store.store import Store
from poicore.training import devices
from poicore.training.portable import Transferred, require_known_users
from poicore.training.progress import Listener, Reporter
from poicore.training.trainer import Trainer


def apply_request(
    run: Run, split: Split, fit: Fit, same_users: bool | None, device: str, scoring: Mapping[str, Any] | None = None
) -> Request:
    """A request to apply a run's model, checked as far as possible before the work starts."""
    if fit not in get_args(Fit):
        raise PoicoreError(f"fit is {fit!r}. Give 'none', 'embeddings' or 'all'.")
    if not isinstance(same_users, bool | None):
        raise PoicoreError(f"same_users is {same_users!r}. Give True or False.")
    split.require_targets(training=False)
    source = Run(run.store, last_trained(run))
    is_same_dataset = split.dataset.id == source.fitted.source.record.dataset_id
    stated = None if same_users == is_same_dataset else same_users
    first, *later = training_sets(source)
    seen, _ = seen_checkins(run.store, [first, *later], split.dataset, bool(stated))
    if seen[split.targets(TEST)].all():
        raise PoicoreError(
            f"{source.record.full_title} was trained on every test target of this split, or on the same users in the "
            "same period, so nothing is left to test it on. To test on later check-ins, ",
            Remedy("option", "protocol"),
            ", or import them.",
        )
    origin = Applied(sources=[first.model_copy(update={"run": source.id}), *later], fit=fit, same_users=stated)
    return rescoring_request(run, split, origin, scoring or {}, device)


def _fit(
    moved: Transferred, request: Request, fit: Fit | None, split: Split, reporter: Reporter, checkpoint: Path
) -> Training | None:
    """Train the new rows, or every parameter. Gives None if there is nothing to train."""
    model, rows = moved.model, moved.new_rows
    if model.new_user_policy == "mean":
        rows = {name: mask for name, mask in rows.items() if name not in layout_of(model).per_user}
    parameters = dict(model.named_parameters())
    learned = parameters.keys() & rows.keys() if fit == "embeddings" else parameters
    if fit == "none" or not learned or not len(split.targets(TRAIN)):
        return None
    only = {name: rows[name] for name in learned} if fit == "embeddings" else None
    device = devices.choose_device(request.device)
    trainer = Trainer(model, split, device, request.seed, reporter, only, pretrains=False)
    reporter.expect(rank=trainer.validation_size)
    before = trainer.validation_metrics()
    start = {name: value.clone() for name, value in model.state_dict().items()}
    trainer.fit(checkpoint)
    if before and before["mrr"] >= max(epoch["validation_mrr"] for epoch in trainer.curves):
        model.load_state_dict(start)
        return training_record(trainer).model_copy(update={"best_epoch": 0})
    return training_record(trainer)


def _notes(
    origin: Applied, split: Split, training: Training | None, absent: list[TrainingSet], remade: list[str]
) -> list[str]:
    counts, here = split.statistics, split.protocol
    under = Protocol(**origin.sources[0].protocol)
    unchecked = text.listed([each.dataset for each in absent])
    by_period = origin.same_users and all(each.period for each in absent)
    sentences = {
        f"New to the model: {origin.new_users:,} of {text.counted(counts['users'], 'user')} and "
        f"{origin.new_pois:,} of {text.counted(counts['pois'], 'POI')}.": origin.new_users or origin.new_pois,
        "This split has no training target, so nothing was fitted.": origin.fit != "none"
        and not counts["train_targets"],
        "Fitting did not raise validation MRR, so the unfitted model was kept.": training and not training.best_epoch,
        f"The rows of {text.listed(remade)} cannot be matched, so all of them are new.": remade,
        f"{unchecked} is not in this workspace, so every test target within its training period is taken as seen.": (
            absent and by_period
        ),
        f"{unchecked} is not in this workspace, so whether these check-ins overlap with it was not checked.": (
            absent and not by_period and (origin.same_users or origin.new_pois < counts["pois"])
        ),
        f"The model was trained to rank {'only unvisited POIs' if under.new_places else 'visited POIs too'}.": (
            under.new_places != here.new_places
        ),
        f"In the model's training, a history was {under.history_text}.": under.history != here.history,
    }
    return [*split.warnings(training=bool(counts["train_targets"])), *text.that_hold(sentences)]


def apply(store: Store, request: Request, split: Split, listener: Listener, checkpoint: Path) -> Run:
    origin, dataset = request.applied, split.dataset
    assert origin
    fitted = Run(store, source_record(store, request, origin.sources[0].run)).fitted.source
    source, vocabulary, kind = fitted.portable, Vocabulary.of(split), type(fitted.model)
    # A row that training never moved is better made anew, except where the run's own ranks must come back.
    is_own_split = split.id == fitted.record.split and not fitted.is_restricted
    same_users = dataset.id == fitted.record.dataset_id if origin.same_users is None else origin.same_users
    users = np.arange(len(dataset.users)) if is_own_split else source.matching_users(dataset.users)
    users = users if same_users else np.full(len(users), UNKNOWN)
    require_known_users(kind, users[dataset.user[split.rows]])
    pois = source.matching_pois(vocabulary.pois, trained_only=not is_own_split)
    seen, absent = seen_checkins(store, origin.sources, dataset, bool(origin.same_users))
    # A target that was trained on must not choose the epoch either.
    unseen = split.without_validation_targets(seen)

    moved = source.transferred(kind, kind.configure(request.settings), vocabulary, users, pois, request.seed)
    model, reporter = moved.model, Reporter(len(pois), listener)
    if is_own_split and same_users:
        model.load_state_dict(fitted.model.state_dict())
    reporter.expect(rank=targets_ranked(model, unseen))
    training = _fit(moved, request, origin.fit, unseen, reporter, checkpoint)
    assessment = Assessment.of(model, split, devices.choose_device(request.device), reporter, seen)

    def write(folder: Path) -> None:
        write_model(folder, request, model, vocabulary.on_scale_of(source.vocabulary))
        write_applied(folder, users, np.flatnonzero(seen))

    counts = {
        "new_users": int((users[np.unique(dataset.user[split.rows])] == UNKNOWN).sum()),
        "new_pois": int((pois[split.catalogue_number[split.candidates]] == UNKNOWN).sum()),
        "seen_targets": int(assessment.seen.sum()),
    }
    notes = _notes(origin.model_copy(update=counts), split, training, absent, moved.remade)
    origin = origin.model_copy(update=counts | {"fit": origin.fit if training else "none"})
    return assessment.store(store, request.model_copy(update={"origin": origin}), training or Training(), notes, write)
