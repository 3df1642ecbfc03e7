"""The process that does slow work in the background: `python -m poicore.jobs.worker MODULE:FUNCTION HOME ...`.

Whoever starts it names the function, so the workspace need not know the packages above it.
"""

import logging
import pkgutil
import sys
from pathlib import Path

from poicore.jobs import logs

if __name__ == "__main__":
    logging.basicConfig(format=logs.FORMAT)
    function, home, *arguments = sys.argv[1:]
    pkgutil.resolve_name(function)(Path(home), *arguments)
