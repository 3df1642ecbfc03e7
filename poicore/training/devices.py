"""Choosing a device, and what goes wrong on one."""

import platform
import re
import shutil
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

import torch

from poicore import text
from poicore.errors import PoicoreError, Remedy, advising_on_memory, is_out_of_memory

_SELECTOR = "with the command that pytorch.org gives"
_OLDER_BUILD = f"install PyTorch's build for CUDA 12.6 (cu126), {_SELECTOR}"
# The newest cards that the build for CUDA 12.6 has kernels for.
_NEWEST_IN_OLDER_BUILD = 9
_at_once = ContextVar("at_once", default=1)


def _why_no_card() -> str | None:
    """If the machine seems to have a GPU that PyTorch does not see."""
    if not torch.version.cuda:
        advice = f"This build of PyTorch has no CUDA support. To use the GPU, install a CUDA build, {_SELECTOR}."
        return advice if shutil.which("nvidia-smi") else None
    try:
        torch.cuda.init()
    except (RuntimeError, AssertionError) as error:
        if re.search("too old|insufficient|newer driver|forward compatibility", str(error)):
            needed = " (580 or later)" if torch.version.cuda.startswith("13") else ""
            return (
                f"The NVIDIA driver is too old for this PyTorch, which is built for CUDA {torch.version.cuda}. "
                f"Update the driver{needed}, or {_OLDER_BUILD}."
            )
    return None


def _no_kernels(number: int) -> str:
    major, minor = torch.cuda.get_device_capability(number)
    build = _OLDER_BUILD if major <= _NEWEST_IN_OLDER_BUILD else f"install its build for the newest CUDA, {_SELECTOR}"
    return (
        f"The {torch.cuda.get_device_name(number)} has compute capability {major}.{minor}, for which this PyTorch, "
        f"built for CUDA {torch.version.cuda}, has no kernels. To use the card, {build}."
    )


def _fault_of(number: int, tries: bool) -> str | None:
    """Why a card cannot be used. Trying it takes some of its memory for good, so only training does."""
    built_for = [int(digits) for digits in re.findall(r"\d+", " ".join(torch.cuda.get_arch_list()))]
    major, minor = torch.cuda.get_device_capability(number)
    if 10 * major + minor < min(built_for, default=0):
        return _no_kernels(number)
    try:
        if tries:
            torch.ones(1, device=f"cuda:{number}").add(1).item()
    except RuntimeError as error:
        if "no kernel image" in str(error):
            return _no_kernels(number)
        state = "has no free memory" if is_out_of_memory(error) else "is busy or does not answer"
        return f"The {torch.cuda.get_device_name(number)} (cuda:{number}) {state}. See nvidia-smi for what is using it."
    return None


def _card_count() -> int:
    # PyTorch's own warnings say less than the faults here do.
    with warnings.catch_warnings(action="ignore"):
        return torch.cuda.device_count() if torch.cuda.is_available() else 0


def available_devices() -> dict[str, str]:
    """Each device that can be asked for, and its name."""
    usable = [number for number in range(_card_count()) if not _fault_of(number, tries=False)]
    return {**{f"cuda:{number}": torch.cuda.get_device_name(number) for number in usable}, "cpu": "CPU"}


def device_name(device: torch.device) -> str:
    return (
        torch.cuda.get_device_name(device)
        if device.type == "cuda"
        else f"CPU, {text.counted(torch.get_num_threads(), 'thread')}"
    )


def hardware(device: torch.device) -> str:
    """All that its timings depend on."""
    # Only recent releases of PyTorch know the processor's name.
    processor = getattr(torch.cpu, "get_capabilities", dict[str, str])().get("cpu_name") or platform.machine()
    name = device_name(device) if device.type == "cuda" else f"{processor.removesuffix(' CPU')} {device_name(device)}"
    return name + f", {_at_once.get()} runs at once" * (_at_once.get() > 1)


def settle_device(name: str, tries: bool = True) -> tuple[torch.device, str | None]:
    """The device and, if `auto` has to pass over a GPU for the CPU, why."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise PoicoreError(f"There is no device called {name!r}. Use auto, cpu, cuda or cuda:N.")
    if name == "cpu":
        return torch.device("cpu"), None
    cards = list(range(_card_count()))
    if cards and name != "auto":
        if (number := int(name.partition(":")[2] or 0)) not in cards:
            raise PoicoreError(f"There is no GPU {name}. Choose from {', '.join(available_devices())}.")
        cards = [number]
    fault = None if cards else _why_no_card()
    for number in cards:
        if not (fault := _fault_of(number, tries)):
            return torch.device("cuda", number), None
    if name == "auto":
        return torch.device("cpu"), fault
    absent = "No CUDA GPU was found." if torch.version.cuda else "This build of PyTorch has no CUDA support."
    refusal = f"Cannot train on {name}. {fault or absent} To do without a GPU, "
    raise PoicoreError(refusal, Remedy("option", "device", "cpu"), ".")


def choose_device(name: str) -> torch.device:
    device, fault = settle_device(name)
    if fault:
        warnings.warn(f"Training on the CPU. {fault}", stacklevel=2)
    return device


@contextmanager
def share(name: str, slot: int, slots: int) -> Iterator[str]:
    """The device for one of several jobs at once, with a share of the cores. If none is named, cards go in turn."""
    if slots <= 1:
        yield name
        return
    cards = [card for card in available_devices() if card != "cpu"] if name in ("auto", "cuda") else []
    cores, alone = torch.get_num_threads(), _at_once.set(slots)
    torch.set_num_threads(max(1, cores // slots))
    try:
        yield cards[slot % len(cards)] if cards else name
    finally:
        torch.set_num_threads(cores)
        _at_once.reset(alone)


def keep_freed_memory() -> None:
    """Once glibc has freed one large block, it keeps smaller ones for reuse, which saves many page faults."""
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


def memory_advice() -> AbstractContextManager[None]:
    smaller = Remedy("setting", "batch_size", 128)
    return advising_on_memory("The device ran out of memory. Lower batch_size (", smaller, "), and then window or dim.")
