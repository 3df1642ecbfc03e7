"""Runs as one file, with their splits and dataset. A file from a stranger is checked before anything is kept."""

import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as compute
import pyarrow.parquet as parquet

from poicore import storage
from poicore.data.dataset import TEST
from poicore.data.reading.options import MAX_BYTES
from poicore.errors import PoicoreError
from poicore.metrics import NO_POI
from poicore.models.registry import model_class, model_names
from poicore.workspace.results import RESULTS_FILE, TOP_COLUMNS, WEIGHTS_FILE
from poicore.workspace.run import Run, stored_results
from poicore.workspace.store import Store, check_name, is_id

NOTICE = "This file holds the check-ins that its runs were trained on. Share it only as you would share those."
_FILES = {
    "datasets": ("dataset.json", "checkins.parquet", "pois.parquet", "users.parquet"),
    "splits": ("split.json", "rows.parquet", "pois.parquet"),
    "runs": ("run.json", RESULTS_FILE, WEIGHTS_FILE),
}
_LARGEST_RECORD = 2**24
# Honest files open to a few times their size.
_ALLOWANCE, _GROWTH = 2**27, 50


def export(store: Store, runs: Sequence[Run], target: IO[bytes]) -> None:
    if not runs:
        raise PoicoreError("There is nothing to export. Name at least one run.")
    folders = {
        "datasets": {store.dataset_folder(run.dataset.name) for run in runs},
        "splits": {store.split_folder(run.split.id) for run in runs},
        "runs": {store.require_run(run.id) for run in runs},
    }
    manifest = {kind: sorted(folder.name for folder in found) for kind, found in folders.items()}
    with zipfile.ZipFile(target, "w") as archive:
        archive.writestr("manifest.json", storage.record_bytes({"notice": NOTICE, **manifest}))
        for kind, found in folders.items():
            for path in (folder / file for folder in sorted(found) for file in _FILES[kind]):
                if path.exists():
                    archive.write(path, f"{kind}/{path.parent.name}/{path.name}")


def load(store: Store, source: Path | IO[bytes], name: str) -> list[str]:
    """Add the file's runs, and give their ids. What the workspace already has is left alone."""
    with storage.scratch_for(store.home / "load", folder=True) as scratch:
        incoming = Store(scratch)
        with storage.reading(f"The model file {name}", "Export it again with `poicore export`, and copy it whole."):
            runs = [Run(incoming, incoming.run_record(run_id)) for run_id in _unpack(source, scratch, name)]
            for run in runs:
                _check(run, incoming)
        with store.locked():
            _adopt(store, incoming, runs)
    return [run.id for run in runs]


def _unpack(source: Path | IO[bytes], scratch: Path, name: str) -> list[str]:
    size = source.stat().st_size if isinstance(source, Path) else source.seek(0, 2)
    room = min(_ALLOWANCE + _GROWTH * size, size + MAX_BYTES)
    too_large = PoicoreError(f"The model file {name} opens to far more than its size. Ask for a fresh export.")
    with zipfile.ZipFile(source) as archive:
        entries = {entry.filename: entry for entry in archive.infolist()}
        records = [entry.file_size for path, entry in entries.items() if path.endswith(".json")]
        if sum(entry.file_size for entry in entries.values()) > room or max(records, default=0) > _LARGEST_RECORD:
            raise too_large
        manifest = storage.parse_record(archive.read("manifest.json"), f"The model file {name}")
        # Paths come from checked ids and fixed names, never from the archive's own listing.
        if not manifest["runs"] or not all(is_id(entry) for kind in _FILES for entry in manifest[kind]):
            raise ValueError("its list of contents is not valid")
        wanted = {f"{kind}/{entry}/{file}" for kind in _FILES for entry in manifest[kind] for file in _FILES[kind]}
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
        raise ValueError("a table has a column of an unknown kind")
    row_bytes = 8 * len(text) + sum(max(1, field.type.bit_width // 8) for field in numeric)
    size = sum(max(group.total_byte_size, group.num_rows * row_bytes) for group in groups)
    if size <= room:
        for column in parquet.read_table(path, columns=text, read_dictionary=text).columns:
            for chunk in column.chunks:
                size += compute.sum(compute.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0
    return size


def _check(run: Run, incoming: Store) -> None:
    check_name(run.dataset.name)
    results, targets = stored_results(run), run.split.targets(TEST)
    top = results[TOP_COLUMNS].to_numpy(np.int64)
    in_range = NO_POI <= top.min() <= top.max() < len(run.dataset.pois) and (results["rank"] >= 1).all()
    if len(results) != len(targets) or not in_range:
        raise ValueError(f"the results of run {run.id} do not fit its split")
    if run.record.imported or run.model not in model_names():
        return
    import safetensors
    import torch

    from poicore.models.catalogue import Catalogue

    # On the meta device a model has shapes and no memory, so settings cannot claim more than the file holds.
    kind, weights = model_class(run.model), incoming.run_folder(run.id) / WEIGHTS_FILE
    settings = kind.configure(run.record.settings)
    # Graphs are the exception: they are really built, so the file must be large enough to hold one.
    if len(run.split.candidates) * getattr(settings, "neighbours", 0) > weights.stat().st_size:
        raise ValueError(f"the graphs of run {run.id} do not fit its settings")
    with torch.device("meta"):
        expected = kind(settings, Catalogue.of(run.split)).state_dict()
    with safetensors.safe_open(weights, "pt") as file:
        stored = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
    if stored != {name: list(value.shape) for name, value in expected.items()}:
        raise ValueError(f"the weights of run {run.id} do not fit its settings")
    run.predict(run.dataset.users[run.dataset.user[targets[0]]], k=1)


def _adopt(store: Store, incoming: Store, runs: list[Run]) -> None:
    moves, names = {}, {}
    for dataset in {run.dataset.id: run.dataset for run in runs}.values():
        present = store.names_of(dataset.id)
        name = dataset.name
        if present:
            name = name if name in present else present[0]
        else:
            while store.dataset_folder(name).exists() or store.dataset_folder(name) in moves:
                name = f"{name[-70:].strip()}-{dataset.id[:6]}"
            source = moves[store.dataset_folder(name)] = incoming.dataset_folder(dataset.name)
            storage.write_record(source / "dataset.json", dataset.summary() | {"name": name})
        names[dataset.id] = name
    moves |= {store.split_folder(run.split.id): incoming.split_folder(run.split.id) for run in runs}
    for run in runs:
        source = moves[store.run_folder(run.id)] = incoming.run_folder(run.id)
        storage.write_record(source / "run.json", run.record.model_dump() | {"dataset": names[run.dataset.id]})
    moved = []
    try:
        for target, source in moves.items():
            if not target.exists():
                target.parent.mkdir(exist_ok=True)
                moved.append(source.replace(target))
    except OSError:
        for target in reversed(moved):
            storage.remove(target)
        raise
