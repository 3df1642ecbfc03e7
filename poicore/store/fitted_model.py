"""A run's fitted model, as it is stored: its weights and vocabulary, which need no dataset."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import safetensors.numpy

from poicore import storage
from poicore.data.split import Split
from poicore.errors import PoicoreError, Remedy
from poicore.models.code import fingerprint
from poicore.models.registry import is_brought, model_class
from poicore.models.vocabulary import VISITS_FILE, VOCABULARY_FILES, Vocabulary
from poicore.store.records import Request, RunRecord, reading_run

if TYPE_CHECKING:
    from poicore.models.contract import Model
    from poicore.training.portable import Portable

WEIGHTS_FILE = "weights.safetensors"
# An applied run notes which users the source model knew, and which check-ins it saw.
USERS_FILE = "users.safetensors"
KNOWN_AS, SEEN_ROWS = "known as", "seen rows"
# A model that is shared without its private rows names the rows of its categories and cells.
ROWS_FILE = "rows.json"
# A model from a file keeps its scores for a simulated history, which show whether a later edit changed them.
_PROBE_FILE = "probe.json"
FILES = (WEIGHTS_FILE, *VOCABULARY_FILES, ROWS_FILE, VISITS_FILE, USERS_FILE, _PROBE_FILE)


def class_for(request: Request) -> "type[Model]":
    if request.source and not is_brought(request.model):
        needs = f"Run {request.id} needs the code of the model {request.model}, which poicore never imports by itself."
        raise PoicoreError(f"{needs} To give it, ", Remedy("action", "bring", request.source), ".")
    return model_class(request.model, request.code)


def as_stored(vocabulary: Vocabulary, request: Request) -> Vocabulary:
    """The vocabulary to store. Only a plug-in may need the training check-ins in order to be built again."""
    return vocabulary if request.code else vocabulary.without_plugin_data()


def write_model(folder: Path, request: Request, model: "Model", vocabulary: Vocabulary) -> None:
    from poicore.training.checkpoint import tensor_bytes

    (folder / WEIGHTS_FILE).write_bytes(tensor_bytes(model.state_dict()))
    as_stored(vocabulary, request).write(folder)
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
    (folder / USERS_FILE).write_bytes(safetensors.numpy.save({KNOWN_AS: known_as, SEEN_ROWS: seen_rows}))


def _write_probe(model: "Model", folder: Path) -> None:
    from poicore.training.leaks import probe_scores

    storage.write_record(folder / _PROBE_FILE, {"scores": probe_scores(model).astype("<f4").tobytes().hex()})


def _on_made_up_data(portable: "Portable", kind: "type[Model]", record: RunRecord) -> "Model":
    from poicore.models.layout import examples_in, made_up_vocabulary

    vocabulary = made_up_vocabulary(examples_in(portable.vocabulary.catalogue))
    users, pois = (np.full(len(each), -1) for each in (vocabulary.users, vocabulary.pois))
    return portable.transferred(kind, kind.configure(record.settings), vocabulary, users, pois, record.seed).model


@dataclass(frozen=True, eq=False)
class FittedModel:
    """The model files in a run's folder. Each is read when it is first needed."""

    folder: Path
    record: RunRecord

    def read(self, name: str) -> bytes:
        with reading_run(self.record.id):
            storage.verify(self.folder, name)
            return (self.folder / name).read_bytes()

    @cached_property
    def vocabulary(self) -> Vocabulary:
        with reading_run(self.record.id):
            return Vocabulary.read(self.folder)

    @property
    def is_restricted(self) -> bool:
        """Whether the model was shared without its users and its private POIs."""
        return self.record.model_only and (self.folder / ROWS_FILE).exists()

    @property
    def source(self) -> "FittedModel":
        """The model whose users and POIs are those of the vocabulary."""
        return self

    @property
    def model(self) -> "Model":
        """The model on the CPU. A restricted one has no users, so it is built on made-up users and POIs."""
        return _built(self, class_for(self.record), model_class(self.record.model))  # type: ignore[arg-type]

    @cached_property
    def portable(self) -> "Portable":
        import safetensors.torch

        from poicore.training.portable import Portable

        if not self.is_restricted:
            return Portable.of(self.source.model, self.vocabulary)
        with reading_run(self.record.id):
            rows = storage.parse_record(self.read(ROWS_FILE), f"Run {self.record.id}")["rows"]
            return Portable(safetensors.torch.load(self.read(WEIGHTS_FILE)), self.vocabulary, dict(rows))

    @cached_property
    def _as_applied(self) -> dict[str, np.ndarray]:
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

    def fits(self, split: Split) -> bool:
        """Whether the model has the users and POIs of the run's split."""
        pois = split.dataset.poi_ids.take(split.catalogue_pois)
        return self.vocabulary.user_ids.equals(split.dataset.users) and pois.equals(
            pd.Index(self.vocabulary.pois["poi"])
        )

    def build(self, kind: "type[Model]") -> "Model":
        """Load the weights into a new model. An edited class must still give the stored probe's scores."""
        record = self.record
        # Damage to the files must not be blamed on an edit.
        vocabulary, weights = self.vocabulary, self.read(WEIGHTS_FILE)
        if not record.source or fingerprint(kind) == record.code:
            return self._load(kind, vocabulary, weights)
        with suppress(PoicoreError), reading_run(record.id):
            if self._gives_probe_scores(model := self._load(kind, vocabulary, weights)):
                return model
        raise PoicoreError(
            f"{record.model} has been edited since run {record.id} (code {record.code}), and no longer gives its "
            "scores. Train it again or, with that version, ",
            Remedy("action", "bring", record.source),
            ".",
        )

    def _load(self, kind: "type[Model]", vocabulary: Vocabulary, weights: bytes) -> "Model":
        import safetensors.torch

        from poicore.training.randomness import new_model
        from poicore.training.ranking import make_ready

        with reading_run(self.record.id):
            if self.is_restricted:
                return make_ready(_on_made_up_data(self.portable, kind, self.record))
            model = new_model(kind, kind.configure(self.record.settings), vocabulary.catalogue, self.record.seed)
            model.load_state_dict(safetensors.torch.load(weights))
            return make_ready(model)

    def _gives_probe_scores(self, model: "Model") -> bool:
        from poicore.training.leaks import probe_scores

        stored = np.frombuffer(bytes.fromhex(storage.parse_record(self.read(_PROBE_FILE), "A probe")["scores"]), "<f4")
        return np.allclose(probe_scores(model), stored, rtol=1e-3, atol=1e-4 * np.ptp(stored))


@lru_cache(maxsize=8)
def _built(fitted: FittedModel, kind: "type[Model]", latest: "type[Model]") -> "Model":
    """Build the latest version of a model's class if that gives the same scores, so that an edited `explain` shows."""
    if latest is not kind and getattr(latest.explanation_class, "kind", None) == fitted.record.explanation:
        with suppress(PoicoreError):
            return fitted.build(latest)
    return fitted.build(kind)
