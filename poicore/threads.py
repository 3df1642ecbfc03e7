"""How torch's threads wait for one another.

By default they spin. If another program has one of their cores, that can be ten times slower than sleeping.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

SETTINGS = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME")
_LEFT_TO_US = not any(name in os.environ for name in SETTINGS)
_TORCH_CAME_FIRST = "torch" in sys.modules


def prefer_sleeping() -> None:
    """OpenMP reads this once, as torch is imported. A user's own setting stands."""
    if _LEFT_TO_US:
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"


@contextmanager
def sharing_cores() -> Iterator[None]:
    """The same for a program that imported torch first, which is too late for the setting.

    GNU OpenMP all but stops spinning while it has more threads than there are cores, so idle ones are kept meanwhile.
    """
    import torch

    helpers, ended = torch.get_num_threads() - 1, threading.Event()

    def keep_a_team() -> None:
        torch.ones(2**20, device="cpu").add_(1)
        ended.wait()

    if _LEFT_TO_US and _TORCH_CAME_FIRST and helpers and sys.platform == "linux":
        for _ in range(-(-len(os.sched_getaffinity(0)) // helpers)):
            threading.Thread(target=keep_a_team, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
