"""The most memory that a run takes."""

import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import psutil
import torch

_LOOK_EVERY_S = 0.02
Peak = Callable[[], int]


@contextmanager
def peak_on(device: torch.device) -> Iterator[Peak]:
    """Gives the bytes so far: PyTorch's on a card, and on a CPU the whole process's."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        yield partial(torch.cuda.max_memory_allocated, device)
        return
    if sys.platform == "linux":
        # glibc keeps what earlier runs in this process freed, which would count against this one.
        with suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
    process, ended = psutil.Process(), threading.Event()
    most = process.memory_info().rss

    def watch() -> None:
        nonlocal most
        while not ended.wait(_LOOK_EVERY_S):
            most = max(most, process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: most
    finally:
        ended.set()
