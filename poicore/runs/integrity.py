"""Checks that a stored run is intact."""

import math

import numpy as np

from poicore import storage
from poicore.data.dataset import TEST
from poicore.errors import Damaged, PoicoreError, Unsound
from poicore.metrics import NO_POI
from poicore.models.catalogue import UNKNOWN
from poicore.models.code import fingerprint
from poicore.models.registry import model_names
from poicore.runs.cases import case_split
from poicore.runs.run import RUN_FILES, Run
from poicore.store.fitted_model import WEIGHTS_FILE, class_for
from poicore.store.records import reading_run
from poicore.store.results import TOP_COLUMNS, read_visit_weights
from poicore.store.store import Store, check_name

_MADE_UP_ROWS_ALLOWANCE = 2**22


def _has_model(run: Run) -> bool:
    """Whether the very code that made the run is here. Another version says nothing of whether the files are intact."""
    if run.record.imported or run.model not in model_names():
        return False
    try:
        kind = class_for(run.record)
    except PoicoreError:
        return False
    return not run.record.source or fingerprint(kind) == run.record.code


def _check_results(run: Run) -> None:
    run.search()
    results = run.results()
    top = results[TOP_COLUMNS].to_numpy(np.int64)
    in_range = NO_POI <= top.min() <= top.max() < len(case_split(run).dataset.pois) and (results["rank"] >= 1).all()
    if len(results) != len(run.split.targets(TEST)) or not in_range:
        raise Unsound(f"the results of run {run.id} do not fit its split")


def _check_vocabulary(run: Run) -> None:
    fitted, record = run.fitted, run.record
    for training_set in (*record.training_sets, *fitted.source.record.training_sets):
        check_name(training_set.dataset)
    checks: list[object] = [fitted.is_restricted or (len(fitted.vocabulary.users) and len(fitted.vocabulary.pois))]
    checks.append(not record.holds_source_model if record.model_only else fitted.fits(run.split))
    if record.applied and not record.model_only:
        known_as, seen = fitted.known_as, fitted.seen_rows
        checks.append(known_as.shape == (len(run.dataset.users),) and known_as.min() >= UNKNOWN)
        checks.append(seen.ndim == 1 and np.isin(seen, np.arange(len(run.dataset))).all())
    if not all(checks):
        raise Unsound(f"the users and POIs of run {run.id} do not fit it")


def _check_weights(run: Run) -> None:
    import safetensors
    import torch

    from poicore.models.layout import made_up_vocabulary

    # On the meta device a model has shapes and no memory, so a record cannot claim more than the file holds.
    kind, weights, fitted = class_for(run.record), run.store.run_folder(run.id) / WEIGHTS_FILE, run.fitted
    settings = kind.configure(run.record.settings)
    catalogue = (made_up_vocabulary() if fitted.is_restricted else fitted.vocabulary).catalogue
    # Graphs are the exception: they are really built, so the file must be large enough to hold one.
    if catalogue.pois * getattr(settings, "neighbours", 0) > weights.stat().st_size and not fitted.is_restricted:
        raise Unsound(f"the graphs of run {run.id} do not fit its hyperparameters")
    try:
        with torch.device("meta"):
            expected = {name: list(value.shape) for name, value in kind(settings, catalogue).state_dict().items()}
    except RuntimeError:
        if not run.record.code:
            raise
        # A plug-in may build what has no shape on the meta device, such as a sparse graph. Loading checks its weights.
        return
    with safetensors.safe_open(weights, "pt") as file:
        stored = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
    # A restricted model's tables have other lengths. Building it checks each shape.
    most = _MADE_UP_ROWS_ALLOWANCE + 100 * weights.stat().st_size
    if sum(map(math.prod, expected.values())) > most if fitted.is_restricted else stored != expected:
        raise Unsound(f"the weights of run {run.id} do not fit its hyperparameters")


def check_loadable(alone: Run) -> None:
    """Refuse a shared model that its receiver could not load."""
    try:
        with reading_run(alone.id):
            check_contents(alone)
    except Damaged as error:
        raise PoicoreError(
            f"{alone.record.title} cannot be built on made-up users and POIs, where loading "
            f"checks it ({error.__cause__}). Change its class so that it can."
        ) from error


def _try_a_case(run: Run) -> None:
    if run.record.model_only:
        from poicore.training.leaks import probe_scores

        probe_scores(run.fitted.model)
    else:
        for row in run.split.targets(TEST)[np.isfinite(run.ranks())][:1]:
            run.predict(run.dataset.users[run.dataset.user[row]], run.dataset.step[row], k=1)


def check_contents(run: Run) -> None:
    """Check, within `storage.reading`, that a run's results fit its split, and that its weights fit its model."""
    if not run.record.imported or run.record.model_only:
        _check_vocabulary(run)
    if not run.record.model_only:
        _check_results(run)
    if run.record.imported and run.record.explanation:
        read_visit_weights(run.folder)
    if _has_model(run):
        _check_weights(run)
        _try_a_case(run)


def check_run(run: Run) -> None:
    """Refuse a damaged run, by its checksums or, if it has none, by its contents."""
    folder = run.folder
    with reading_run(run.id):
        storage.verify(folder, *RUN_FILES)
        if not storage.is_sealed(folder):
            check_contents(run)


def is_intact(run: Run) -> bool:
    try:
        check_run(run)
    except Damaged:
        return False
    return True


def is_worse_copy(store: Store, other: Run) -> bool:
    """Whether the store's copy of a run is damaged, or is the model alone where the other is whole."""
    try:
        own = Run(store, store.run_record(other.id))
    except Damaged:
        return True
    return not is_intact(own) or (own.record.model_only and not other.record.model_only)
