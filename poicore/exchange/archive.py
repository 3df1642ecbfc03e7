"""Runs as one file: whole, or their models alone. A file from elsewhere is checked before anything is kept."""

import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as compute
import pyarrow.parquet as parquet

from poicore import storage, text
from poicore.data.dataset import DATASET_FILES, TRAIN, Dataset
from poicore.data.privacy import MIN_VISITORS, private_pois
from poicore.data.reading.options import MAX_BYTES
from poicore.data.split import SPLIT_FILES
from poicore.errors import Damaged, PoicoreError, Unsound
from poicore.runs import integrity
from poicore.runs.provenance import last_trained, training_period
from poicore.runs.run import RUN_FILES, Run
from poicore.store.fitted_model import FittedModel, write_restricted
from poicore.store.folders import is_id
from poicore.store.migrations.models import MODEL_FILES
from poicore.store.results import RESULTS_FILE
from poicore.store.store import Store, check_name, put, remade_split

NOTICE = "This file holds the check-ins of its runs' datasets. Share it only as you would share those."
MODEL_NOTICE = (
    "This file holds no check-ins, users or transitions. It has the run's hyperparameters, metrics and curves; its "
    "dataset's name, id, extent and training period; the weights that all users and POIs share; and the mean and "
    f"standard deviation of each table. For each POI that is not a home and that {MIN_VISITORS} or more users visited "
    "in training, it has the id, coordinates, category, name, number of training check-ins and embeddings, and the "
    "embeddings of its category and cells."
)
UNSHARED = "is shared without the weights in"
_FILES = {"datasets": DATASET_FILES, "splits": SPLIT_FILES, "runs": RUN_FILES}
_LARGEST_RECORD = 2**24
# An ordinary export expands to a few times its size.
_ALLOWANCE, _GROWTH = 2**27, 50


def notice_for(runs: Sequence[Run], model_only: bool) -> str:
    if model_only or (runs and all(run.record.model_only for run in runs)):
        return MODEL_NOTICE
    if any(run.record.holds_source_model for run in runs):
        return f"{NOTICE} It also holds all that an applied model knew of its first dataset's users and POIs."
    return NOTICE


def _pack(store: Store, runs: Sequence[Run], notice: str, target: IO[bytes]) -> None:
    whole = [run for run in runs if not run.record.model_only]
    for name in {run.dataset.name for run in whole}:
        store.check_dataset(name)
    for split in {run.split.id: run.split for run in whole}.values():
        store.repair_split(split)
    for run in runs:
        integrity.check_run(run)
    folders = {
        "datasets": {store.dataset_folder(run.dataset.name) for run in whole},
        "splits": {store.split_folder(run.split.id) for run in whole},
        "runs": {run.folder for run in runs},
    }
    manifest = {kind: sorted(folder.name for folder in found) for kind, found in folders.items()}
    with zipfile.ZipFile(target, "w") as archive:
        archive.writestr("manifest.json", storage.record_bytes({"notice": notice, **manifest}))
        for kind, found in folders.items():
            for path in (folder / file for folder in sorted(found) for file in (*_FILES[kind], storage.CHECKSUMS)):
                if path.exists():
                    archive.write(path, f"{kind}/{path.parent.name}/{path.name}")


def _public_pois(run: Run) -> np.ndarray:
    """For each POI of a run's model, whether it can be shared. Without the training set to count visitors, none can."""
    pois, source = run.fitted.vocabulary.pois, run.fitted.source.record
    if not run.store.names_of(source.dataset_id):
        return np.zeros(len(pois), bool)
    dataset = run.store.dataset_by_id(source.dataset_id, source.dataset)
    training = np.flatnonzero(remade_split(dataset, source.protocol, source.split).assignment.part == TRAIN)
    return pois["poi"].isin(dataset.poi_ids[~private_pois(dataset, training)]).to_numpy()


def _losses(fitted: FittedModel, kept_pois: int) -> list[str]:
    """Notes, which are warnings too, if the shared model lacks more than its receiver would expect."""
    from poicore.models.layout import layout_of

    title, unkeyed = fitted.record.title, sorted(layout_of(fitted.model).unkeyed)
    sentences = {
        f"{title} {UNSHARED} {text.listed(unkeyed)}, which may hold private data.": unkeyed and fitted.record.code,
        f"{title} is shared with no POI, since none is known to have had {MIN_VISITORS} visitors.": not kept_pois,
    }
    for note in (notes := text.that_hold(sentences)):
        warnings.warn(note, stacklevel=2)
    return notes


def _model_alone(run: Run, store: Store) -> Run:
    """A run's model, without its users and private POIs, in another store."""
    integrity.check_run(run := Run(run.store, last_trained(run)))
    fitted = run.fitted.source
    portable, changes = fitted.portable, dict[str, Any](model_only=True)
    if not fitted.is_restricted:
        portable = portable.restricted(fitted.model, _public_pois(run))
        changes["notes"] = fitted.record.notes + _losses(fitted, len(portable.vocabulary.pois))
    if not (run.record.holds_source_model or run.record.model_only):
        changes["training_period"] = training_period(run.split)
    record = fitted.record.model_copy(update=changes)

    def fill(folder: Path) -> None:
        write_restricted(folder, record, portable)
        storage.write_record(folder / "run.json", record.model_dump())

    put(store.run_folder(record.id), fill)
    integrity.check_loadable(alone := Run(store, record))
    return alone


def export(store: Store, runs: Sequence[Run], target: IO[bytes], model_only: bool = False) -> None:
    if not runs:
        raise PoicoreError("There is nothing to export. Name at least one run.")
    with tempfile.TemporaryDirectory() as scratch:
        # A model that was shared with its private rows does not pass them on.
        packed = [
            _model_alone(run, Store(Path(scratch))) if model_only or run.record.model_only else run for run in runs
        ]
        _pack(store, packed, notice_for(runs, model_only), target)


def load(store: Store, source: Path | IO[bytes], name: str) -> list[str]:
    """Add the file's runs, and give their ids. What the workspace already has is left alone, unless it is damaged."""
    with storage.scratch_for(store.home / "runs", folder=True) as scratch:
        incoming = Store(scratch)
        try:
            with storage.reading(f"The model file {name}"):
                runs = _checked_runs(incoming, _unpack(source, scratch, name))
        except Damaged as error:
            # What the checks would advise is for a workspace, not for this file.
            cause = f" ({error.__cause__})" if isinstance(error.__cause__, Unsound) else ""
            remedy = "Export it again, and copy it whole."
            raise Damaged(f"The model file {name} is damaged or incomplete{cause}. {remedy}") from error
        with store.locked():
            _adopt(store, incoming, runs)
    return [run.id for run in runs]


def _checked_runs(incoming: Store, ids: list[str]) -> list[Run]:
    """The unpacked runs. Anyone can write a checksum, so their contents are checked too."""
    for kind, files in _FILES.items():
        for folder in storage.entries(incoming.home / kind):
            storage.verify(folder, *files)
    runs = [Run(incoming, incoming.run_record(run_id)) for run_id in ids]
    for run in runs:
        check_name(run.record.dataset if run.record.model_only else run.dataset.name)
        integrity.check_contents(run)
    return runs


def _unpack(source: Path | IO[bytes], scratch: Path, name: str) -> list[str]:
    size = source.stat().st_size if isinstance(source, Path) else source.seek(0, 2)
    room = min(_ALLOWANCE + _GROWTH * size, size + MAX_BYTES)
    too_large = PoicoreError(f"The model file {name} expands to far more than its size. Ask for a new export.")
    with zipfile.ZipFile(source) as archive:
        entries = {entry.filename: entry for entry in archive.infolist()}
        records = [entry.file_size for path, entry in entries.items() if path.endswith(".json")]
        if sum(entry.file_size for entry in entries.values()) > room or max(records, default=0) > _LARGEST_RECORD:
            raise too_large
        manifest = storage.parse_record(archive.read("manifest.json"), f"The model file {name}")
        # Paths come from checked ids and fixed names, never from the archive's own listing.
        if not manifest["runs"] or not all(is_id(entry) for kind in _FILES for entry in manifest[kind]):
            raise Unsound("its list of contents is not valid")
        folders = [(kind, entry) for kind in _FILES for entry in manifest[kind]]
        wanted = {f"{kind}/{entry}/{file}" for kind, entry in folders for file in (*_FILES[kind], storage.CHECKSUMS)}
        for path in sorted(wanted & entries.keys()):
            (scratch / path).parent.mkdir(parents=True, exist_ok=True)
            with archive.open(path) as packed, (scratch / path).open("wb") as file:
                shutil.copyfileobj(packed, file)
            if path.endswith(".parquet") and (room := room - _size_in_memory(scratch / path, room)) < 0:
                raise too_large
    return list(dict.fromkeys(manifest["runs"]))


def _size_in_memory(path: Path, room: int) -> int:
    """What a Parquet file would take once read, found without expanding repeated text."""
    metadata, schema = parquet.read_metadata(path), parquet.read_schema(path)
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    text = [field.name for field in schema if field.type in (pa.string(), pa.large_string())]
    numeric = [field for field in schema if field.name not in text]
    if not all(pa.types.is_primitive(field.type) for field in numeric):
        raise Unsound("a table has a column of an unknown kind")
    row_bytes = 8 * len(text) + sum(max(1, field.type.bit_width // 8) for field in numeric)
    size = sum(max(group.total_byte_size, group.num_rows * row_bytes) for group in groups)
    if size <= room:
        for column in parquet.read_table(path, columns=text, read_dictionary=text).columns:
            for chunk in column.chunks:
                size += compute.sum(compute.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0
    return size


def _moving(source: Path, record: str, contents: dict[str, Any]) -> Callable[[Path], None]:
    """What fills a folder with the files of another, under a new record."""

    def fill(folder: Path) -> None:
        for file in source.iterdir():
            shutil.copyfile(file, folder / file.name)
        storage.write_record(folder / record, contents)

    return fill


def _name_for(store: Store, dataset: Dataset) -> tuple[str, bool]:
    """What the workspace calls a dataset or will call it, and whether it has to be written."""
    name, present = dataset.name, store.names_of(dataset.id)
    if store.can_repair(name, dataset.id):
        return name, True
    if present:
        name = name if name in present else present[0]
        return name, store.can_repair(name)
    while store.dataset_folder(name).exists() and not store.can_repair(name, dataset.id):
        name = f"{name[-70:].strip()}-{dataset.id[:6]}"
    return name, True


def _adopt(store: Store, incoming: Store, runs: list[Run]) -> None:
    whole = [run for run in runs if not run.record.model_only]
    with ExitStack() as undo:

        def undone_on_failure(folder: Path) -> Path:
            if not folder.exists():
                undo.callback(storage.remove, folder)
            return folder

        for dataset in {run.dataset.id: run.dataset for run in whole}.values():
            name, is_needed = _name_for(store, dataset)
            if is_needed:
                fill = _moving(
                    incoming.dataset_folder(dataset.name), "dataset.json", dataset.summary() | {"name": name}
                )
                put(undone_on_failure(store.dataset_folder(name)), fill)
        for run in whole:
            undone_on_failure(store.split_folder(run.split.id))
            store.add_split(run.split)
        for run in runs:
            folder = undone_on_failure(store.run_folder(run.id))
            if run.record.model_only and (folder / RESULTS_FILE).exists():
                continue
            if not folder.exists() or integrity.is_worse_copy(store, run):
                put(folder, _moving(run.folder, "run.json", run.record.model_dump()))
                # What is left of the model alone would be read as part of the whole one.
                for name in MODEL_FILES:
                    if not (run.folder / name).exists():
                        storage.remove(folder / name)
        undo.pop_all()
