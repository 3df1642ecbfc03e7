"""Whether a stored run is whole."""

import numpy as np

from poicore import storage
from poicore.data.dataset import TEST
from poicore.errors import Damaged, Unsound
from poicore.metrics import NO_POI
from poicore.models.registry import model_class, model_names
from poicore.workspace.results import RUN_FILES, SCORE_COLUMNS, TOP_COLUMNS, WEIGHTS_FILE
from poicore.workspace.run import Run, store_of, stored_results
from poicore.workspace.store import Store, reading_run

_CASES_TRIED = 8


def _has_model(run: Run) -> bool:
    return not run.record.imported and run.model in model_names()


def check_contents(run: Run) -> None:
    """Within `storage.reading`: its results fit its split, and its weights its settings."""
    results, targets = stored_results(run), run.split.targets(TEST)
    top = results[TOP_COLUMNS].to_numpy(np.int64)
    in_range = NO_POI <= top.min() <= top.max() < len(run.dataset.pois) and (results["rank"] >= 1).all()
    if len(results) != len(targets) or not in_range:
        raise Unsound(f"the results of run {run.id} do not fit its split")
    if not _has_model(run):
        return
    import safetensors
    import torch

    from poicore.models.catalogue import Catalogue

    # On the meta device a model has shapes and no memory, so settings cannot claim more than the file holds.
    kind, weights = model_class(run.model), store_of(run).run_folder(run.id) / WEIGHTS_FILE
    settings = kind.configure(run.record.settings)
    # Graphs are the exception: they are really built, so the file must be large enough to hold one.
    if len(run.split.candidates) * getattr(settings, "neighbours", 0) > weights.stat().st_size:
        raise Unsound(f"the graphs of run {run.id} do not fit its settings")
    with torch.device("meta"):
        expected = kind(settings, Catalogue.of(run.split)).state_dict()
    with safetensors.safe_open(weights, "pt") as file:
        stored = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
    if stored != {name: list(value.shape) for name, value in expected.items()}:
        raise Unsound(f"the weights of run {run.id} do not fit its settings")
    run.predict(run.dataset.users[run.dataset.user[targets[0]]], k=1)


def check_run(run: Run) -> None:
    """By its checksums or, if it is from before there were any, by its contents."""
    folder = store_of(run).require_run(run.id)
    with reading_run(run.id):
        storage.verify(folder, *RUN_FILES)
        if not storage.is_sealed(folder):
            check_contents(run)


def _misfit(run: Run) -> float:
    """How far its weights now score from the results that were stored with them."""
    if not _has_model(run):
        return 0.0
    dataset, rows = run.dataset, run.split.targets(TEST)
    tried = np.linspace(0, len(rows) - 1, _CASES_TRIED).astype(int)
    cases = [run.predict(dataset.users[dataset.user[row]], dataset.step[row], k=1) for row in rows[tried]]
    scores = np.array([case.predictions["score"].iat[0] for case in cases])
    return float(np.abs(scores - stored_results(run, SCORE_COLUMNS[0]).to_numpy()[tried, 0]).sum())


def is_worse_copy(store: Store, other: Run) -> bool:
    """Whether the store's copy of a sound run is damaged. Of two without checksums, the one that misfits is."""
    own, others = (each.run_folder(other.id) / WEIGHTS_FILE for each in (store, store_of(other)))
    try:
        check_run(run := Run(store, store.run_record(other.id)))
        if storage.is_sealed(own.parent) or not others.exists() or own.read_bytes() == others.read_bytes():
            return False
        with reading_run(run.id):
            return not _misfit(run) <= _misfit(other)
    except (Damaged, FileNotFoundError):
        return True
