"""All that training needs to go on from the end of an epoch."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor

from poicore import storage


@dataclass
class Checkpoint:
    tensors: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    """Named groups: the weights, their average, the best so far, and the optimiser's state of each parameter."""
    curves: list[dict[str, float]] = field(default_factory=list)

    def write(self, path: Path) -> None:
        flat = {f"{group}/{name}": value for group, values in self.tensors.items() for name, value in values.items()}
        metadata = {"format": str(storage.FORMAT_VERSION), "curves": json.dumps(self.curves)}
        storage.write_bytes(path, tensor_bytes(flat, metadata))

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        tensors: dict[str, dict[str, Tensor]] = defaultdict(dict)
        with storage.reading("The checkpoint", "Remove the job and train again."):
            for key, value in safetensors.torch.load(path.read_bytes()).items():
                group, name = key.split("/", 1)
                tensors[group][name] = value
            with safetensors.safe_open(path, "pt") as file:
                return cls(tensors, json.loads(file.metadata()["curves"]))


def tensor_bytes(tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    # Copies, because safetensors refuses tensors that share memory, as an LSTM's do on a GPU.
    copies = {name: value.detach().to("cpu", copy=True).contiguous() for name, value in tensors.items()}
    return safetensors.torch.save(copies, metadata)
