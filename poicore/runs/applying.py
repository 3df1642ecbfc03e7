"""A trained model on another split: its rows are matched, the new ones are made, and perhaps fitted."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import numpy as np

from poicore import text, threads
from poicore.data.dataset import TEST, TRAIN
from poicore.data.protocols import Protocol
from poicore.data.split import Split
from poicore.errors import PoicoreError, Remedy
from poicore.models.catalogue import UNKNOWN
from poicore.models.layout import layout_of
from poicore.models.vocabulary import Vocabulary
from poicore.runs import fitting, testing
from poicore.runs.fitted import write_applied, write_model
from poicore.runs.provenance import last_trained, seen_checkins, source_record, training_sets
from poicore.runs.run import Run
from poicore.store.records import Fit, Origin, Request
from poicore.store.store import Store
from poicore.training import devices
from poicore.training.portable import Transferred, require_known_users
from poicore.training.progress import Listener, Reporter
from poicore.training.trainer import Trainer


def apply_request(
    run: Run, split: Split, fit: Fit, same_users: bool | None, device: str, scoring: Mapping[str, Any] | None = None
) -> Request:
    """Check everything that can be checked before the work starts."""
    if fit not in get_args(Fit):
        raise PoicoreError(f"fit is {fit!r}. Give 'none', 'embeddings' or 'all'.")
    if not isinstance(same_users, bool | None):
        raise PoicoreError(f"same_users is {same_users!r}. Give True or False.")
    split.require_targets(training=False)
    request = fitting.rescoring_request(run, split, scoring or {}, device)
    run = Run(run.store, last_trained(run))
    first, *later = training_sets(run)
    is_same_dataset = split.dataset.id == run.fitted.source.dataset_id
    said = None if same_users == is_same_dataset else same_users
    seen, _ = seen_checkins(run.store, [first, *later], split.dataset, bool(said))
    if seen[split.targets(TEST)].all():
        raise PoicoreError(
            f"{run.record.full_title} was trained on every test target of this split, or on the same users in the same "
            "period, so nothing is left to test it on. To test on later check-ins, ",
            Remedy("option", "protocol"),
            ", or import them.",
        )
    origins = {"trained_on": first.model_copy(update={"run": run.id}), "also_trained_on": later}
    return request.model_copy(update=origins | {"fit": fit, "same_users": said})


def _fit(
    moved: Transferred, request: Request, split: Split, reporter: Reporter, checkpoint: Path | None
) -> dict[str, Any]:
    """Train the new rows, or everything. Gives the run's facts about it."""
    model, rows = moved.model, moved.new_rows
    if model.new_user_policy == "mean":
        rows = {name: mask for name, mask in rows.items() if name not in layout_of(model).per_user}
    parameters = dict(model.named_parameters())
    learned = parameters.keys() & rows.keys() if request.fit == "embeddings" else parameters
    if request.fit == "none" or not learned or not len(split.targets(TRAIN)):
        return {"fit": "none"}
    device = devices.choose_device(request.device)
    only = {name: rows[name] for name in learned} if request.fit == "embeddings" else None
    trainer = Trainer(model, split, device, request.seed, reporter, only)
    reporter.expect(rank=trainer.validation_size)
    before, start = trainer.validation_metrics(), {name: value.clone() for name, value in model.state_dict().items()}
    trainer.fit(checkpoint)
    if before and before["mrr"] >= max(epoch["validation_mrr"] for epoch in trainer.curves):
        model.load_state_dict(start)
        return fitting.training_facts(trainer) | {"best_epoch": 0}
    return fitting.training_facts(trainer)


def _notes(request: Request, split: Split, facts: dict[str, Any], absent: list[Origin], remade: list[str]) -> list[str]:
    assert request.trained_on
    counts, under, here = split.statistics, Protocol(**request.trained_on.protocol), split.protocol
    unchecked = text.listed([origin.dataset for origin in absent])
    by_period = request.same_users and all(origin.period for origin in absent)
    sentences = {
        f"New to the model: {facts['new_users']:,} of {text.counted(counts['users'], 'user')} and "
        f"{facts['new_pois']:,} of {text.counted(counts['pois'], 'POI')}.": facts["new_users"] or facts["new_pois"],
        "This split has no training target, so nothing was fitted.": request.fit != "none"
        and not counts["train_targets"],
        "Fitting did not raise validation MRR, so the unfitted model was kept.": facts.get("best_epoch") == 0,
        f"The rows of {text.listed(remade)} cannot be matched, so all of them are new.": remade,
        f"{unchecked} is not in this workspace, so every test target within its training period is taken as seen.": (
            absent and by_period
        ),
        f"{unchecked} is not in this workspace, so whether these check-ins overlap with it was not checked.": (
            absent and not by_period and (request.same_users or facts["new_pois"] < counts["pois"])
        ),
        f"The model was trained to rank {'only new places' if under.new_places else 'revisits too'}.": (
            under.new_places != here.new_places
        ),
        f"The model was trained to read {under.history_text}.": under.history != here.history,
    }
    return [*split.warnings(training=bool(counts["train_targets"])), *text.that_hold(sentences)]


def apply(
    store: Store, request: Request, split: Split, listener: Listener | None, checkpoint: Path | None = None
) -> Run:
    fitted, dataset = Run(store, source_record(store, request)).fitted, split.dataset
    source, vocabulary, kind = fitted.portable, Vocabulary.of(split), type(fitted.model)
    # A row that training never moved is better made anew, except where the run's own ranks must come back.
    is_own_split = split.id == fitted.source.split and not fitted.is_restricted
    same_users = dataset.id == fitted.source.dataset_id if request.same_users is None else request.same_users
    users = np.arange(len(dataset.users)) if is_own_split else source.matching_users(dataset.users)
    users = users if same_users else np.full(len(users), UNKNOWN)
    require_known_users(kind, users[dataset.user[split.rows]])
    pois = source.matching_pois(vocabulary.pois, trained_only=not is_own_split)
    seen, absent = seen_checkins(store, request.earlier_origins, dataset, bool(request.same_users))
    # Nor may a target that was trained on choose the epoch.
    unseen = split.without_validation_targets(seen)
    with devices.memory_advice(), threads.sharing_cores():
        moved = source.transferred(kind, kind.configure(request.settings), vocabulary, users, pois, request.seed)
        if is_own_split and same_users:
            moved.model.load_state_dict(fitted.model.state_dict())
        model, reporter = moved.model, Reporter(len(pois), listener)
        reporter.expect(rank=testing.targets_ranked(model, unseen))
        facts = _fit(moved, request, unseen, reporter, checkpoint)
        tested = testing.Tested.of(model, split, devices.choose_device(request.device), reporter, seen)
    facts |= {
        "new_users": int((users[np.unique(dataset.user[split.rows])] == UNKNOWN).sum()),
        "new_pois": int((pois[split.catalogue_number[split.candidates]] == UNKNOWN).sum()),
    }

    def write(folder: Path) -> None:
        write_model(folder, request, model, vocabulary.on_scale_of(source.vocabulary))
        write_applied(folder, users, np.flatnonzero(seen))

    notes = _notes(request, split, facts, absent, moved.remade)
    request = request.model_copy(update={"fit": facts.pop("fit", request.fit)})
    return tested.store(store, request, facts, notes, write)


def evaluate(store: Store, run: Run, settings: Mapping[str, Any], device: str, listener: Listener | None) -> Run:
    """A run's weights on its own split again, under settings that need no retraining."""
    split, record = run.split, run.record
    if record.holds_source_model:
        # An earlier release kept no model for this dataset, so the source model is applied again.
        request = apply_request(run, split, "embeddings", record.same_users, device, settings)
        return apply(store, request, split, listener)
    return fitting.evaluate(store, run, settings, device, listener)
