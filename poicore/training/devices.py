"""Choosing a device, and what goes wrong on one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from poicore.errors import PoicoreError


def available_devices() -> dict[str, str]:
    """Each device that can be asked for, and its name."""
    cards = {f"cuda:{number}": torch.cuda.get_device_name(number) for number in range(torch.cuda.device_count())}
    return {**cards, "cpu": "CPU"}


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else f"CPU, {torch.get_num_threads()} threads"


def choose_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise PoicoreError(f"There is no device called {name!r}. Use auto, cpu, cuda or cuda:N.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause = "no CUDA GPU was found" if torch.version.cuda else "this build of PyTorch has no CUDA support"
        raise PoicoreError(f"Cannot train on {name}: {cause}. Use --device cpu, or a machine with a GPU.")
    number = int(name.partition(":")[2] or 0)
    if number >= torch.cuda.device_count():
        raise PoicoreError(f"There is no GPU {name}. Choose from {', '.join(available_devices())}.")
    return torch.device("cuda", number)


def keep_freed_memory() -> None:
    """Once glibc has freed one large block, it keeps smaller ones for reuse, which saves many page faults."""
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


@contextmanager
def memory_advice() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not isinstance(error, torch.OutOfMemoryError | MemoryError) and "can't allocate memory" not in str(error):
            raise
        raise PoicoreError(
            "The device ran out of memory. Lower batch_size (--set batch_size=128), and then window or dim."
        ) from None
