"""A run's fitted model, as it is stored: weights, vocabulary and fingerprints, which need no dataset."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from poicore import storage
from poicore.data.dataset import Dataset
from poicore.data.split import Split
from poicore.errors import PoicoreError, Remedy, Unsound
from poicore.models.catalogue import UNKNOWN
from poicore.models.code import fingerprint
from poicore.models.fingerprints import FINGERPRINTS_FILE, Fingerprints, Recognised
from poicore.models.registry import class_of_run, is_brought, is_built_in
from poicore.models.vocabulary import VISITS_FILE, VOCABULARY_FILES, Vocabulary
from poicore.workspace.folders import reading_run
from poicore.workspace.records import Request, RunRecord

if TYPE_CHECKING:
    from poicore.models.contract import Model

WEIGHTS_FILE = "weights.safetensors"
# An applied run also has the record of the run that trained its weights, and embeddings for its own users.
SOURCE_FILE, USERS_FILE = "source.json", "users.safetensors"
PROBE_FILE = "probe.json"
KNOWN_AS, SEEN_ROWS = "known as", "seen rows"
MODEL_FILES = (WEIGHTS_FILE, *VOCABULARY_FILES, FINGERPRINTS_FILE, VISITS_FILE, SOURCE_FILE, USERS_FILE, PROBE_FILE)


def class_for(request: Request) -> "type[Model]":
    if request.source and not is_brought(request.model):
        needs = f"Run {request.id} needs the code of the model {request.model}, which poicore never imports by itself."
        raise PoicoreError(f"{needs} To give it, ", Remedy("action", "bring", request.source), ".")
    return class_of_run(request.model, request.code, request.built_in)


@lru_cache(maxsize=4)
def vocabulary_of(split: Split, model: str) -> Vocabulary:
    """As it is stored. Only a model from another package may need its training visits to be built again."""
    vocabulary = Vocabulary.of(split)
    return vocabulary.without_visits() if is_built_in(model) else vocabulary


fingerprints_of = lru_cache(maxsize=2)(Fingerprints.of)


@dataclass(frozen=True, eq=False)
class Fitted:
    """Each part is read when it is first needed."""

    folder: Path
    record: RunRecord
    split: Split | None = None
    """For a run in format 1, which stored only the weights: the rest is derived from its split."""

    @cached_property
    def vocabulary(self) -> Vocabulary:
        with reading_run(self.record.id):
            return vocabulary_of(self.split, self.record.model) if self.split else Vocabulary.read(self.folder)

    @cached_property
    def fingerprints(self) -> Fingerprints:
        with reading_run(self.record.id):
            return fingerprints_of(self.split) if self.split else Fingerprints.read(self.folder)

    @cached_property
    def source(self) -> RunRecord:
        """The record of the run that its weights came from."""
        if not self.record.trained_on:
            return self.record
        with reading_run(self.record.id):
            storage.verify(self.folder, SOURCE_FILE)
            return RunRecord(**storage.read_record(self.folder / SOURCE_FILE, f"Run {self.record.id}"))

    def read(self, name: str) -> bytes:
        with reading_run(self.record.id):
            storage.verify(self.folder, name)
            return (self.folder / name).read_bytes()

    @property
    def model(self) -> "Model":
        """On the CPU, with the users that it was trained on."""
        return _model(self, class_for(self.record))  # type: ignore[arg-type]

    @cached_property
    def _as_applied(self) -> dict[str, np.ndarray]:
        import safetensors.numpy

        with reading_run(self.record.id):
            stored = safetensors.numpy.load(self.read(USERS_FILE))
            return {name: stored[name] for name in (KNOWN_AS, SEEN_ROWS)}

    @property
    def known_as(self) -> np.ndarray:
        """For each user of an applied run's dataset, their number among the model's, or UNKNOWN."""
        return self._as_applied[KNOWN_AS]

    @property
    def seen_rows(self) -> np.ndarray:
        """The rows of an applied run's dataset that training saw."""
        return self._as_applied[SEEN_ROWS]

    @property
    def run_model(self) -> "Model":
        """With the users of the run's dataset."""
        return _applied_model(self, self.model) if self.record.trained_on else self.model

    def numbers_of_users(self, dataset: Dataset) -> np.ndarray:
        """By id alone. A user who had no training visit is UNKNOWN."""
        numbers = self.vocabulary.user_ids.get_indexer(dataset.users)
        return np.where(self.vocabulary.users["visits"].to_numpy()[numbers] > 0, numbers, UNKNOWN)

    def recognise(self, dataset: Dataset, trained_on: Split | None = None) -> Recognised:
        """Exactly, given the split that it was trained on, and otherwise by its fingerprints."""
        numbers = self.numbers_of_users(dataset)
        visits = np.where(numbers == UNKNOWN, 0, self.vocabulary.users["visits"].to_numpy()[numbers])
        return (Fingerprints.exact(trained_on) if trained_on else self.fingerprints).recognise(dataset, visits)

    def write(self, folder: Path, vocabulary: Vocabulary | None = None) -> None:
        """The model as it was trained."""
        (folder / WEIGHTS_FILE).write_bytes(self.read(WEIGHTS_FILE))
        (vocabulary or self.vocabulary).write(folder)
        self.fingerprints.write(folder)
        if self.record.source:
            (folder / PROBE_FILE).write_bytes(self.read(PROBE_FILE))


@lru_cache(maxsize=8)
def _model(fitted: Fitted, kind: "type[Model]") -> "Model":
    import safetensors.torch

    from poicore.training.ranking import make_ready
    from poicore.training.seeding import new_model

    record = fitted.record
    catalogue, weights = fitted.vocabulary.catalogue, fitted.read(WEIGHTS_FILE)
    was_edited = bool(record.source) and fingerprint(kind) != record.code
    try:
        with reading_run(record.id):
            model = new_model(kind, kind.configure(record.settings), catalogue, record.seed)
            model.load_state_dict(safetensors.torch.load(weights))
            if not was_edited or _scores_as_it_did(make_ready(model), fitted):
                return make_ready(model)
    except PoicoreError:
        if not was_edited:
            raise
    edited = (
        f"{record.model} has been edited since run {record.id} (code {record.code}), and no longer gives its scores."
    )
    raise PoicoreError(
        f"{edited} Train it again or, with that version, ", Remedy("action", "bring", record.source), "."
    )


def _scores_as_it_did(model: "Model", fitted: Fitted) -> bool:
    from poicore.training.leaks import probe_scores

    then = np.frombuffer(bytes.fromhex(storage.read_record(fitted.folder / PROBE_FILE, "A probe")["scores"]), "<f4")
    return np.allclose(probe_scores(model), then, rtol=1e-3, atol=1e-4 * np.ptp(then))


def write_probe(model: "Model", folder: Path) -> None:
    """Its scores for a made-up history, by which an edit that changes nothing can be told from one that does."""
    from poicore.training.leaks import probe_scores

    storage.write_record(folder / PROBE_FILE, {"scores": probe_scores(model).astype("<f4").tobytes().hex()})


@lru_cache(maxsize=8)
def _applied_model(fitted: Fitted, trained_model: "Model") -> "Model":
    import safetensors.torch

    from poicore.models.user_tables import user_tables, with_users
    from poicore.training.ranking import make_ready

    with reading_run(fitted.record.id):
        tables = safetensors.torch.load(fitted.read(USERS_FILE))
        users, _ = len(tables.pop(KNOWN_AS)), tables.pop(SEEN_ROWS)
        if not tables and np.array_equal(fitted.known_as, np.arange(len(fitted.vocabulary.users))):
            return trained_model
        trained = user_tables(trained_model)
        expected = {name: ((users, *table.shape[1:]), table.dtype) for name, table in trained.items()}
        if {name: (table.shape, table.dtype) for name, table in tables.items()} != expected:
            raise Unsound("its users' embeddings do not fit its weights")
        return make_ready(with_users(trained_model, tables, users))


@lru_cache(maxsize=16)
def _opened(folder: Path, changed: tuple[int, ...], record: str, split: Split | None) -> Fitted:
    return Fitted(folder, RunRecord.model_validate_json(record), split)


def is_format_1(folder: Path, record: RunRecord) -> bool:
    return record.is_trained_here and not (folder / VOCABULARY_FILES[0]).exists()


def open_fitted(folder: Path, record: RunRecord, split: Split | None) -> Fitted:
    """The same object for as long as the files stay as they are, so that what it has read is kept."""
    changed = tuple(path.stat().st_mtime_ns for name in MODEL_FILES if (path := folder / name).exists())
    return _opened(folder, changed, record.model_dump_json(), split)
