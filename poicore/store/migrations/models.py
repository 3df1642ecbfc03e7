"""Fitted models of formats 1 and 2, behind the interface of today's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from poicore import storage
from poicore.data.split import Split
from poicore.errors import Unsound
from poicore.models.vocabulary import VOCABULARY_FILES, Vocabulary
from poicore.store import fitted_model
from poicore.store.fitted_model import KNOWN_AS, SEEN_ROWS, USERS_FILE, FittedModel, as_stored
from poicore.store.migrations.records import run_record
from poicore.store.records import RunRecord, reading_run

if TYPE_CHECKING:
    from poicore.models.contract import Model

_SOURCE_FILE = "source.json"
MODEL_FILES = (*fitted_model.FILES, _SOURCE_FILE)


@dataclass(frozen=True, eq=False)
class _WeightsOnly(FittedModel):
    """Format 1 stored no vocabulary, so it is derived from the run's split."""

    split: Split

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return as_stored(Vocabulary.of(self.split), self.record)


class _WithSourceModel(FittedModel):
    """An applied run of format 2 holds its source's model and record, and beside them the rows of its own users."""

    @cached_property
    def source(self) -> FittedModel:
        with reading_run(self.record.id):
            stored = storage.parse_record(self.read(_SOURCE_FILE), f"Run {self.record.id}")
            record = RunRecord(**run_record(stored, lambda *_: None))
            if record.applied or record.imported or record.model != self.record.model:
                raise Unsound("its source's record does not fit it")
        return FittedModel(self.folder, record)

    def build(self, kind: "type[Model]") -> "Model":
        import safetensors.torch

        from poicore.models.layout import layout_of
        from poicore.training.ranking import make_ready

        model = super().build(kind)
        with reading_run(self.record.id):
            tables = safetensors.torch.load(self.read(USERS_FILE))
            del tables[KNOWN_AS], tables[SEEN_ROWS]
            if not tables and np.array_equal(self.known_as, np.arange(len(self.vocabulary.users))):
                return model
            trained = {name: model.get_parameter(name) for name in layout_of(model).per_user}
            expected = {name: ((len(self.known_as), *table.shape[1:]), table.dtype) for name, table in trained.items()}
            if {name: (table.shape, table.dtype) for name, table in tables.items()} != expected:
                raise Unsound("its users' embeddings do not fit its weights")
            for name, table in tables.items():
                trained[name].data = table
        return make_ready(model)

    def fits(self, split: Split) -> bool:
        return bool(self.known_as.max() < len(self.source.vocabulary.users))


@lru_cache(maxsize=16)
def _opened(folder: Path, changed: tuple[int, ...], stored: str, split: Split | None) -> FittedModel:
    record = RunRecord.model_validate_json(stored)
    if split is not None:
        return _WeightsOnly(folder, record, split)
    return (_WithSourceModel if record.holds_source_model else FittedModel)(folder, record)


def open_model(folder: Path, record: RunRecord, split: Callable[[], Split]) -> FittedModel:
    """A run's model, in any format.

    The object, and what it has read, is kept for as long as the files are unchanged.
    """
    changed = tuple(path.stat().st_mtime_ns for name in MODEL_FILES if (path := folder / name).exists())
    has_only_weights = record.is_trained_here and not (folder / VOCABULARY_FILES[0]).exists()
    return _opened(folder, changed, record.model_dump_json(), split() if has_only_weights else None)
