"""File locks. The system frees one when its process dies, however it dies."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from poicore import storage
from poicore.errors import PoicoreError

_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP)


@contextmanager
def holding(path: Path, *, reentrant: bool = False, if_taken: str | None = None) -> Iterator[None]:
    """Hold a lock. If another process has it, wait or, given `if_taken`, refuse with that message."""
    with ExitStack() as held:
        with storage.writing(path.parent):
            try:
                held.enter_context(FileLock(path, is_singleton=reentrant).acquire(timeout=1 if if_taken else -1))
            except Timeout:
                raise PoicoreError(if_taken) from None
            except (OSError, NotImplementedError) as error:
                if isinstance(error, OSError) and error.errno not in _UNSUPPORTED:
                    raise
                raise PoicoreError(
                    f"The file system of {path.parent} does not support file locks, which a workspace needs. Set "
                    "POICORE_HOME to a folder on a local disk, or have it mounted with locks (for Lustre, -o flock)."
                ) from error
        yield


def is_held(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        # The wait tells a holder from another process that is only looking.
        with FileLock(path, timeout=0.02, poll_interval=0.01):
            return False
    except Timeout:
        return True
    except (OSError, NotImplementedError):
        return False
