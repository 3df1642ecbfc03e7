"""The `poicore` command. Each command imports what is slow when it runs, so that `list` and `--help` are quick."""

import atexit
import gc
import sys
import warnings
from collections.abc import Callable

import typer

from poicore._version import __version__
from poicore.cli import cases, comparisons, data, exchange, experiments, server, training
from poicore.cli.options import with_own_models
from poicore.cli.output import in_flags
from poicore.errors import PoicoreError, advising_on_memory, worded

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
_COMMANDS: dict[str, Callable[..., None]] = {
    "dashboard": server.dashboard,
    "import": data.import_checkins,
    "download": data.download,
    "demo": data.demo,
    "list": data.list_all,
    "delete": data.delete,
    "check": training.check,
    "train": training.train,
    "grid": training.grid,
    "ablate": training.ablate,
    "tune": experiments.tune,
    "study": experiments.study,
    "resume": with_own_models(training.resume),
    "cancel": training.cancel,
    "evaluate": with_own_models(training.evaluate),
    "apply": with_own_models(training.apply),
    "predict": with_own_models(cases.predict),
    "explain": with_own_models(cases.explain),
    "figure": with_own_models(cases.figure),
    "compare": with_own_models(comparisons.compare_runs),
    "slices": with_own_models(comparisons.slices),
    "export": with_own_models(data.export),
    "load": with_own_models(data.load),
    "export-split": exchange.export_split,
    "export-predictions": with_own_models(exchange.export_predictions),
    "import-predictions": exchange.import_predictions,
}
for name, command in _COMMANDS.items():
    app.command(name)(command)


@app.callback(invoke_without_command=True)
def _about(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    """A workbench for next-POI recommendation research. The workspace is POICORE_HOME, else your data folder."""
    if version:
        print(f"poicore {__version__}")
        raise typer.Exit


def main() -> None:
    # Importing torch and matplotlib makes millions of objects that never die. Sweeping them costs seconds.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Windows would give a redirected table its own code page, which lacks most users' letters.
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    warnings.formatwarning = lambda message, *_, **__: f"{message}\n"
    try:
        with advising_on_memory("This machine ran out of memory. Close other programs, or use less data."):
            app(prog_name="poicore")
    except PoicoreError as error:
        sys.exit(f"poicore: {worded(error.parts, in_flags)}")
