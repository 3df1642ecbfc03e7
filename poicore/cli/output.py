"""Results to standard output, and everything else to standard error."""

import json
import logging
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box, progress
from rich.console import Console
from rich.table import Table

import poicore
from poicore import text
from poicore.errors import Remedy
from poicore.metrics import TITLES
from poicore.training.progress import Listener, Progress

if TYPE_CHECKING:
    import pandas as pd

_LOG_EVERY_S = 20


def _console(stderr: bool = False) -> Console:
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=None if is_terminal else 240)


def in_flags(remedy: Remedy) -> str:
    if (remedy.kind, remedy.name) == ("action", "bring"):
        return f"add --model {remedy.value}"
    if remedy.kind == "action":
        commands = {"resume": f"resume {remedy.value}", "apply": f"apply {remedy.value} NAME"}
        return f"run `poicore {commands.get(remedy.name, 'list')}`"
    metavars = {"pois": "FILE", "history": "FILE", "member": "NAME", "user": "ID", "shift_hours": "H"}
    if remedy.name == "as_name":
        return "give another name with --name NAME"
    unknown = "HEADER" if remedy.kind == "column" else metavars.get(remedy.name, "VALUE")
    value = unknown if remedy.value is None else str(remedy.value)
    # Double quotes work in every shell.
    value = f'"{value}"' if re.search(r"[^\w.:/+-]", value) else value
    flag = {"column": f"--column {remedy.name}=", "setting": f"--set {remedy.name}="}
    return f"add {flag.get(remedy.kind, '--' + remedy.name.replace('_', '-') + ' ')}{value}"


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))


def say(message: str) -> None:
    print(message, file=sys.stderr)


class _Messages(logging.Handler):
    """Prints through whatever is standard error at the time, since a progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    _console().print(table)


def print_frame(table: "pd.DataFrame") -> None:
    lines = table.astype(object).fillna("").itertuples(index=False)
    print_table(list(table), ([f"{cell:.4f}" if isinstance(cell, float) else cell for cell in line] for line in lines))


def print_run(run: "poicore.Run", as_json: bool) -> None:
    record = run.record
    if as_json:
        return print_json(run.summary())
    given = ", given the time of the next check-in" if record.uses_target_time else ""
    print(f"Run {run.id}: {record.full_title}{given}, on split {record.split}.")
    if record.training.epochs:
        epochs = text.counted(record.training.epochs, "epoch")
        print(f"It trained for {epochs} on {record.device}, and kept epoch {record.training.best_epoch}.")
    values = list(map(record.metric_text, TITLES))
    print_table(list(TITLES.values()), [values])
    for line in (
        *(f"{name}: {value:.4f}" for name, value in record.measures.items()),
        *record.variant_note,
        *record.notes,
    ):
        print(line)


@contextmanager
def progress_display() -> Iterator[Listener]:
    """Show progress, as a bar on a terminal and otherwise as a line now and then, and what poicore logs."""
    console = _console(stderr=True)
    epochs = 0
    logged = time.monotonic() - _LOG_EVERY_S + 2
    log = logging.getLogger("poicore")
    log.setLevel(logging.INFO)
    log.handlers = [_Messages()]
    columns = (progress.BarColumn(), progress.TextColumn("{task.description}"))
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Preparing", total=1.0)

        def show(state: Progress) -> None:
            nonlocal epochs, logged
            bar.update(task, completed=state.fraction, description=state.describe())
            for epoch in state.curves[epochs:]:
                validation = f", validation MRR {epoch['validation_mrr']:.4f}" if "validation_mrr" in epoch else ""
                console.print(f"Epoch {epoch['epoch']:.0f}: loss {epoch['loss']:.4f}{validation}")
            epochs = len(state.curves)
            if not console.is_terminal and state.fraction and time.monotonic() - logged > _LOG_EVERY_S:
                logged = time.monotonic()
                console.print(state.describe())

        yield show
