"""How torch's threads share out work, and how they wait for one another.

By default they spin. If another program has one of their cores, that can be ten times slower than sleeping.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

# More would only queue for Python's interpreter lock.
_MOST_SIDE_BY_SIDE = 4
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


@contextmanager
def side_by_side(pieces: int) -> Iterator[Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]]:
    """A `map` for this many pieces of work, in which each has cores of its own.

    That is quicker than splitting each short operation between all of the cores, which then wait for one another.
    """
    import torch

    cores = torch.get_num_threads()
    if (lanes := min(cores, pieces, _MOST_SIDE_BY_SIDE)) <= 1:
        yield map
        return

    def take_a_share() -> None:
        torch.get_num_threads()  # A thread's first call would undo the setting.
        torch.set_num_threads(cores // lanes)

    def each(work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        waiting: deque[Future] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * lanes:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)

    pool = ThreadPoolExecutor(lanes, initializer=take_a_share)
    try:
        yield each
    finally:
        pool.shutdown(cancel_futures=True)
        # It is also what later threads start with.
        torch.set_num_threads(cores)
