"""From a study's file to an experiments section."""

import json
import re
import subprocess
import sys

import pandas as pd
import pytest
from pypdf import PdfReader
from typer.testing import CliRunner

from poicore import PoicoreError, compare, comparison_table, run_study, tune
from poicore.cli import app
from poicore.data.demo import demo_table
from poicore.report.selection import Selection
from poicore.study.draft import study_text
from poicore.study.file import example, read_study
from tests.making import TINY_ATTENTION, wait_for
from tests.mirror import NEW_YORK, snap_file

COMMAND = [sys.executable, "-m", "poicore", "study"]
QUICK = {"epochs": 1, "fewest_steps": 2, "window": 10}
STUDY = """
models = ["flashback", "popularity"]
ours = "tiny.py:TinyAttention"
trials = 3
seeds = [0, 1]
ablate = ["flashback"]
[[datasets]]
name = "50% town"
file = "town.csv"
[[datasets]]
name = "50% town"
new_places = true
[settings]
epochs = 2
fewest_steps = 2
flashback.dim = 8
[spaces]
flashback.learning_rate = "0.001..0.02 log"
flashback.window = [5, 10]
[sweep]
heads = [1, 2]
[names]
TinyAttention = "R&D_net"
[case]
background = "pois"
"""


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "my study").mkdir()
    demo_table(people=10, weeks=4).to_csv(folder / "town.csv", index=False)
    (folder / "tiny.py").write_text(TINY_ATTENTION, encoding="utf-8")
    return folder


def written(folder, text):
    (folder / "study.toml").write_text(text, encoding="utf-8")
    return folder / "study.toml"


def printed(pdflatex, folder):
    """The PDF's text, once LaTeX has found every float and reference a place."""
    latex = [pdflatex, "-interaction=nonstopmode", "-halt-on-error", "experiments"]
    for line in (latex, ["bibtex", "experiments"], latex, latex):
        done = subprocess.run(line, cwd=folder, capture_output=True)
        assert done.returncode == 0, done.stdout.decode(errors="replace")[-1500:]
    log = (folder / "experiments.log").read_text(encoding="latin-1")
    assert re.findall(r".*undefined references.*|Float too large.*|Overfull \\[hv]box \(\d\d.*|.*multiply.*", log) == []
    return "".join("".join(page.extract_text() for page in PdfReader(folder / "experiments.pdf").pages).split())


@pytest.mark.long
def test_a_study_that_is_killed_goes_on_and_writes_a_section_that_compiles(workspace, folder, tmp_path, pdflatex):
    line, out = [*COMMAND, written(folder, STUDY), "-o", tmp_path / "out", "--jobs", "2", "--json"], tmp_path / "out"
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as killed:
        try:
            wait_for(lambda: len(list(workspace.home.glob("splits/*/trials/a*.json"))) >= 5)
        finally:
            killed.kill()
        assert re.search(r"To do: 12 trials and 23 runs", killed.stderr.read())
    wait_for(lambda: not any(job.status().is_active for job in workspace.jobs()))
    result = json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)
    assert sum(each["trials"] for each in result["work"]) <= 7
    assert (len(workspace.runs()), workspace.jobs()) == (23, [])

    text = printed(pdflatex, out)
    for words in (
        "R&D",
        "w/o",
        "Improvement",
        "budgetis3trialsforeachof",
        "Sparsity",
        "withthemedian",
        "Akiba",
        "Figure4",
        "ourmainresultsuse2",
        "[0.001,0.02]",
    ):
        assert words in text
    assert [f"Table{number}:" in text for number in range(1, 11)] == [True] * 9 + [False]
    ours = next(each for each in result["models"] if each["model"] == "TinyAttention")
    mean = sum(workspace.run(run).metrics["mrr"] for run in ours["runs"]) / 2
    assert pd.read_csv(out / "results.csv").query("model == 'R&D_net'")["mrr"].iloc[0] == pytest.approx(mean)
    assert f"{mean:.4f}" in text
    assert result["case"]["user"] not in text + "".join(path.read_text("utf-8") for path in out.glob("case.*json"))

    before = {path.name: path.read_bytes() for path in out.iterdir()}
    assert run_study(workspace, folder / "study.toml", out).work == []
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before


@pytest.mark.long
def test_the_example_runs_as_it_is(workspace, tmp_path, pdflatex):
    example = subprocess.run([*COMMAND, "--example"], capture_output=True, check=True, text=True).stdout
    report = run_study(workspace, written(tmp_path, example), tmp_path / "out")
    assert len(report.tables) == 9
    assert "demo(simulated)" in printed(pdflatex, tmp_path / "out")


def test_a_saved_choice_gives_its_table_again_and_no_ones_file_is_overwritten(workspace, folder):
    town = workspace.import_checkins(folder / "town.csv", "town")
    tune(workspace, town, {"fpmc": QUICK, "lstm": QUICK}, "leave-last", trials=2, seeds=[2, 1])
    workspace.import_predictions(town, workspace.runs()[0].test_predictions(), "LLM", "leave-last")
    every, choice = [compare(workspace, town, "leave-last")], {"names": {"lstm": "Ours"}, "ours": "lstm"}
    saved = study_text(Selection.of(every, metrics=["acc@3"], spread="interval", **choice))
    file, out = written(folder, saved + '[case]\nbackground = "pois"\n'), folder / "out"
    report = run_study(workspace, file, out)
    expected = comparison_table(every, metrics=["acc@3"], spread="interval", **choice)
    assert (report.work, report.tables["results"].latex()) == ([], expected.latex())

    written(folder, 'datasets = [{name = "town", protocol = "leave-last"}]\nmodels = "markov"\ntrials = 1')
    (out / "tuning.csv").write_text("mine")
    run_study(workspace, file, out)
    assert [path.name for path in out.glob("tuning*")] == ["tuning.csv"]
    (out / "methods.tex").write_text("My own words.")
    with pytest.raises(PoicoreError, match=r"'methods.tex', which a study did not write, or which changed"):
        run_study(workspace, file, out)
    assert (out / "methods.tex").read_text() == "My own words."


def test_a_study_owns_up_to_an_earlier_grid_and_refuses_an_import_that_nothing_chooses(workspace, folder):
    town = workspace.import_checkins(folder / "town.csv", "town")
    runs = workspace.grid(town, {"fpmc": QUICK, "lstm": QUICK}, vary={"objective": ["softmax", "bpr"]})
    every = [compare(workspace, town)]
    file = written(folder, study_text(Selection.of(every)))
    assert run_study(workspace, file, folder / "out").work == []
    assert "we also trained one other configuration of FPMC" in (folder / "out" / "methods.tex").read_text("utf-8")
    for shots in (1, 2):
        workspace.import_predictions(town, runs[0].test_predictions(), "LLM", settings={"shots": shots})
    with pytest.raises(PoicoreError, match="LLM was imported in several forms"):
        run_study(workspace, written(folder, 'datasets = "town"\nmodels = "LLM"\ntrials = 1'), folder / "out")


def test_a_sweep_varies_one_value_of_the_tested_runs_and_is_no_part_of_the_tuning_budget(workspace, folder):
    study = """datasets = [{name = "town", file = "town.csv"}]
    models = "fpmc"
    heuristics = ["nearest"]
    trials = 1
    seeds = [0, 1]
    settings = {epochs = 1, fewest_steps = 2, dim = 8}
    sweep.fpmc.dim = [16, 4]"""
    report = run_study(workspace, written(folder, study), folder / "out")
    assert report.tables["results"].data["model"].tolist() == ["nearest", "FPMC"]
    runs = [{"dim": run.record.settings["dim"], **run.metrics} for run in workspace.runs() if run.model == "fpmc"]
    mrr = pd.DataFrame(runs).groupby("dim")["mrr"].mean()
    assert (mrr.index.tolist(), len(runs)) == ([4, 8, 16], 6)
    extent = f"from {mrr.min():.4f} (at {mrr.idxmin()}) to {mrr.max():.4f} (at {mrr.idxmax()}); our main results use 8"
    assert extent in (folder / "out/findings.tex").read_text("utf-8")
    assert "We do not tune the models" in (folder / "out/methods.txt").read_text("utf-8")
    assert "Embedding size" in PdfReader(folder / "out/sweep-fpmc-dim.pdf").pages[0].extract_text()


def test_a_papers_example_downloads_and_cites_its_data_and_quotes_the_published_figures(workspace, mirror, tmp_path):
    mirror.files["loc-brightkite_totalCheckins.txt.gz"] = snap_file()
    text = example("automtn").replace('download = "nyc"', f'download = "brightkite"\nregion = {list(NEW_YORK)}')
    text = text.replace("min_poi = 10", "settings = {epochs = 1, dim = 4, fewest_steps = 2}")
    results = run_study(workspace, written(tmp_path, text), out := tmp_path / "out").tables["results"]
    data = results.data.set_index("model")
    assert data.loc["AutoMTN (quoted)", ["acc@5", "mrr@10"]].tolist() == [0.4370, 0.2867]
    assert results.places()[-1] == [None] * 5
    assert "866 users, 7,725 POIs and 171,753 check-ins, whereas ours has 6 users" in results.caption
    assert f"Acc@5 {data.loc['AutoMTN', 'acc@5']:.4f} (published: 0.4370)" in (out / "findings.tex").read_text("utf-8")
    assert r"nyc~\cite{cho2011friendship}" in (out / "methods.tex").read_text("utf-8")
    assert "@inproceedings{cho2011friendship," in (out / "references.bib").read_text("utf-8")


@pytest.mark.parametrize("model", ["stan", "automtn", "hmt-grn", "disenpoi"])
def test_each_paper_has_an_example_whose_metrics_it_quotes(tmp_path, model):
    printed_example = CliRunner().invoke(app, ["study", "--example", model]).stdout
    study = read_study(written(tmp_path, printed_example))
    assert study.models == [model]
    assert len(study.datasets[0].published.results[model].keys() & study.metrics) >= 2


def test_a_file_from_windows_reads_the_same(folder):
    expected = read_study(file := written(folder, STUDY))
    file.write_bytes(STUDY.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_study(file) == expected


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("trials = 3", "", "does not give its trials"),
        ("trials = 3", "trials = 0", "trials=0"),
        ("seeds =", "seed =", "no setting 'seed'"),
        ('"town.csv"', "“town.csv”", r"line 9.*straight quotes"),
        ('"town.csv"', '"twon.csv"', "50% town.*twon.csv"),
        ('file = "town.csv"', "", 'Add file = "..."'),
        ("new_places = true", "new_place = true", "no key 'new_place'"),
        ("new_places = true", "preset = 'gpu'", "Move it above"),
        ("new_places = true", "", "same data twice"),
        ('"popularity"', '"stam"', "no model called 'stam'"),
        ("flashback.dim = 8", "flashback.dim = 0", "cannot take dim=0"),
        ("flashback.dim", "stan.dim", "table for 'stan'"),
        ("fewest_steps", "fewest", "hyperparameter 'fewest'"),
        ('ablate = ["flashback"]', 'ablate = ["TinyAttention"]', "no mechanism"),
        ('ablate = ["flashback"]', 'metrics = ["map"]', "no metric called 'map'"),
        ("TinyAttention =", "Tiny =", r"\[names\] names 'Tiny'"),
        ('ablate = ["flashback"]', 'heuristics = ["top"]', "no heuristic called 'top'"),
        ("heads = [1, 2]", "heads = 2", "two or more values"),
        ("heads = [1, 2]", "heads = [1, 0]", "cannot take heads=0"),
        ("heads = [1, 2]", "hats = [1, 2]", "hyperparameter 'hats'"),
        ("0.001..0.02 log", "0.001 to 0.02..", "neither a range nor a list"),
        ("flashback.window", "flashback.dim", "both fixed and searched"),
        ("seeds = [0, 1]", "seeds = 3", "not their number"),
        ("R&D_net", "markov", "Two models would be called 'markov'"),
        ('background = "pois"', 'boundary = "gone.json"', "gone.json, which is not there"),
        ('"pois"', '"moon"', "background='moon'"),
    ],
)
def test_a_fault_in_the_file_is_named_before_anything_trains(workspace, folder, old, new, words):
    with pytest.raises(PoicoreError, match=words):
        run_study(workspace, written(folder, STUDY.replace(old, new)), folder / "out")
    assert (workspace.runs(), workspace.jobs(), (folder / "out").exists()) == ([], [], False)


@pytest.mark.long
def test_todays_baselines_are_tuned_and_described_in_a_study(workspace, tmp_path, pdflatex):
    workspace.import_checkins(demo_table(people=5, weeks=2), "town")
    keys = 'models = ["rotan"]\nours = "sthgcn"\ntrials = 2\n[[datasets]]\nname = "town"\n'
    small = '[settings]\nepochs = 1\ndim = 8\nfewest_steps = 4\n[case]\nbackground = "pois"\n'
    (tmp_path / "study.toml").write_text(keys + small)
    run_study(workspace, tmp_path / "study.toml", tmp_path / "out")
    said = (tmp_path / "out" / "methods.txt").read_text()
    assert "ROTAN is first pre-trained for 3 epochs" in said and "schedule for ROTAN." in said
    assert all(key in (tmp_path / "out" / "references.bib").read_text() for key in ("yan2023sthgcn", "feng2024rotan"))
    assert "hyperedges" in printed(pdflatex, tmp_path / "out")
