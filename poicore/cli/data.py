"""Commands that bring things into the workspace, list them and take them out."""

import math
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, confirm

from poicore import storage, text
from poicore.cli.options import AsJson, Output, Seed, pairs
from poicore.cli.output import in_flags, print_json, print_table, say
from poicore.data.dataset import Dataset
from poicore.data.protocols import PAPERS_OFFER, Protocol, paper_protocols
from poicore.data.reading.fields import FIELDS
from poicore.data.reading.options import Clock, DateOrder, PointOrder
from poicore.errors import worded
from poicore.workspace import archive, jobs
from poicore.workspace.records import RunRecord
from poicore.workspace.store import Store, is_id
from poicore.workspace.workspace import Workspace

_BARS = " ▁▂▃▄▅▆▇█"


def _print_dataset(dataset: Dataset, as_json: bool) -> None:
    summary, report = dataset.summary(), dataset.report
    if as_json:
        return print_json(summary | {"paper_protocols": paper_protocols(dataset)})
    print(
        "{name}: kept {checkins:,} of {rows_read:,} rows. {users:,} users, {pois:,} POIs and {categories:,} "
        "categories, from {first} to {last}.".format(**summary)
    )
    print("Columns: " + ", ".join(f"{field}={header}" for field, header in report.columns.items()))
    if report.encoding:
        print(f"Encoding: {report.encoding}")
    bars = "".join(_BARS[math.ceil((len(_BARS) - 1) * count / max(report.hours))] for count in report.hours)
    print(f"Check-ins by local hour: 00:00 |{bars}| 24:00")
    for reason, count in report.dropped.items():
        print(f"Dropped {count:,}: {reason}", *report.examples[reason], sep="\n  ")
    print(*report.notes, sep="\n")
    if offered := paper_protocols(dataset):
        example = ["poicore", "train", dataset.name, "--model", "getnext", "--protocol", offered[0]]
        print(f"{PAPERS_OFFER} For instance:\n  {shlex.join(example)}")
        print("Both are short for --protocol given --last-only --known-only, with --history trajectory or all.")


def import_checkins(
    files: Annotated[list[Path], Argument(help="Files of check-ins, or an archive or a folder of them.")],
    name: Annotated[str, Option(help="What to call the dataset.")],
    pois: Annotated[Path | None, Option(help="A separate table of POIs.")] = None,
    column: Annotated[
        list[str] | None, Option(metavar="FIELD=HEADER", help=f"Which column is a field: {', '.join(FIELDS)}.")
    ] = None,
    date_order: Annotated[DateOrder | None, Option(help="How to read dates such as 3/4/2012.")] = None,
    clock: Annotated[Clock | None, Option(help="Read the times as this, whatever they are marked with.")] = None,
    member: Annotated[str | None, Option(help="The file in an archive, or the sheet in a workbook.")] = None,
    encoding: Annotated[str | None, Option(help="For text that is not UTF-8, UTF-16 or Latin-1.")] = None,
    point_order: Annotated[PointOrder | None, Option(help="Of two coordinates in one cell.")] = None,
    dropped: Annotated[Path | None, Option(help="Write the dropped rows, with their lines, to this CSV.")] = None,
    as_json: AsJson = False,
) -> None:
    """Import check-ins as a dataset."""
    workspace = Workspace()
    reading: dict[str, Any] = {"date_order": date_order, "clock": clock, "member": member, "encoding": encoding}
    reading["point_order"] = point_order
    dataset = workspace.import_checkins(files, name, pois=pois, columns=pairs(column, "--column"), **reading)
    if dropped:
        storage.write_bytes(dropped, text.csv_bytes(workspace.dropped_rows(name)))
    _print_dataset(dataset, as_json)


def demo(
    name: Annotated[str, Option(help="What to call it.")] = "demo", seed: Seed = 0, as_json: AsJson = False
) -> None:
    """Add the simulated demo city as a dataset."""
    _print_dataset(Workspace().demo(name, seed), as_json)


def _dataset_line(summary: dict[str, Any]) -> list[object]:
    counts = (f"{summary[key]:,}" for key in ("checkins", "users", "pois"))
    return [text.dataset_label(summary["name"], summary["simulated"]), *counts]


def _run_line(run: RunRecord) -> list[object]:
    protocol, dataset = Protocol(**run.protocol).label, "(the model alone)" if run.model_only else run.dataset
    return [run.id, run.marked(run.full_title), dataset, protocol, run.split, run.seed, run.metric_text("mrr")]


def _job_summary(job: jobs.Job) -> dict[str, str]:
    status, about = job.status(), {"run": job.id, "dataset": job.request.dataset, "model": job.request.model}
    return about | {"state": status.state, "error": worded(status.cause, in_flags), "log": str(job.log_file)}


def list_all(as_json: AsJson = False) -> None:
    """List datasets, runs and unfinished runs."""
    workspace = Workspace()
    datasets, runs = workspace.dataset_summaries(), [run.record for run in workspace.runs()]
    unfinished, problems = list(map(_job_summary, workspace.jobs())), [each.message for each in workspace.problems()]
    if as_json:
        summaries = [run.summary() for run in workspace.runs()]
        found = {"datasets": datasets, "runs": summaries, "unfinished": unfinished, "problems": problems}
        return print_json({"workspace": str(workspace.home), **found})
    print(f"Workspace: {workspace.home}")
    if datasets:
        print_table(["dataset", "check-ins", "users", "POIs"], map(_dataset_line, datasets))
    elif not (problems or runs):
        print("It is empty. Try `poicore demo` or `poicore import`.")
    if runs:
        print_table(["run", "model", "dataset", "protocol", "split", "seed", "MRR"], map(_run_line, runs))
    if any(record.uses_target_time for record in runs):
        print("† told each target's time")
    if unfinished:
        print_table(["unfinished run", "dataset", "model", "state"], (list(job.values())[:4] for job in unfinished))
    problems += [f"Run {job['run']} failed. {job['error']}" for job in unfinished if job["state"] == "failed"]
    for problem in problems:
        say(problem)


def delete(
    name: Annotated[str, Argument(help="A run's id or a dataset's name.")],
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Delete a run, or a dataset with its runs."""
    workspace = Workspace()
    store = Store(workspace.home)
    if is_id(name) and (store.run_folder(name).exists() or store.job_folder(name).exists()):
        if not yes:
            confirm(f"Delete run {name}?", abort=True)
        return workspace.delete_run(name)
    runs = ", ".join(workspace.dependent_runs(name))
    if yes or confirm(f"Delete the dataset {name!r}{f' and its runs {runs}' if runs else ''}?", abort=True):
        workspace.delete_dataset(name)


def export(
    runs: Annotated[list[str], Argument(help="Runs' ids.")],
    output: Output,
    model_only: Annotated[bool, Option("--model-only", help="Leave out the check-ins and the results.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write runs to one file: with their splits and check-ins, or their models alone."""
    workspace = Workspace()
    workspace.export(runs, output, model_only=model_only)
    notice = archive.notice_for(list(map(workspace.run, runs)), model_only)
    say(f"Wrote {output}. {notice}")
    if as_json:
        print_json({"runs": runs, "file": str(output), "notice": notice})


def load(file: Annotated[Path, Argument(help="A file from `poicore export`.")], as_json: AsJson = False) -> None:
    """Add an exported file's runs to the workspace."""
    runs = Workspace().load(file)
    if as_json:
        return print_json({"runs": [run.id for run in runs]})
    for run in runs:
        alone = f"by itself. Score it on a dataset with `poicore apply {run.id} NAME`."
        print(f"Run {run.id}: {run.record.full_title} {alone if run.record.model_only else f'on {run.record.dataset}'}")
