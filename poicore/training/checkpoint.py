"""A checkpoint holds what is needed to resume training after an epoch."""

import hashlib
import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from poicore import storage
from poicore.errors import Unsound


@dataclass
class Checkpoint:
    tensors: dict[str, dict[str, Tensor]]
    """Named groups: the weights, their average, the best so far, and the optimiser's state of each parameter."""
    curves: list[dict[str, float]]

    def write(self, path: Path) -> None:
        flat = {f"{group}/{name}": value for group, values in self.tensors.items() for name, value in values.items()}
        curves = json.dumps(self.curves)
        metadata = {"format": str(storage.FORMAT_VERSION), "curves": curves, "sha256": _checksum(flat, curves)}
        storage.write_bytes(path, tensor_bytes(flat, metadata))

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        """Read a checkpoint, or raise `Damaged` if the file is not as it was written."""
        tensors: dict[str, dict[str, Tensor]] = defaultdict(dict)
        with storage.reading("The checkpoint"):
            flat = safetensors.torch.load(path.read_bytes())
            with safetensors.safe_open(path, "pt") as file:
                metadata = file.metadata()
            if metadata.get("sha256") != _checksum(flat, metadata["curves"]):
                raise Unsound("its checksum is missing or wrong")
            for key, value in flat.items():
                group, name = key.split("/", 1)
                tensors[group][name] = value
            return cls(tensors, json.loads(metadata["curves"]))


def _checksum(tensors: dict[str, Tensor], curves: str) -> str:
    digest = hashlib.sha256(curves.encode())
    for name, value in sorted(tensors.items()):
        digest.update(f"{name} {value.dtype} {list(value.shape)}".encode())
        digest.update(value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def tensor_bytes(tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    # Copies, because safetensors refuses tensors that share memory, as an LSTM's do on a GPU.
    copies = {name: value.detach().to("cpu", copy=True).contiguous() for name, value in tensors.items()}
    return safetensors.torch.save(copies, metadata)
