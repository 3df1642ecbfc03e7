"""Devices: choosing the CPU or a GPU, and explaining why a GPU cannot be used."""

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
# The newest major compute capability that the build for CUDA 12.6 has kernels for.
_NEWEST_IN_OLDER_BUILD = 9
_at_once = ContextVar("at_once", default=1)


def _why_no_gpu() -> str | None:
    """Explain why PyTorch finds no GPU, if the machine seems to have one."""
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
        f"built for CUDA {torch.version.cuda}, has no kernels. To use the GPU, {build}."
    )


def _why_unusable(number: int, tries: bool) -> str | None:
    """Explain why a GPU cannot be used. Running on it takes memory until the process ends, so only training `tries`."""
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
        state = "has no free memory" if is_out_of_memory(error) else "is busy or does not respond"
        return f"The {torch.cuda.get_device_name(number)} (cuda:{number}) {state}. See nvidia-smi for what is using it."
    return None


def _gpu_count() -> int:
    # The messages in this module say more than PyTorch's own warnings.
    with warnings.catch_warnings(action="ignore"):
        return torch.cuda.device_count() if torch.cuda.is_available() else 0


def available_devices() -> dict[str, str]:
    """Map each usable device to its name."""
    usable = [number for number in range(_gpu_count()) if not _why_unusable(number, tries=False)]
    return {**{f"cuda:{number}": torch.cuda.get_device_name(number) for number in usable}, "cpu": "CPU"}


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU, {text.counted(torch.get_num_threads(), 'thread')}"


def hardware(device: torch.device) -> str:
    """Describe what timings depend on: the processor or GPU, the threads, and the number of concurrent runs."""
    # Only recent releases of PyTorch know the processor's name.
    processor = getattr(torch.cpu, "get_capabilities", dict[str, str])().get("cpu_name") or platform.machine()
    name = device_name(device) if device.type == "cuda" else f"{processor.removesuffix(' CPU')} {device_name(device)}"
    return f"{name}, {_at_once.get()} runs at once" if _at_once.get() > 1 else name


def settle_device(name: str, tries: bool = True) -> tuple[torch.device, str | None]:
    """Return the device and, if `auto` falls back from a GPU to the CPU, the reason."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise PoicoreError(f"There is no device called {name!r}. Use auto, cpu, cuda or cuda:N.")
    if name == "cpu":
        return torch.device("cpu"), None
    gpus = list(range(_gpu_count()))
    if gpus and name != "auto":
        if (number := int(name.partition(":")[2] or 0)) not in gpus:
            raise PoicoreError(f"There is no GPU {name}. Choose from {', '.join(available_devices())}.")
        gpus = [number]
    fault = None if gpus else _why_no_gpu()
    for number in gpus:
        if not (fault := _why_unusable(number, tries)):
            return torch.device("cuda", number), None
    if name == "auto":
        return torch.device("cpu"), fault
    absent = "No CUDA GPU was found." if torch.version.cuda else "This build of PyTorch has no CUDA support."
    refusal = f"Cannot train on {name}. {fault or absent} To train on the CPU, "
    raise PoicoreError(refusal, Remedy("option", "device", "cpu"), ".")


def choose_device(name: str) -> torch.device:
    device, fault = settle_device(name)
    if fault:
        warnings.warn(f"Training on the CPU. {fault}", stacklevel=2)
    return device


@contextmanager
def share(name: str, slot: int, slots: int) -> Iterator[str]:
    """Give one of several concurrent jobs a device and a share of the cores. GPUs are assigned in rotation."""
    if slots <= 1:
        yield name
        return
    gpus = [gpu for gpu in available_devices() if gpu != "cpu"] if name in ("auto", "cuda") else []
    cores = torch.get_num_threads()
    token = _at_once.set(slots)
    torch.set_num_threads(max(1, cores // slots))
    try:
        yield gpus[slot % len(gpus)] if gpus else name
    finally:
        torch.set_num_threads(cores)
        _at_once.reset(token)


def keep_freed_memory() -> None:
    """Free one large block, after which glibc keeps smaller ones for reuse. That saves many page faults."""
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


def memory_advice() -> AbstractContextManager[None]:
    smaller = Remedy("setting", "batch_size", 128)
    return advising_on_memory("The device ran out of memory. Lower batch_size (", smaller, "), and then window or dim.")
