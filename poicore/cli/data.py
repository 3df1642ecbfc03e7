"""Commands that bring things into the workspace, list them and take them out."""

import math
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, confirm

import poicore
from poicore import storage, text
from poicore.cli.options import AsJson, Output, Seed, pairs
from poicore.cli.output import in_flags, print_json, print_table, progress_display, say
from poicore.data.protocols import PAPERS_OFFER, Protocol, paper_protocols
from poicore.data.public import PUBLIC_DATASETS, Checksum, public_dataset
from poicore.data.reading.fields import FIELDS
from poicore.data.reading.options import Clock, DateOrder, PointOrder
from poicore.errors import worded
from poicore.jobs.job import Job, unfinished_jobs
from poicore.jobs.problems import problems_in
from poicore.store.folders import Folders, home_folder, is_id
from poicore.store.records import RunRecord

_BARS = " ▁▂▃▄▅▆▇█"
_Region = Annotated[
    str | None, Option(metavar="WEST,SOUTH,EAST,NORTH", help="Keep only the check-ins in this box, given in degrees.")
]


def _print_dataset(dataset: "poicore.Dataset", as_json: bool) -> None:
    from poicore.data.import_report import warnings_and_notes
    from poicore.data.split import FILTER_OFFER

    summary, report = dataset.summary(), dataset.report
    filtered = poicore.Split.of(dataset, Protocol()).suggested_filter()
    usual = filtered.protocol.model_dump(include={"min_poi", "min_user"}) if filtered else None
    if as_json:
        return print_json(summary | {"paper_protocols": paper_protocols(dataset), "usual_filter": usual})
    warnings, notes = warnings_and_notes(report.notes)
    for warning in warnings:
        print(f"Warning: {warning}", end="\n\n")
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
    print(*notes, sep="\n")
    if offered := paper_protocols(dataset):
        example = ["poicore", "train", dataset.name, "--model", "getnext", "--protocol", offered[0]]
        print(f"{PAPERS_OFFER} For instance:\n  {shlex.join(example)}")
        print("Both are short for --protocol given --last-only --known-only, with --history trajectory or all.")
    if filtered and usual:
        flags = ["--min-poi", str(usual["min_poi"]), "--min-user", str(usual["min_user"])]
        example = ["poicore", "train", dataset.name, "--model", "stan", *flags]
        print(f"{FILTER_OFFER} {filtered.describe()} For instance:\n  {shlex.join(example)}")
    if dataset.citation:
        print(f"If you publish results on this dataset, cite:\n{dataset.citation}")


def import_checkins(
    files: Annotated[list[Path], Argument(help="Files of check-ins, or an archive or a folder of them.")],
    name: Annotated[str, Option(help="What to call the dataset.")],
    pois: Annotated[Path | None, Option(help="A separate table of POIs.")] = None,
    column: Annotated[
        list[str] | None, Option(metavar="FIELD=HEADER", help=f"Which column is a field: {', '.join(FIELDS)}.")
    ] = None,
    date_order: Annotated[DateOrder | None, Option(help="How to read dates such as 3/4/2012.")] = None,
    clock: Annotated[Clock | None, Option(help="Read the times as this, whatever they are marked with.")] = None,
    shift_hours: Annotated[
        float, Option(metavar="H", help="Add this many hours to every time, if all are off by the same amount.")
    ] = 0,
    member: Annotated[str | None, Option(help="The file in an archive, or the sheet in a workbook.")] = None,
    encoding: Annotated[str | None, Option(help="For text that is not UTF-8, UTF-16 or Latin-1.")] = None,
    point_order: Annotated[PointOrder | None, Option(help="Of two coordinates in one cell.")] = None,
    region: _Region = None,
    dropped: Annotated[Path | None, Option(help="Write the dropped rows, with their lines, to this CSV.")] = None,
    as_json: AsJson = False,
) -> None:
    """Import check-ins as a dataset."""
    workspace = poicore.Workspace()
    reading: dict[str, Any] = {"date_order": date_order, "clock": clock, "member": member, "encoding": encoding}
    reading |= {"point_order": point_order, "shift_hours": shift_hours, "region": region}
    dataset = workspace.import_checkins(files, name, pois=pois, columns=pairs(column, "--column"), **reading)
    if dropped:
        storage.write_bytes(dropped, text.csv_bytes(workspace.dropped_rows(name)))
    _print_dataset(dataset, as_json)


def _list_public(as_json: bool) -> None:
    datasets = PUBLIC_DATASETS.values()
    if as_json:
        return print_json({"datasets": [each.summary() for each in datasets]})
    for publisher in dict.fromkeys(each.publisher for each in datasets):
        print(f"{publisher.name} ({publisher.authors})\nSource: {publisher.page}\nTerms: {publisher.terms}")
        own = (each for each in datasets if each.publisher == publisher)
        rows = ([each.name, each.title, f"{each.checkins:,}", each.size] for each in own)
        print_table(["name", "dataset", "check-ins", "file size"], rows)
        print(publisher.citation, end="\n\n\n")
    print(f"{text.listed([each.name for each in datasets if each.worldwide])} are worldwide. Cut them with --region.")


def download(
    public: Annotated[str | None, Argument(metavar="NAME", help="A public dataset, from --list.")] = None,
    list_them: Annotated[bool, Option("--list", help="List them, with sizes, sources, terms and citations.")] = False,
    name: Annotated[str | None, Option(help="What to call the dataset. By default, NAME.")] = None,
    region: _Region = None,
    checksum: Annotated[Checksum, Option(help="Whether the file must be the published one.")] = "require",
    as_json: AsJson = False,
) -> None:
    """Download and import a public dataset. POICORE_DATA_MIRROR, a base URL or a folder, replaces its host."""
    if list_them or public is None:
        return _list_public(as_json)
    if public_dataset(public).worldwide and region is None:
        say(f"{public} is worldwide. To import one city, add --region WEST,SOUTH,EAST,NORTH.")
    with progress_display() as progress:
        dataset = poicore.Workspace().download(
            public, as_name=name, region=region, checksum=checksum, progress=progress
        )
    _print_dataset(dataset, as_json)


def demo(
    name: Annotated[str, Option(help="What to call it.")] = "demo", seed: Seed = 0, as_json: AsJson = False
) -> None:
    """Add the simulated demo city as a dataset."""
    _print_dataset(poicore.Workspace().demo(name, seed), as_json)


def _dataset_line(summary: dict[str, Any]) -> list[object]:
    counts = (f"{summary[key]:,}" for key in ("checkins", "users", "pois"))
    return [text.dataset_label(summary["name"], summary["simulated"]), *counts]


def _run_line(run: RunRecord) -> list[object]:
    protocol, dataset = Protocol(**run.protocol).label, "(the model alone)" if run.model_only else run.dataset
    return [run.id, run.marked(run.full_title), dataset, protocol, run.split, run.seed, run.metric_text("mrr")]


def _job_summary(job: Job[Any]) -> dict[str, Any]:
    status, request = job.status(), job.request
    return {
        "run": job.id,
        "kind": request.kind,
        "description": request.description,
        "dataset": request.dataset,
        **{key: getattr(request, key, None) for key in ("model", "seed", "trial")},
        "state": status.state,
        "stage": status.progress.describe(),
        "fraction": status.progress.fraction,
        "epochs": len(status.progress.curves),
        "error": worded(status.cause, in_flags),
        "log": str(job.log_file),
        "slurm_task": job.placement.task,
        "slurm_log": str(job.slurm_log) if job.slurm_log else None,
    }


def _job_line(job: dict[str, Any]) -> list[object]:
    done = f"{text.counted(job['epochs'], 'epoch')} done" if job["epochs"] else ""
    progress = f"{job['fraction']:.0%}: {job['stage']}" if job["state"] == "running" else done
    state = f"{job['state']} (Slurm task {job['slurm_task']})" if job["slurm_task"] else job["state"]
    return [job["run"], job["dataset"], job["description"], state, progress]


def list_all(as_json: AsJson = False) -> None:
    """List datasets, runs and unfinished runs."""
    folders = Folders(home_folder())
    datasets, runs = folders.dataset_summaries(), folders.run_records()
    unfinished = list(map(_job_summary, unfinished_jobs(folders)))
    problems = [each.message for each in problems_in(folders)]
    if as_json:
        summaries = [run.summary() for run in runs]
        found = {"datasets": datasets, "runs": summaries, "unfinished": unfinished, "problems": problems}
        return print_json({"workspace": str(folders.home), **found})
    print(f"Workspace: {folders.home}")
    if datasets:
        print_table(["dataset", "check-ins", "users", "POIs"], map(_dataset_line, datasets))
    elif not (problems or runs):
        print("It is empty. Try `poicore demo`, `poicore download --list` or `poicore import`.")
    if runs:
        print_table(["run", "model", "dataset", "protocol", "split", "seed", "MRR"], map(_run_line, runs))
    if any(record.uses_target_time for record in runs):
        print("† given the time of the next check-in")
    if unfinished:
        print_table(["unfinished run", "dataset", "model", "state", "progress"], map(_job_line, unfinished))
        print(f"Their logs are in {folders.log_file('RUN').parent}.")
    problems += [f"Run {job['run']} failed. {job['error']}" for job in unfinished if job["state"] == "failed"]
    for problem in problems:
        say(problem)


def delete(
    name: Annotated[str, Argument(help="A run's id or a dataset's name.")],
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Delete a run, or a dataset with its runs."""
    workspace = poicore.Workspace()
    if workspace.store.is_unfinished(name) or (is_id(name) and workspace.store.run_folder(name).exists()):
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
    workspace = poicore.Workspace()
    workspace.export(runs, output, model_only=model_only)
    notice = workspace.export_notice(list(map(workspace.run, runs)), model_only)
    say(f"Wrote {output}. {notice}")
    if as_json:
        print_json({"runs": runs, "file": str(output), "notice": notice})


def load(file: Annotated[Path, Argument(help="A file from `poicore export`.")], as_json: AsJson = False) -> None:
    """Add an exported file's runs to the workspace."""
    runs = poicore.Workspace().load(file)
    if as_json:
        return print_json({"runs": [run.id for run in runs]})
    for run in runs:
        alone = f"by itself. Score it on a dataset with `poicore apply {run.id} NAME`."
        print(f"Run {run.id}: {run.record.full_title} {alone if run.record.model_only else f'on {run.record.dataset}'}")
