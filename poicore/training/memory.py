"""The peak memory of a run."""

import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import psutil
import torch

_SAMPLE_EVERY_S = 0.02
Peak = Callable[[], int]


@contextmanager
def peak_on(device: torch.device) -> Iterator[Peak]:
    """Yield a function that returns the peak so far, in bytes: PyTorch's on a GPU, and the process's on a CPU."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        yield partial(torch.cuda.max_memory_allocated, device)
        return
    if sys.platform == "linux":
        # glibc keeps what earlier runs in this process freed, which would count against this one.
        with suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
    process = psutil.Process()
    ended = threading.Event()
    most = process.memory_info().rss

    def watch() -> None:
        nonlocal most
        while not ended.wait(_SAMPLE_EVERY_S):
            most = max(most, process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: most
    finally:
        ended.set()
