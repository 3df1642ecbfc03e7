"""How torch's threads share out work, and how they wait for one another.

By default they spin for long, which is ten times slower if another program has one of their cores. If they sleep at
once, waking them for each short operation makes two cores slower than one. So they spin briefly, and then sleep.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

# More would only queue for Python's interpreter lock.
_MOST_SIDE_BY_SIDE = 4
SETTINGS = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME")


def spin_briefly() -> None:
    """OpenMP reads this once, as torch is imported. A user's own setting stands."""
    if not any(name in os.environ for name in SETTINGS):
        os.environ.update(OMP_WAIT_POLICY="PASSIVE", GOMP_SPINCOUNT="500")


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
