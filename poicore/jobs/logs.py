"""A log for each job."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from poicore import storage
from poicore.errors import Part, PoicoreError

FORMAT = "%(asctime)s %(levelname)s %(message)s"


@contextmanager
def logging_to(path: Path) -> Iterator[logging.Logger]:
    """A logger outside the program's own tree, so that jobs in two threads neither mix nor print."""
    with storage.writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter(FORMAT))
    log = logging.Logger(f"poicore.job.{path.stem}", logging.INFO)
    log.addHandler(handler)
    with closing(handler):
        yield log


def cause_of(error: Exception, log: Path) -> tuple[Part, ...]:
    """The parts of a refusal. Any other error is a bug, so its message points to the traceback."""
    if isinstance(error, PoicoreError):
        return error.parts
    return (f"An unexpected error stopped it ({type(error).__name__}: {error}). The traceback is in {log}.",)
