"""The process that does slow work for the dashboard: `python -m poicore._worker KIND HOME ...`."""

import logging
import sys

from poicore.evaluation.bypassing import all_ranks_without
from poicore.evaluation.embedding import embedding_of
from poicore.workspace import jobs, logs
from poicore.workspace.store import Store
from poicore.workspace.workspace import Workspace


def main(kind: str, home: str, *arguments: str) -> None:
    workspace = Workspace(home)
    if kind == "train":
        jobs.work(Store(workspace.home))
    elif kind == "embedding":
        embedding_of(workspace.run(arguments[0]), int(arguments[1]))
    elif kind == "bypass":
        all_ranks_without(workspace.run(arguments[0]), arguments[1])
    else:
        from poicore.figures.coastline import clip_coastline

        clip_coastline(Store(workspace.home), workspace.dataset(arguments[0]))


if __name__ == "__main__":
    logging.basicConfig(format=logs.FORMAT)
    main(*sys.argv[1:])
