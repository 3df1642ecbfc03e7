"""A run's fitted model, as it is stored: its weights and vocabulary, which need no dataset."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from poicore import storage
from poicore.data.split import Split
from poicore.errors import PoicoreError, Remedy, Unsound
from poicore.models.code import fingerprint
from poicore.models.registry import class_of_run, is_brought, is_built_in
from poicore.models.vocabulary import VISITS_FILE, VOCABULARY_FILES, Vocabulary
from poicore.store.folders import reading_run
from poicore.store.records import Request, RunRecord

if TYPE_CHECKING:
    from poicore.models.contract import Model
    from poicore.training.portable import Portable

WEIGHTS_FILE = "weights.safetensors"
# An applied run notes which users the source model knew, and which check-ins it saw. One from format 2 holds the source
# model itself, with that run's record, and keeps its own users' rows beside those notes.
SOURCE_FILE, USERS_FILE = "source.json", "users.safetensors"
# A model that is shared without its private rows names the rows of its categories and cells.
ROWS_FILE = "rows.json"
PROBE_FILE = "probe.json"
KNOWN_AS, SEEN_ROWS = "known as", "seen rows"
MODEL_FILES = (WEIGHTS_FILE, *VOCABULARY_FILES, ROWS_FILE, VISITS_FILE, SOURCE_FILE, USERS_FILE, PROBE_FILE)


def class_for(request: Request) -> "type[Model]":
    if request.source and not is_brought(request.model):
        needs = f"Run {request.id} needs the code of the model {request.model}, which poicore never imports by itself."
        raise PoicoreError(f"{needs} To give it, ", Remedy("action", "bring", request.source), ".")
    return class_of_run(request.model, request.code, request.built_in)


def _as_stored(vocabulary: Vocabulary, model: str) -> Vocabulary:
    """Only a model from another package may need its training visits to be built again."""
    return vocabulary.without_visits() if is_built_in(model) else vocabulary


def write_model(folder: Path, request: Request, model: "Model", vocabulary: Vocabulary) -> None:
    from poicore.training.checkpoint import tensor_bytes

    (folder / WEIGHTS_FILE).write_bytes(tensor_bytes(model.state_dict()))
    _as_stored(vocabulary, request.model).write(folder)
    if request.source:
        _write_probe(model, folder)


def write_restricted(folder: Path, record: RunRecord, portable: "Portable") -> None:
    from poicore.training.checkpoint import tensor_bytes

    (folder / WEIGHTS_FILE).write_bytes(tensor_bytes(portable.tensors))
    portable.vocabulary.write(folder)
    storage.write_record(folder / ROWS_FILE, {"rows": portable.row_names})
    if record.source:
        _write_probe(_on_made_up_data(portable, class_for(record), record), folder)


def write_applied(folder: Path, known_as: np.ndarray, seen_rows: np.ndarray) -> None:
    import safetensors.numpy

    (folder / USERS_FILE).write_bytes(safetensors.numpy.save({KNOWN_AS: known_as, SEEN_ROWS: seen_rows}))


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
            return (
                _as_stored(Vocabulary.of(self.split), self.record.model) if self.split else Vocabulary.read(self.folder)
            )

    @property
    def is_restricted(self) -> bool:
        """Whether it was shared without its users and its private POIs."""
        return self.record.model_only and (self.folder / ROWS_FILE).exists()

    @cached_property
    def source(self) -> RunRecord:
        """The record of the run whose users and POIs the model has."""
        if not self.record.holds_source_model:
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
        """On the CPU. A restricted one has no users and may have no POIs, so it is built on made-up ones."""
        return _model(self, class_for(self.record))  # type: ignore[arg-type]

    @cached_property
    def portable(self) -> "Portable":
        import safetensors.torch

        from poicore.training.portable import Portable

        if not self.is_restricted:
            return Portable.of(self.model, self.vocabulary)
        with reading_run(self.record.id):
            rows = storage.parse_record(self.read(ROWS_FILE), f"Run {self.record.id}")["rows"]
            return Portable(safetensors.torch.load(self.read(WEIGHTS_FILE)), self.vocabulary, dict(rows))

    @cached_property
    def _as_applied(self) -> dict[str, np.ndarray]:
        import safetensors.numpy

        with reading_run(self.record.id):
            stored = safetensors.numpy.load(self.read(USERS_FILE))
            return {name: stored[name] for name in (KNOWN_AS, SEEN_ROWS)}

    @property
    def known_as(self) -> np.ndarray:
        """For each user of an applied run's dataset, their number among the source model's, or UNKNOWN."""
        return self._as_applied[KNOWN_AS]

    @property
    def seen_rows(self) -> np.ndarray:
        """The rows of an applied run's dataset that training saw."""
        return self._as_applied[SEEN_ROWS]

    @property
    def run_model(self) -> "Model":
        """With the users of the run's dataset."""
        return _applied_model(self, self.model) if self.record.holds_source_model else self.model


def _on_made_up_data(portable: "Portable", kind: "type[Model]", record: RunRecord) -> "Model":
    from poicore.models.layout import made_up_vocabulary

    vocabulary = made_up_vocabulary()
    users, pois = (np.full(len(each), -1) for each in (vocabulary.users, vocabulary.pois))
    return portable.transferred(kind, kind.configure(record.settings), vocabulary, users, pois, record.seed).model


@lru_cache(maxsize=8)
def _model(fitted: Fitted, kind: "type[Model]") -> "Model":
    import safetensors.torch

    from poicore.training.ranking import make_ready
    from poicore.training.seeding import new_model

    record = fitted.record
    vocabulary, weights = fitted.vocabulary, fitted.read(WEIGHTS_FILE)
    was_edited = bool(record.source) and fingerprint(kind) != record.code
    try:
        with reading_run(record.id):
            if fitted.is_restricted:
                model = _on_made_up_data(fitted.portable, kind, record)
            else:
                model = new_model(kind, kind.configure(record.settings), vocabulary.catalogue, record.seed)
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


def _write_probe(model: "Model", folder: Path) -> None:
    """Its scores for a made-up history, by which an edit that changes nothing can be told from one that does."""
    from poicore.training.leaks import probe_scores

    storage.write_record(folder / PROBE_FILE, {"scores": probe_scores(model).astype("<f4").tobytes().hex()})


@lru_cache(maxsize=8)
def _applied_model(fitted: Fitted, trained_model: "Model") -> "Model":
    """For an applied run in format 2: the source model, with the rows of this run's users."""
    import safetensors.torch

    from poicore.models.layout import layout_of
    from poicore.training.ranking import make_ready

    with reading_run(fitted.record.id):
        tables = safetensors.torch.load(fitted.read(USERS_FILE))
        users, _ = len(tables.pop(KNOWN_AS)), tables.pop(SEEN_ROWS)
        if not tables and np.array_equal(fitted.known_as, np.arange(len(fitted.vocabulary.users))):
            return trained_model
        trained = {name: trained_model.get_parameter(name) for name in layout_of(trained_model).per_user}
        expected = {name: ((users, *table.shape[1:]), table.dtype) for name, table in trained.items()}
        if {name: (table.shape, table.dtype) for name, table in tables.items()} != expected:
            raise Unsound("its users' embeddings do not fit its weights")
        model = _model.__wrapped__(fitted, type(trained_model))
        for name, table in tables.items():
            model.get_parameter(name).data = table
        return make_ready(model)


@lru_cache(maxsize=16)
def _opened(folder: Path, changed: tuple[int, ...], record: str, split: Split | None) -> Fitted:
    return Fitted(folder, RunRecord.model_validate_json(record), split)


def is_format_1(folder: Path, record: RunRecord) -> bool:
    return record.is_trained_here and not (folder / VOCABULARY_FILES[0]).exists()


def open_fitted(folder: Path, record: RunRecord, split: Split | None) -> Fitted:
    """The same object for as long as the files stay as they are, so that what it has read is kept."""
    changed = tuple(path.stat().st_mtime_ns for name in MODEL_FILES if (path := folder / name).exists())
    return _opened(folder, changed, record.model_dump_json(), split)
