"""The commands, with the flags and JSON keys that other programs rely on."""

import io
import json
import os
import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest

import poicore
from poicore import comparison_table
from poicore.cli import main
from poicore.evaluation.rows import varied_settings
from poicore.models.stan.model import Stan
from tests.making import contents, random_table, scattered, script_of
from tests.store.test_migrations import as_format_2

TRAINED = {
    "run",
    "split",
    "model",
    "device",
    "epochs",
    "uses_target_time",
    "train_targets",
    "test_targets",
    "metrics",
    "train_targets_per_s",
    "rank_targets_per_s",
}


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Runs a command line. Gives its JSON, or its output, or the message with which it refused."""
    monkeypatch.chdir(tmp_path)
    random_table().to_csv("made.csv", index=False)

    def call(line):
        monkeypatch.setattr(sys, "argv", ["poicore", *shlex.split(line)])
        with pytest.raises(SystemExit) as ended:
            main()
        call.output = capsys.readouterr()
        if ended.value.code:
            return f"refused: {ended.value.code} {call.output.err}"
        return json.loads(call.output.out) if "--json" in line else call.output.out

    call("import made.csv --name made")
    return call


def test_from_a_file_to_a_figure(run, monkeypatch, tmp_path):
    imported = run("import made.csv --name again --column category=poi --dropped dropped.csv --json")
    table = pd.read_csv("made.csv")
    assert (imported["rows_read"], imported["checkins"], imported["dropped"]) == (len(table), len(table), {})
    assert (imported["pois"], imported["first"][:10]) == (
        table["poi"].nunique(),
        f"{pd.Timestamp(table['time'].min(), unit='s'):%Y-%m-%d}",
    )
    assert (imported["users"], imported["categories"], imported["columns"]["category"]) == (12, 30, "poi")

    trained = run(
        "train made --model hmt-grn --protocol leave-last --min-poi 2 --seed 3 --epochs 1 --device cpu --set dim=8 "
        "--json"
    )
    assert trained.keys() >= TRAINED
    assert list(trained["metrics"]) == ["acc@1", "acc@5", "acc@10", "acc@20", "ndcg@10", "mrr"]
    assert (trained["test_targets"], trained["epochs"], trained["settings"]["dim"]) == (12, 1, 8)
    assert "never seen in training" in run.output.err
    own, split = trained["run"], trained["split"]
    narrow = run(f"evaluate {own} --set beam=1 --set selectivity=false --json")
    assert (narrow["split"], narrow["measures"]["ranked by the beam"], narrow["curves"]) == (
        split,
        1,
        trained["curves"],
    )

    predicted = run(f"predict {own} --user u0002 -k 3 --json")
    assert (predicted["user"], predicted["step"], predicted["part"], len(predicted["predictions"])) == (
        "u0002",
        41,
        "test",
        3,
    )
    assert {"time", "truth", "rank"} <= predicted.keys()
    assert {"poi", "score", "lat", "lon"} <= predicted["predictions"][0].keys()
    coming = run(f"predict {own} --user u0002 --step 42 --time 2025-01-01T12:00 --json")
    assert (coming["truth"], coming["rank"], coming["time"]) == (None, None, "2025-01-01T12:00:00Z")
    assert "seen in training" in run(f"predict {own} --user u0002 --step 5 --leave-out 2")
    assert run(f"explain {own} --user u0002 --json")["kind"] == "beam"
    assert "bypassed" in run(f"explain {own} --user u0002")

    rows = run(f"compare made --split {split} --json")["rows"]
    assert [(row["model"], len(row["runs"])) for row in rows] == [
        (m, 1) for m in ("popularity", "visit-counts", "markov", "hmt-grn", "hmt-grn")
    ]
    assert "\\toprule" in run(f"compare made --split {split} --format latex")
    assert "difference" in run(f"compare made --split {split} --paired {own} markov")
    assert "--protocol leave-last --min-poi 2" in run(f"compare made --split {split} --format methods")

    files = run(f"figure {own} --user u0002 --background pois --set k=2 -o out/case.pdf --json")["files"]
    assert [(tmp_path / file).stat().st_size > 100 for file in files] == [True] * 4
    run("figure --recipe out/case.recipe.json -o out/same.pdf")
    assert (tmp_path / "out/same.pdf").read_bytes() == (tmp_path / "out/case.pdf").read_bytes()

    assert run(f"export-split made --split {split} -o split --json")["split"] == split
    run(f"export-predictions {own} -o own.csv")
    mine = run(f"import-predictions made own.csv --model mine --split {split} --uses-target-time --json")
    assert (mine["metrics"], mine["uses_target_time"]) == (trained["metrics"], True)

    assert run(f"export {own} {mine['run']} -o runs.poicore --json")["runs"] == [own, mine["run"]]
    assert "holds the check-ins" in run.output.err
    monkeypatch.setenv("POICORE_HOME", str(tmp_path / "laptop"))
    assert set(run("load runs.poicore --json")["runs"]) == {own, mine["run"]}
    assert run(f"predict {own} --user u0002 -k 3 --json") == predicted
    assert own in run("list")


def test_a_grid_varies_a_setting_where_a_model_has_it(run):
    made = run("grid made --model revisit --model markov --seed 0 --seed 1 --vary hidden=2,4 --epochs 1 --json")
    rows = run("compare made --json")["rows"]
    assert len(made["runs"]) == 5
    assert [(row["label"], row["seeds"]) for row in rows[3:]] == [
        ("revisit (hidden=2)", [0, 1]),
        ("revisit (hidden=4)", [0, 1]),
    ]
    assert len(run("compare made --best --json")["rows"]) == 4


def test_the_printed_commands_make_the_same_table(run, workspace, monkeypatch, tmp_path):
    name = "-x"
    workspace.import_checkins("made.csv", name)
    parent = workspace.train(name, "hmt-grn", epochs=3, dim=8, selectivity=False)
    workspace.evaluate(workspace.evaluate(parent, beam=2), beam=1)
    workspace.train(name, "hmt-grn", epochs=3, dim=8, selectivity=False, beam=1)
    parent.test_predictions().to_csv("PREDICTIONS.csv", index=False)
    workspace.import_predictions(name, "PREDICTIONS.csv", "-mine")
    comparison = poicore.compare(workspace, name)
    commands = script_of(comparison)
    assert re.findall(r"--evaluate (\S+)", commands) == ["beam=2", "beam=1"]
    assert "HMT-GRN (beam=1, trained with beam=100)" in [row.label for row in comparison.rows]
    assert list(varied_settings(comparison.rows)) == [("HMT-GRN", "beam")]
    assert comparison_table([comparison] * 2, metrics=["mrr"]).latex().count("HMT-GRN") == 4

    # As the first release stored them, with only a note to say where the weights came from.
    for each in workspace.runs(name):
        as_format_2(each, without=["trained_with"])
    assert script_of(poicore.compare(workspace, name)) == commands
    workspace.delete_run(parent)
    assert "a run that is gone" in script_of(poicore.compare(workspace, name))

    monkeypatch.setenv("POICORE_HOME", str(tmp_path / "elsewhere"))
    poicore.Workspace().import_checkins("made.csv", name)
    for line in commands.splitlines():
        assert not run(line.removeprefix("poicore ")).startswith("refused"), line
    again = poicore.compare(poicore.Workspace(), name)

    def results(table):
        return [
            (row.label, row.metrics, [epoch.get("validation_mrr") for epoch in row.record.training.curves])
            for row in table.rows
        ]

    assert results(again) == results(comparison)


def test_a_bug_leaves_its_traceback_in_a_log_that_the_command_names(run, workspace, monkeypatch, capsys):
    monkeypatch.setattr(Stan, "loss", lambda *_: {}["oops"])
    with pytest.raises(KeyError) as bug:
        run("train made --model stan")
    (log,) = workspace.home.glob("logs/*")
    assert str(log) in capsys.readouterr().err
    assert str(log) in bug.value.__notes__[0]
    assert re.search(r"Traceback.*trainer\.py.*KeyError: 'oops'", log.read_text(), re.DOTALL)


def test_deleting_asks_first_and_names_the_runs(run, monkeypatch):
    own = run("train made --model markov --epochs 3 --json")["run"]
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    assert run("delete made").startswith("refused")
    assert own in run.output.out
    assert len(run("list --json")["runs"]) == 1
    run("delete made --yes")
    assert run("list --json")["runs"] == run("list --json")["datasets"] == []


REFUSALS = {
    "import made.csv --name made": "already taken",
    "import nowhere.csv --name new": "Cannot read",
    "import made.csv --name new --column user": "KEY=VALUE",
    "train other --model stan": "no dataset called 'other'. The workspace has 'made'",
    "train made --model gru": "Choose from stan",
    "train made --model stan --set width=3": "no setting 'width'.*dim",
    "train made --model stan --set seed=3": "no setting 'seed'",
    "train made --model stan --set dim=wide": "cannot take dim='wide'",
    "train made --model stan --device cuda:99": "--device cpu|no GPU",
    "train made --model stan --min-user 999": "too little data",
    "train made --model stan --split abcdef": "has no split",
    "train made --model markov --preset paper": "no preset",
    "train made --model disenpoi --set geo_graph=0 --set sequence_graph=0": "cannot both be off",
    "grid made --model stan --vary beam=1,2": "Cannot vary",
    "evaluate {run} --set dim=3": "without retraining",
    "train made --model hmt-grn --evaluate dim=3": "without retraining",
    "predict {run} --user nobody": "no user 'nobody'",
    "predict {run} --user u0001 --step 0": "first check-in",
    "predict {run} --user u0001 -k 0": "at least one",
    "predict abcdef --user u0001": "no run",
    "resume {run}": "has finished",
    "load made.csv": "damaged",
    "export {run} -o made.csv/runs": "Could not write",
    "figure {run} --user u0001 -o case.jpg": r"\.pdf, \.svg or \.png",
    "figure {run} --user nobody -o case.pdf": "nobody",
    "figure {run} --user u0001 --size a4 -o case.pdf": "acm-page",
    "export {run} -o .": "is a folder",
    "figure -o case.pdf": "--recipe",
}


def test_refusals_name_the_cause_and_leave_everything_as_it_was(run, tmp_path):
    own, before = run("train made --model markov --json")["run"], contents(tmp_path)
    for line, cause in REFUSALS.items():
        assert re.match(f"refused: poicore: .*({cause})", run(line.format(run=own))), line
        assert contents(tmp_path) == before, line


def test_a_refusal_exits_non_zero_with_no_traceback():
    done = subprocess.run([sys.executable, "-m", "poicore", "resume", "x", "--json"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)


def test_training_imports_no_map_or_page_library(run):
    script = (
        "import poicore, sys; before = 'torch' in sys.modules; "
        "poicore.Workspace().train('made', 'automtn', epochs=1); print(before, *sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert loaded[0] == "False"
    assert {"streamlit", "pydeck", "plotly", "matplotlib", "geopandas", "pyogrio", "shapely"} & set(loaded) == set()


@pytest.mark.parametrize("line", ["list", "--help", "grid --help"])
def test_listing_and_help_import_nothing_slow(city, line):
    command = [sys.executable, "-X", "importtime", "-m", "poicore", *line.split()]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert {"pandas", "pyarrow", "torch", "scipy", "submitit", "typer"} & set(imported) == {"typer"}


def test_every_public_name_exists():
    assert all(getattr(poicore, name) for name in poicore.__all__)


def test_redirected_output_is_utf8_whatever_the_code_page(workspace):
    workspace.import_checkins(random_table(), "東京")
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([sys.executable, "-m", "poicore", "list"], env=environment, capture_output=True, check=True)
    assert "東京" in done.stdout.decode()


def test_a_model_travels_alone_and_meets_new_check_ins(run, monkeypatch, tmp_path):
    run("import made.csv --name made")
    trained = run("train made --model stan --epochs 1 --json")
    assert "no check-ins" in run(f"export {trained['run']} --model-only -o stan.poicore --json")["notice"]
    monkeypatch.setenv("POICORE_HOME", str(tmp_path / "elsewhere"))
    (loaded,) = run("load stan.poicore --json")["runs"]
    assert "(the model alone)" in run("list")
    assert f"run `poicore apply {loaded} NAME`" in run(f"predict {loaded} --user u0001")

    others = random_table(users=3, pois=33, seed=1, places=pd.concat([scattered(30), scattered(3, 1)]))
    others.to_csv("others.csv", index=False)
    others.head(6)[["poi", "time", "lat", "lon"]].to_csv("mine.csv", index=False)
    ahead = run(f"predict {loaded} --history mine.csv -k 3 --json")
    assert (ahead["truth"], ahead["new_user"], len(ahead["predictions"])) == (None, True, 3)
    assert run(f"explain {loaded} --history mine.csv --json")["candidates"][0] == ahead["predictions"][0]["poi"]
    files = run(f"figure {loaded} --history mine.csv --background pois -o mine.pdf --json")["files"]
    drawn = json.loads((tmp_path / files[2]).read_text())
    assert drawn["runs"][0]["predictions"][0]["score"] == pytest.approx(ahead["predictions"][0]["score"])
    run(f"figure --recipe {files[3]} -o again.pdf")
    assert json.loads((tmp_path / "again.data.json").read_text()) == drawn

    run("import others.csv --name others")
    applied = run(f"apply {loaded} others --protocol leave-last --json")
    assert applied.keys() >= trained.keys() | {"new_users", "new_pois", "coverage"}
    assert (applied["new_users"], applied["test_targets"], applied["trained_on"]["dataset"]) == (3, 3, "made")
    assert [run(f"apply {loaded} others --fit {fit} --json")["fit"] for fit in ("none", "all")] == ["none", "all"]
    sliced = run("slices others --by revisit --protocol leave-last --json")["rows"]
    assert sum(row["targets"] for row in sliced) == 3
    assert "STAN (trained on made, embeddings fitted)" in sliced[0]["values"]
