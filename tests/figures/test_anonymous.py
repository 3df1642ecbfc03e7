"""What an anonymous figure and the files beside it leave out."""

import json
import re
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pygeohash
import pytest
from pypdf import PdfReader

from poicore import Workspace, run_study
from poicore.cli import main
from poicore.data.privacy import private_pois
from poicore.explain import views
from poicore.figures.case_figure import compose, write_bundle
from poicore.figures.recipe import make_recipe, visitor_options
from tests.making import LEARNED, scattered, table_of
from tests.printed import PLAIN, assert_legible, assert_pins_are_clear

DATE_OR_MINUTE = r"\b\d\d?:\d\d\b|\d min\b|\d{4}-\d\d-\d\d|\d (Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\b"
HIDDEN = {"anonymous": True, **PLAIN}


def town(nudge=0.0, minutes=0):
    """Five users visit POIs 0 to 2, of which 2 is a home, and four visit POI 3. Only u0000 visits POI 4."""
    places = scattered(5, spread=0.02).assign(category=["Bar", "Bar", "Home (private)", "Gym", "Wohnung"])
    for row in (2, 3, 4):
        centre = pygeohash.decode_exactly(pygeohash.encode(*places.loc[row, ["lat", "lon"]], 6))[:2]
        places.loc[row, ["lat", "lon"]] = np.array(centre) + 0.001 + nudge
    places["name"] = ["Corner Tap", "Corner Tap", "Elm Court", "Iron Works", "Chez Ada"]
    histories = [[0, 1, 2, 3, 4] * 4, *[[0, 1, 2, 3] * 5] * 3, [0, 1, 2] * 6]
    hours = [np.arange(len(each)) // 2 * 7 + np.arange(len(each)) % 2 * (10 + minutes) / 60 for each in histories]
    return table_of(histories, places, hours)


def composed(runs, user="u0000", **options):
    return compose(runs, make_recipe(runs=[run.id for run in runs], user=user, **HIDDEN | options))


def words_in(folder):
    """The names, text and metadata of a folder's files."""
    words = []
    for path in sorted(folder.iterdir()):
        if path.suffix == ".pdf":
            words += [path.name, PdfReader(path).pages[0].extract_text(), str(PdfReader(path).metadata)]
        else:
            words += [path.name, re.sub(r"base64,[^)]+", "", path.read_text(encoding="utf-8"))]
    return "\n".join(words)


def test_a_poi_is_private_with_fewer_than_five_visitors_or_a_home_category(workspace):
    assert private_pois(workspace.import_checkins(town(), "town")).tolist() == [False, False, True, True, True]
    categories = ["Residential Building (Apartment / Condo)", "Furniture / Home Store", "Presidential Library"]
    table = table_of([[0, 1, 2]] * 5, scattered(3).assign(category=categories))
    assert private_pois(workspace.import_checkins(table, "busy")).tolist() == [True, False, False]


def test_private_pois_show_their_category_and_no_label_has_an_id(workspace):
    run = workspace.train(workspace.import_checkins(town(), "town"), "markov")
    expected = ["Corner Tap", "Corner Tap", "Home (private)", "Gym", "Wohnung"]
    assert composed([run]).scene.names(run.dataset.poi_ids) == expected
    bare = workspace.train(workspace.import_checkins(town().drop(columns=["name", "category"]), "bare"), "markov")
    assert composed([bare]).scene.names(bare.dataset.poi_ids) == ["POI"] * 5


def test_no_byte_depends_on_a_private_position_within_its_cell_or_on_a_minute(tmp_path):
    def files(table, home, **options):
        workspace = Workspace(tmp_path / home)
        run = workspace.train(workspace.import_checkins(table, "town"), "markov")
        made = composed([run], k=5, **options).files("case.svg")
        return {name: data.replace(run.id.encode(), b"") for name, data in made.items()}

    assert files(town(), "a") == files(town(nudge=-0.003, minutes=25), "b")
    assert files(town(), "c", anonymous=False)["case.svg"] != files(town(-0.003), "d", anonymous=False)["case.svg"]


def test_the_nearest_baselines_distances_are_left_out(workspace):
    run = workspace.train(workspace.import_checkins(town(), "town"), "nearest")
    top = json.loads(composed([run]).files("a.pdf")["a.data.json"])["runs"][0]["predictions"][0]
    assert top.keys() == {"place", "category", "lat", "lon", "rank"}


@pytest.mark.parametrize("form", [pytest.param("pdf", marks=pytest.mark.long), "svg"])
def test_no_file_holds_an_id_a_date_a_minute_or_a_private_poi(trained, runs, tmp_path, form):
    chosen, dataset = [runs[name] for name in LEARNED], runs["stan"].dataset
    private, case = dataset.pois[private_pois(dataset)], chosen[0].predict("u03").case
    history = case.history[["poi", "local_time"]].rename(columns={"local_time": "time"}).tail(9)
    cases = {
        "what-if": {"user": "u03", "add": [private["poi"].iat[0]], "leave_out": [case.step - 1]},
        "visitor": visitor_options(chosen, history, "u03"),
    }
    public_names = set(dataset.pois["name"][~private_pois(dataset)])
    secrets = ["u03", '"step"', "at step", *dataset.poi_ids, *map(str, private["lat"])]
    secrets += [name for name in private["name"] if not any(name in other for other in public_names)]
    for name, options in cases.items():
        recipe = make_recipe(runs=[run.id for run in chosen], panels="map,timeline,views,ranks", **options, **HIDDEN)
        (folder := tmp_path / name).mkdir()
        for file, data in compose(chosen, recipe).files(f"case.{form}").items():
            (folder / file).write_bytes(data)
        words = words_in(folder)
        assert [each for each in secrets if re.search(rf"(?<!\w){re.escape(each)}(?!\w)", words)] == []
        assert not re.search(DATE_OR_MINUTE, words)
        assert re.search(r"\d [ap]m", words)


def test_a_visitors_pois_are_judged_by_the_dataset_and_all_are_private_without_it(workspace, tmp_path):
    run = workspace.train(workspace.import_checkins(town(), "town"), "stan", epochs=1, dim=8)
    workspace.export(run, tmp_path / "model.zip", model_only=True)
    (elsewhere := Workspace(tmp_path / "elsewhere")).load(tmp_path / "model.zip")
    history = pd.DataFrame({"poi": ["p00000", "p00003"], "time": ["2024-05-01 10:11", "2024-05-01 12:13"]})
    history = history.merge(run.dataset.pois)
    for runs, names in (([run], ["Corner Tap", "Gym"]), (elsewhere.runs(), ["Bar", "Gym"])):
        assert composed(runs, **visitor_options(runs, history, None)).scene.names(history["poi"]) == names


@pytest.mark.parametrize(("precisions", "longest"), [((4, 6, 8), 6), ((8,), 0)])
def test_hmt_grn_gives_no_cell_finer_than_the_blur(workspace, precisions, longest):
    run = workspace.train(workspace.import_checkins(town(), "town"), "hmt-grn", epochs=1, dim=8, precisions=precisions)
    data = composed([run]).files("a.pdf")["a.data.json"].decode()
    assert max(map(len, re.findall(r'"(dr[0-9a-z]*)"', data)), default=0) == longest


def test_a_researchers_panel_gets_blurred_positions_and_whole_hours(runs, monkeypatch):
    given = []
    view = replace(views.all_views()["attention"], panel=lambda axes, found, case, visits: given.append(visits))
    monkeypatch.setitem(views._VIEWS, "attention", view)
    scene = composed([runs["stan"]], "u03").scene
    (visits,), true = given, scene.case.history.tail(len(given[0])).reset_index(drop=True)
    is_private = scene.private[scene.case.dataset.poi_ids.get_indexer(true["poi"])]
    assert is_private.any()
    assert ((visits["lat"] != true["lat"]) == is_private).all()
    assert (visits["place"] == visits["category"])[is_private].all()
    assert visits["local_time"].dt.strftime("%Y %a %H:%M").equals(true["local_time"].dt.strftime("1970 %a %H:00"))
    assert (visits["hours_before"] % 1 == 0).all()


def test_the_recipe_is_kept_in_the_workspace_and_draws_the_same_again(workspace, tmp_path, monkeypatch, capsys):
    def figure(*words):
        monkeypatch.setattr(sys, "argv", ["poicore", "figure", *map(str, words), "--json"])
        with pytest.raises(SystemExit):
            main()
        said = capsys.readouterr()
        return json.loads(said.out), said.err

    run, out = workspace.train(workspace.import_checkins(town(), "town"), "markov"), tmp_path / "out"
    line = [run.id, "--user", "u0000", "--background", "pois", "-o", out / "case.png"]
    assert figure(*line)[0]["recipe"] == str(out / "case.recipe.json")
    result, said = figure(*line, "--anonymous")
    assert sorted(path.name for path in out.iterdir()) == ["case.data.json", "case.png", "case.tex"]
    assert [str(path) for path in workspace.home.glob("recipes/*")] == [result["recipe"]]
    assert result["recipe"] in said.replace("\n", "")
    figure("--recipe", result["recipe"], "-o", out / "again.png")
    assert (out / "again.png").read_bytes() == (out / "case.png").read_bytes()


def test_a_studys_folder_is_anonymous_and_its_recipe_is_in_the_workspace(workspace, tmp_path):
    workspace.import_checkins(table_of([[*range(6)] * 6] * 3, scattered(6)), "town")
    file = tmp_path / "study.toml"
    file.write_text('datasets = "town"\nours = "markov"\ntrials = 1\n[case]\nbackground = "pois"\n')
    report = run_study(workspace, file, tmp_path / "out")
    (kept,) = workspace.home.glob("recipes/*")
    assert str(kept) in " ".join(report.notes)
    assert json.loads(kept.read_text())["user"] == report.case["user"]
    assert not re.search(rf"u000\d|p0000\d|{DATE_OR_MINUTE}", words_in(tmp_path / "out"))


def test_nyc_homes_are_private_whatever_their_category_is_called(real_data, workspace, tmp_path):
    table = pd.read_csv(real_data / "nyc.csv.gz", dtype=str).replace("Home (private)", "Wohnung")
    dataset = workspace.import_checkins(table, "nyc")
    rare = table.groupby("poi_idx")["user_idx"].nunique().loc[dataset.poi_ids].to_numpy() < 5
    assert private_pois(dataset)[rare].all()
    brief = {"epochs": 1, "dim": 8, "window": 20, "sampled_pois": 64, "validation_targets": 100, "beam": 5}
    run = workspace.train(dataset, "hmt-grn", device="cpu", **brief)
    made = composed([run], "1044", step=144)
    assert "Sandwich Place" in made.scene.labels.values()
    assert set(made.scene.labels.values()) <= set(dataset.categories)
    assert_legible(made.figure)
    assert_pins_are_clear(made.figure)
    write_bundle(workspace, made.scene.recipe, tmp_path / "out" / "case.pdf")
    words = words_in(tmp_path / "out")
    assert not re.search(rf"(?<![\w.])(1044|144)(?![\w.])|#\d|{DATE_OR_MINUTE}", words)
    assert [lat for lat in set(dataset.lat[rare]) - set(dataset.lat[~rare]) if re.search(rf"{lat}\b", words)] == []
