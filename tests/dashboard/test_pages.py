"""Every page and control, run without a browser."""

import base64
import io
import json
import re
import tomllib
from base64 import b64decode
from pathlib import Path
from urllib.parse import parse_qs
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from streamlit import config
from streamlit.testing.v1 import AppTest

from benchmarks.generated import checkins, write_tsmc_zip
from poicore import Bookmark, Protocol, Workspace
from poicore.data.case import steps_of
from poicore.data.demo import demo_table
from poicore.evaluation import finder, slices
from poicore.figures.recipe import make_recipe
from poicore.jobs import local, worker
from poicore.jobs.cache import CachedResult
from poicore.models import registry
from poicore.models.stan.model import Stan
from poicore.runs.requests import make_request
from poicore.storage import record_bytes
from poicore.store.folders import Folders
from tests.job_states import job_in_state
from tests.making import LEARNED, PAPERS, TINY_ATTENTION, cache_tsne, random_table, scattered, table_of, wait_for

HOME = Path(__file__).resolve().parents[2] / "dashboard" / "Home.py"
PAGES = sorted(path.stem for path in (HOME.parent / "views").glob("[a-z]*.py"))
INSIDE = ("attention", "lags", "beam", "embeddings", "repeats")
RELEASED_SLICES = [
    "Revisit or new",
    "History length",
    "Time gap",
    "Jump distance",
    "Hour",
    "POI popularity",
    "Category",
]
RELEASED_KINDS = [
    "A right, B wrong",
    "A new place found",
    "Right category, wrong region",
    "A mechanism decides",
    "The beam rescues the POI head",
    "All models wrong",
]
pytestmark = pytest.mark.usefixtures("no_coastline")
config.set_option("runner.postScriptGC", False)


def opened(page, **link):
    app = AppTest.from_file(HOME, default_timeout=120)
    app.query_params.update(link)
    return sound(app.switch_page(f"views/{page}.py").run())


def sound(app):
    assert [error.value for error in (*app.exception, *app.error)] == []
    return app


def widget(app, label):
    kinds = (
        "button",
        "selectbox",
        "multiselect",
        "slider",
        "select_slider",
        "toggle",
        "text_input",
        "button_group",
        "file_uploader",
        "checkbox",
        "number_input",
    )
    return next(each for kind in kinds for each in app.get(kind) if each.label.replace("\\", "") == label)


def use(app, label, value=None):
    control = widget(app, label)
    return sound((control.click() if control.type == "button" else control.set_value(value)).run())


def words(app):
    shown = [*app.markdown, *app.caption, *app.warning, *app.info, *app.success, *app.toast]
    return " ".join(each.value for each in shown).replace(":red[]", "").replace("\\", "")


def layers(app):
    deck = json.loads(app.get("deck_gl_json_chart")[0].proto.json)
    return {layer["id"].partition(":")[0]: layer["data"] for layer in deck["layers"]}


@pytest.mark.parametrize("page", PAGES)
def test_an_empty_workspace_offers_the_next_step(page):
    app = opened(page)
    assert widget(app, "Try the demo") if page != "data" else app.get("file_uploader")


@pytest.mark.parametrize("page", INSIDE)
def test_a_page_with_no_run_of_its_model_offers_to_train_one(workspace, page):
    workspace.train(workspace.import_checkins(random_table(), "made"), "markov")
    assert any(button.label.startswith("Train ") for button in opened(page).button)


def test_the_slow_work_for_a_run_starts_when_training_ends(workspace, monkeypatch):
    started = []
    monkeypatch.setattr(local, "spawn", lambda *arguments: None)
    monkeypatch.setattr("poicore.figures.coastline.is_installed", lambda: True)
    monkeypatch.setattr(CachedResult, "advance", lambda task: started.append(task.job.request.computation))
    workspace.queue(workspace.import_checkins(random_table(), "made"), {"disenpoi": {"epochs": 1}})
    app = opened("train")
    assert not started
    worker.serve_queue(Folders(workspace.home))
    sound(app.run())
    assert set(started) == {"coastline", "t-SNE of users"}


@pytest.mark.parametrize("page", ["predict", *INSIDE])
def test_on_300_rows_a_page_maps_the_ground_truth_of_the_case_that_it_names(awkward, monkeypatch, page):
    monkeypatch.setenv("POICORE_HOME", str(awkward.home))
    cache_tsne(awkward.runs()[3])
    app = opened(page, tab="Map")
    run = awkward.run(app.query_params["run" if page == "predict" else "inside"])
    prediction = run.predict(app.query_params["user"], int(app.query_params["step"]))
    assert f"User {prediction.case.user}, step {prediction.case.step}**" in words(app)
    if page == "embeddings":
        assert widget(app, "Candidate").value == prediction.predictions["poi"][0]
    else:
        decks = [json.loads(each.proto.json)["layers"] for each in app.get("deck_gl_json_chart")]
        pins = [pin for deck in decks for layer in deck if layer["id"].startswith("pins") for pin in layer["data"]]
        assert prediction.case.truth in [pin["poi"].removeprefix("\u2060") for pin in pins]


def test_on_300_rows_the_other_pages_show_the_stored_numbers_and_warn_of_few_targets(awkward, monkeypatch):
    monkeypatch.setenv("POICORE_HOME", str(awkward.home))
    stan = awkward.runs()[0]
    assert opened("welcome").dataframe[0].value["Check-ins"].tolist() == [len(stan.dataset)]
    assert opened("data").metric[1].value == opened("explore").metric[0].value == str(len(stan.dataset))
    assert opened("cases").metric[-1].value == str(stan.record.test_targets)
    assert "top-3" in opened("figures").code[0].value
    for page in ("train", "compare"):
        app = opened(page)
        assert app.dataframe[0].value.set_index("Model").loc["STAN †", "MRR"] == f"{stan.metrics['mrr']:.4f}"
        assert "too few targets" in words(app)
    assert "too few targets" in words(opened("predict"))


@pytest.mark.parametrize("page", ["predict", *INSIDE])
def test_the_first_step_and_the_one_after_the_last(city, page):
    app = opened(page, user="u02", step="1")
    assert "seen in training" in words(app)
    assert "where next?" in words(use(app, "Where next?"))


def test_a_world_without_categories_draws_on_every_page(workspace):
    table = random_table(places=scattered(30, spread=60, centre=(0, 170))).drop(columns="category")
    dataset = workspace.import_checkins(table, "world")
    cache_tsne([workspace.train(dataset, name, epochs=1) for name in PAPERS][-1])
    assert "uses H3 cells" in words(opened("lags", tab="Next category"))
    for page in ("explore", "predict", "attention", "embeddings", "figures"):
        opened(page)
    app = opened("beam", tab="Map")
    assert widget(app, "Level").options[-2].endswith(" km")
    for level in (*(f"geohash {length}" for length in range(2, 7)), "POIs"):
        assert layers(use(app, "Level", level))["kept"]


def test_the_case_holds_across_pages_and_a_what_if_follows_it(city, runs):
    app = opened("predict", user="u04", step="60")
    before = app.dataframe[0].value["Score"].tolist()
    assert before == runs["stan"].predict("u04", 60).predictions["score"].tolist()
    use(app, "Leave out past check-ins", [59])
    assert app.dataframe[0].value["Score"].tolist() != before
    assert "Before the edit" in words(app)
    for page in ("lags", "beam"):
        assert "User u04, step 60" in words(sound(app.switch_page(f"views/{page}.py").run()))
        assert "[edited]" in words(app)
    assert "[edited]" not in words(use(app, "Undo the what-if"))


def test_a_visit_is_added_by_search_looks_added_and_is_removed_by_itself(city, runs):
    app = opened("predict", run=runs["stan"].id, user="u03")
    first, second = runs["stan"].dataset.places(runs["stan"].split.candidates[:2]).itertuples()
    for place in (first, second):
        use(app, "Add a check-in", f" {place.poi.upper()} ")
        sound(app.button(key=f"add-{place.poi}").click().run())
    assert app.query_params["add"] == [first.poi, second.poi]
    assert len(layers(app)["added transitions"]) == 2
    assert '"+10"' in app.get("plotly_chart")[-1].proto.spec
    sound(app.button(key="remove-0").click().run())
    assert app.session_state["choices"]["add"] == (second.poi,)
    assert "No POI in this split matches" in words(use(app, "Add a check-in", "(no such"))


def test_predict_frames_a_far_truth_and_magnifies_the_rest(workspace):
    places = scattered(9, spread=0.003)
    places.loc[8, "lat"] += 0.5
    run = workspace.train(workspace.import_checkins(table_of([[*range(8)] * 2 + [8]] * 3, places), "heap"), "markov")
    app = opened("predict", user="u0000")
    overview, inset = (json.loads(each.proto.json)["initialViewState"] for each in app.get("deck_gl_json_chart"))
    assert overview["latitude"] == pytest.approx(places["lat"].max() - 0.25, abs=0.02)
    assert inset["zoom"] > overview["zoom"] + 3
    assert [pin["poi"] for pin in layers(app)["pins"]] == [run.predict("u0000").case.truth]
    assert "Zoom out" not in words(app)


def test_figures_opens_a_recipe_and_keeps_new_names(city, runs):
    stan, truth = runs["stan"], runs["stan"].predict("u05", 40).case.truth
    options = {"size": "lncs", "k": 2, "leave_out": (39,), "background": "pois", "place_names": {truth: "A = B"}}
    recipe = make_recipe(runs=[stan.id, runs["markov"].id], user="u05", step=40, **options)
    app, label = opened("figures", user="u01"), "The .recipe.json of an earlier figure"
    widget(app, label).set_value(("old.recipe.json", b"{", "application/json")).run()
    assert "damaged" in app.error[0].value
    use(app, label, ("old.recipe.json", record_bytes(recipe.model_dump()), "application/json"))
    use(app, "markov", "Chain")
    again = opened("figures", **app.query_params)
    for said in ("User u05 at step 40", "edited", "top-2", "(A = B)", "by Chain", "-lncs}"):
        assert said in again.code[0].value


def test_a_street_basemap_is_the_figures_choice_of_streets(city):
    assert "Street tiles are not available" in words(app := opened("figures"))
    assert "Street tiles" not in words(use(app, "Basemap", "None"))


def test_runs_stand_side_by_side_and_cases_are_bookmarked(city, runs):
    app = use(opened("predict", user="u04"), "Beside", [runs["markov"].id, runs["disenpoi"].id])
    assert len(app.dataframe) == 3
    widget(app, "Note").set_value("a telling one")
    use(app, "Save this case")
    app = sound(app.switch_page("views/cases.py").run())
    assert app.dataframe[-1].value[["User", "Note"]].to_numpy().tolist() == [["u04", "a telling one"]]
    for kind in finder.KINDS.values():
        assert (
            use(app, "Kind of case", kind)
            .metric[1]
            .label.startswith(("The reverse", "Right only without the mechanism"))
        )


def test_each_page_under_inside_opens_on_a_case_that_a_mechanism_decided(city, runs):
    app = opened("attention")
    for page, model in (("attention", "stan"), ("embeddings", "disenpoi")):
        sound(app.switch_page(f"views/{page}.py").run())
        found = runs[model].explain(app.query_params["user"], int(app.query_params["step"]))
        assert max(found.ranks_without.values()) >= 2 * found.rank
        assert "the ground truth would be at rank" in words(app)
    use(app, "Earlier")
    chosen = {name: app.query_params[name] for name in ("user", "step")}
    assert chosen.items() <= sound(app.switch_page("views/lags.py").run()).query_params.items()


def test_a_page_retrains_without_each_mechanism_and_stays_on_its_run(workspace, monkeypatch):
    monkeypatch.setattr(local, "_start_worker", lambda store, slot: worker.serve_queue(store))
    data = workspace.import_checkins(random_table(users=4), "made")
    workspace.train(data, "stan", epochs=1, dim=8)
    run = workspace.train(data, "stan-plus", epochs=1, dim=8)
    app = use(opened("attention"), "Retrain without each")
    (worth,) = (each.proto.body for each in app.get("html") if "<table" in each.proto.body)
    assert worth.count(" to ") == 3
    assert "variant of STAN" in words(app)
    assert "Retrain without each" not in [button.label for button in app.button]
    assert opened("attention").query_params["inside"] == run.id


def test_the_published_forms_and_new_places_draw(workspace):
    data = workspace.import_checkins(random_table(users=4, pois=40), "made")
    for page, model in (("attention", "stan"), ("lags", "automtn")):
        run = workspace.train(data, model, Protocol(new_places=True), preset="paper", epochs=1, dim=8)
        assert {"attention": "both directions", "lags": "wrap around"}[page] in words(
            opened(page, tab="Self-attention")
        )
    revisit = str(data.step[run.split.revisit.argmax()])
    for page in ("attention", "lags", "predict"):
        assert "was visited before, so it is not ranked" in words(opened(page, user="u0000", step=revisit))


@pytest.mark.parametrize("link", [{}, {"leave_out": "59"}])
def test_predicts_table_fits_beside_the_map_whatever_its_names(city, link):
    (table,) = opened("predict", user="u04", step="60", **link).dataframe
    columns = json.loads(table.proto.columns)
    # At a window of 1280 pixels, the table has 398.
    assert 360 < sum(columns[name]["width"] for name in table.value if name != "Category") <= 398


def test_predict_hides_visited_places(city):
    app = opened("predict", user="u04")
    assert app.dataframe[0].value["Visited"].any()
    assert not use(app, "Hide visited POIs", True).dataframe[0].value["Visited"].any()


def lead_picture(app):
    """The words in the printed panels at the top of a page."""
    (image,) = (each.proto.body for each in app.get("html") if 'class="printed"' in each.proto.body)
    svg = ElementTree.fromstring(base64.b64decode(re.search('base64,([^"]+)', image)[1]))
    return [each.text for each in svg.iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize("page", ["attention", "lags", "beam", "embeddings"])
def test_every_tab_of_a_page_under_inside_draws_below_the_printed_panel(city, page):
    app = opened(page, user="u03")
    printed = lead_picture(app)
    for tab in widget(app, "View").options:
        assert lead_picture(use(app, "View", tab)) == printed
        assert (tab == "Ablation") != bool(app.get("plotly_chart") or app.get("deck_gl_json_chart") or app.dataframe)


def test_the_inside_pages_controls(city, runs):
    app = opened("beam", level="geohash 6")
    assert len(layers(use(app, "Beam width", 2))["kept"]) == 2 < len(layers(use(app, "Beam width", 20))["kept"])
    assert any(words.startswith("Beam search (width 20)") for words in lead_picture(app))
    app = opened("lags", past_visits="17")
    assert "17" in lead_picture(app)
    assert "Lag, in the category from POI channel" in lead_picture(use(app, "Channel", "category from poi"))
    app = opened("embeddings", user="u03", colour_by="Region")
    for colour in ("Category", "Popularity"):
        use(app, "Colour by", colour)
    assert "3rd" in lead_picture(use(app, "Candidate", runs["disenpoi"].explain("u03").candidates[2]))
    city.train("city", "disenpoi", epochs=1, contrastive=False)
    app = opened("embeddings", without_contrast="True", inside=runs["disenpoi"].id)
    assert widget(app, "Train the same run without the contrastive loss")
    assert widget(app, "Train the same run without the geographical branch")
    cache_tsne(city.train("city", "disenpoi", epochs=2, contrastive=False))
    city.train("city", "disenpoi", epochs=2, geo_graph=False)
    assert len(sound(app.run()).dataframe) == 2
    assert "Top-1, no geo. branch" in lead_picture(app)


def test_the_beams_discs_follow_its_paths_and_not_the_classifier(city, runs):
    found = runs["hmt-grn"].explain("u03")
    pois = found.levels[-1]
    assert (np.diff(pois.log_probability[pois.kept]) > 0).any()
    radii = [disc["radius"] for disc in layers(opened("beam", user="u03", level="POIs"))["kept"]]
    assert radii == sorted(radii, reverse=True)


def test_pages_under_inside_hide_visited_pois_or_say_that_they_cannot(city, runs):
    top = runs["stan"].predict("u03", hide_visited=True).predictions["place"].iat[0]
    assert f"Among the unvisited POIs, the model predicts {top}" in words(
        opened("attention", user="u03", hide_visited="True")
    )
    assert "is of its ranking of all POIs" in words(opened("beam", user="u03", hide_visited="True"))


def test_every_view_of_compare(city, runs):
    city.train("city", "revisit", epochs=2, hidden=4)
    app = opened("compare")
    assert app.dataframe[0].value.set_index("Model").loc["STAN †", "MRR"] == f"{runs['stan'].metrics['mrr']:.4f}"
    assert len(use(app, "Best hyperparameters only", True).dataframe[0].value) == 8
    use(use(app, "Best hyperparameters only", False), "Show validation metrics", True)
    for view in ("Settings", "Own measures", "Publish", "Your model"):
        use(app, "View", view)
    sent = runs["markov"].test_predictions().to_csv(index=False).encode()
    use(
        use(
            app,
            "Predictions: user, step, rank, poi, and optionally score and truth_rank",
            ("mine.csv", sent, "text/csv"),
        ),
        "Import predictions",
    )
    assert "My model" in app.dataframe[0].value["Model"].tolist()
    use(app, "View", "Slices")
    for by in slices.SLICES.values():
        assert use(app, "Slice by", by).get("plotly_chart")
    assert layers(use(use(app, "View", "Map"), "Compared with", runs["markov"].id))["cells"]
    opened("figures", run=city.runs()[-1].id)
    app = use(opened("predict", run=runs["stan"].id), "Beside", [city.runs()[-1].id])
    assert (len(app.dataframe), len(use(app, "Where next?").dataframe)) == (2, 1)


def test_a_what_if_offers_only_the_visits_that_are_read(city, runs):
    app = opened("predict", user="u03", step="101")
    assert widget(app, "Leave out past check-ins").options[-1].startswith("Step 20 ")
    assert len(widget(use(app, "Beside", [runs["markov"].id]), "Leave out past check-ins").options) == 101
    app = opened("predict", user="u03", step="5", leave_out="77")
    assert "what-if is not applied" in words(app)
    assert "not applied" not in words(use(app, "Undo the what-if"))


def test_every_row_is_shown_and_a_lower_bound_is_marked(city, runs):
    lists = runs["markov"].test_predictions().drop(columns="truth_rank")
    imported = [city.import_predictions("city", lists[lists["rank"] <= 2], f"short {n}") for n in range(3)]
    for view in ("Slices", "Near misses"):
        traces = json.loads(opened("compare", compare_view=view).get("plotly_chart")[0].proto.spec)["data"]
        assert (len(traces), traces[-2]["name"]) == (11, "≥ short 2" if view == "Slices" else "short 2")
    app = opened("compare")
    assert app.dataframe[0].value["MRR, 95%"].iloc[-2].count("≥") == 2
    assert "MRR ≥" in widget(app, "Run").options[-1]
    assert "are on the test set" in words(use(app, "Show validation metrics", True))
    assert len(widget(opened("cases", kind=finder.ALL_WRONG), "Runs").value) == len(runs) + len(imported)


def test_the_bars_of_repeats_are_the_models_probabilities(city, runs):
    traces = json.loads(opened("repeats", user="u04", step="60").get("plotly_chart")[0].proto.spec)["data"]
    heights = [np.frombuffer(b64decode(each["y"]["bdata"]), each["y"]["dtype"]) for each in traces if each["y"]]
    assert sorted(np.concatenate(heights)) == sorted(runs["revisit"].explain("u04", 60).repeat)


@pytest.mark.parametrize(
    ("page", "key", "label", "values"),
    [
        ("explore", "explore_view", "View", ["One user", "What a protocol keeps"]),
        ("compare", "compare_view", "View", ["Slices", "Map", "Near misses", "Settings", "Own measures", "Your model"]),
        ("compare?compare_view=Publish", "publish_tab", "Output", ["Revisits", "Paragraph", "Study"]),
        ("compare?compare_view=Slices", "slice_by", "Slice by", RELEASED_SLICES),
        ("cases", "kind", "Kind of case", RELEASED_KINDS),
        ("beam", "level", "Level", ["geohash 3", "POIs"]),
        ("lags", "channel", "Channel", ["category from poi"]),
        ("embeddings", "colour_by", "Colour by", ["Popularity"]),
        ("predict", "basemap", "Basemap", ["Streamlit's default"]),
    ],
)
def test_the_words_in_released_links_select_the_same_options(city, page, key, label, values):
    page, _, query = page.partition("?")
    for value in values:
        assert widget(opened(page, **parse_qs(query), **{key: value}), label).value == value


@pytest.mark.parametrize(
    ("page", "link", "columns"),
    [
        ("cases", {}, {"Time gap", "Distance"}),
        ("compare", {}, {"Training", "Difference", "95% low", "95% high", "p"}),
        ("compare", {"compare_view": "Own measures"}, {"Value"}),
    ],
)
def test_numbers_with_units_or_signs_are_sorted_as_numbers(city, page, link, columns):
    tables = opened(page, **link).dataframe
    assert columns <= {column for each in tables for column in each.value.select_dtypes("number")}


def test_a_choice_of_a_page_that_was_never_opened_is_kept_and_reset(city):
    app = opened("predict", user="u04", step="60", lag="3", top="10")
    assert (app.query_params["lag"], app.query_params["top"]) == ("3", "10")
    assert {"lag", "top"} & use(app, "Later").query_params.keys() == {"top"}


def test_a_page_under_inside_leaves_predicts_case_alone_even_on_another_split(city, runs):
    other = city.train("city", "markov", Protocol(min_poi=8))
    city.delete_run(runs["hmt-grn"].id)
    city.train("city", "hmt-grn", other.split.protocol, epochs=1)
    step = next(step for step in range(5, 99) if step not in steps_of(other.split, "u04"))
    app = opened("beam", run=runs["stan"].id, user="u04", step=str(step))
    assert f"step {step}**" not in words(app)
    assert f"User u04, step {step}**" in words(sound(app.switch_page("views/predict.py").run()))


def test_defaults_that_were_on_screen_do_not_move(city, runs):
    app = opened("train")
    city.train("city", "stan", epochs=1, seed=1)
    assert sound(app.run()).query_params["ticked"] == runs["revisit"].id

    app = use(opened("explore"), "View", "One user")
    user, (first, last) = widget(app, "User").value, widget(app, "Local time").value
    use(app, "Local time", (first + (last - first) / 2, last))
    assert f"User {user}," in words(sound(app.switch_page("views/predict.py").run()))

    app = opened("attention", user="u03", step="60", visit="50")
    lit = widget(app, "Highlight a check-in").index
    app = opened("attention", user="u03", step="60", visit="50", leave_out="10")
    assert widget(app, "Highlight a check-in").index == lit == 9

    for split, is_shown in ((runs["disenpoi"].split.id, True), ("abcdef", False)):
        labels = [button.label for button in opened("embeddings", lasso_pois=f"{split}-ff").button]
        assert ("Clear the lasso" in labels) == is_shown


def test_train_suggests_the_gpu_preset_on_a_card_and_passes_on_where_to_train(city, monkeypatch):
    assert "Use the GPU preset" not in [button.label for button in opened("train").button]
    asked = {}
    monkeypatch.setattr("poicore.training.devices.available_devices", lambda: {"cuda:0": "A", "cuda:1": "B", "cpu": ""})
    monkeypatch.setattr("poicore.Slurm.is_available", staticmethod(lambda: True))
    monkeypatch.setattr(type(city), "queue", lambda *_, **options: asked.update(options) or [])
    app = opened("train", at_once="3")
    use(app, "Use the GPU preset")
    use(app, "Start training")
    assert (asked["preset"], asked["device"], asked["jobs"], "on" in asked) == ("gpu", "auto", 3, False)
    use(opened("train", on_slurm="true", slurm_time="2h", slurm_account="lab"), "Start training")
    assert (asked["on"].time, asked["on"].gpus, asked["on"].options) == (120, 1, {"account": "lab"})


def test_a_bug_in_a_queued_job_leaves_its_traceback_on_train(city, monkeypatch):
    monkeypatch.setattr(Stan, "loss", lambda *_: {}["oops"])
    job = job_in_state(city.store, make_request(city.split("city"), "stan"), "queued")
    worker.serve_queue(city.store)
    app = AppTest.from_file(HOME, default_timeout=120).switch_page("views/train.py").run()
    assert str(job.log_file) in job.status().error
    assert "unexpected error" in app.error[0].value
    assert re.search(r"Traceback.*trainer\.py.*KeyError: 'oops'", app.code[0].value, re.DOTALL)
    job.discard()
    assert not job.log_file.exists()


def test_a_bug_in_a_page_reaches_the_log(city, monkeypatch, caplog):
    monkeypatch.setattr(finder, "find_cases", lambda *_: {}["oops"])
    app = AppTest.from_file(HOME, default_timeout=120).switch_page("views/cases.py").run()
    assert (len(app.exception), "server's log" in app.error[0].value.replace("\\", "")) == (0, True)
    assert re.search(r"Traceback.*cases\.py.*KeyError: 'oops'", caplog.text, re.DOTALL)


def test_explore_filters_and_its_other_views(city):
    app = opened("explore")
    everything = sum(int(cell["tip"].split()[0].replace(",", "")) for cell in layers(app)["cells"])
    assert everything == len(city.dataset("city"))
    cafes = (city.dataset("city").checkins["category"] == "Café").sum()
    assert use(app, "Categories", ["Café"]).metric[0].value == str(cafes)
    assert "No check-in passes" in words(use(app, "Local hours", (2, 3)))
    assert len(use(app, "View", "What a protocol keeps").dataframe) == 2
    use(use(use(app, "View", "One user"), "User", "u07"), "Predict the latest of these")
    assert "User u07" in words(app)


def test_links_to_deleted_things_say_so_and_a_damaged_run_takes_no_page_down(city, runs):
    assert "'gone' is not in this workspace" in words(opened("predict", dataset="gone"))
    assert "may have been deleted" in words(opened("predict", dataset="city", run="abcdef12"))
    assert "no user 'nobody'" in words(opened("predict", user="nobody", step="x"))
    (city.home / "runs" / runs["automtn"].id / "run.json").write_text("{")
    (city.home / "runs" / runs["revisit"].id / "test.parquet").write_text("{")
    for page in ("welcome", "predict", "cases", "lags"):
        opened(page)
    assert f"Run {runs['automtn'].id} is damaged" in words(opened("train"))
    assert f"Run {runs['revisit'].id} is damaged" in words(opened("compare"))


def interrupted_job(workspace):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        workspace.train("city", "popularity", progress=interrupt)
    return workspace.jobs()[0]


def test_deleting_a_dataset_asks_first_and_names_its_runs(city, runs):
    job = interrupted_job(city)
    app = use(opened("data"), "Delete")
    assert runs["stan"].id in words(app)
    assert f"{job.id}, unfinished" in words(app)
    assert city.datasets() == ["city"]
    city.delete_dataset("city")
    assert not job.folder.exists()


def test_removing_a_partly_trained_run_asks_first(city):
    def interrupt_after_an_epoch(progress):
        if progress.curves:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        city.train("city", "fpmc", epochs=2, progress=interrupt_after_an_epoch)
    (job,) = city.jobs()
    app = opened("welcome")
    assert "Remove" not in [button.label for button in app.button]
    assert f"Run {job.id} will be deleted" in words(app)
    use(app, "Delete permanently")
    assert not job.folder.exists()


def test_runs_trained_elsewhere_are_loaded_and_an_interrupted_one_resumes(trained, runs, workspace):
    trained.export([runs["markov"]], file := io.BytesIO())
    app = use(
        opened("train"),
        "A file from Download, or from `poicore export`",
        ("a.poicore", file.getvalue(), "application/zip"),
    )
    assert app.dataframe[0].value["Run"].tolist() == [runs["markov"].id]
    interrupted_job(workspace)
    assert "[interrupted]" in words(app.run())
    use(app, "Resume")
    assert wait_for(lambda: workspace.runs()[1:])[0].model == "popularity"


def upload(name, data):
    app = opened("data")
    return sound(app.get("file_uploader")[0].set_value([(name, data, "application/octet-stream")]).run())


def test_the_page_asks_where_two_readings_fit():
    rows = "user,poi,venue_id,lat,lon,time\nu,a,b,-73.9,40.7,3/4/2012 10:00\nu,c,b,-73.9,40.7,3/4/2012 10:00\n"
    app = upload("two.csv", rows.encode())
    assert widget(app, "Import").disabled
    use(use(use(use(app, "poi", "venue_id"), "Import"), "month-first"), "lon")
    (row,) = Workspace().dataset("two").checkins.itertuples()
    assert (row.poi, row.lat, row.local_time.month) == ("b", 40.7, 3)


def test_a_long_tailed_zip_goes_from_upload_to_predictions_by_following_the_pages(tmp_path, workspace):
    write_tsmc_zip(tmp_path / "tsmc.zip", 6_000, 40, 1_500)
    app = upload("tsmc.zip", (tmp_path / "tsmc.zip").read_bytes())
    use(use(use(app, "dataset_tsmc2014/dataset_TSMC2014_NYC.txt"), "Import"), "Train")
    app.switch_page("views/train.py")
    assert "long-tailed" in words(app)
    use(use(app, "Use the usual filter"), "Models", list(PAPERS))
    use(use(use(app, "Vary a hyperparameter", "epochs"), "Its values", "1"), "Start training")
    wait_for(lambda: not workspace.jobs())
    assert [run.model for run in workspace.runs()] == [*PAPERS, "popularity", "visit-counts", "markov"]
    for run in workspace.runs()[:4]:
        assert run.split.protocol.min_poi == 10
        assert layers(opened("predict", run=run.id))["pins"]


def test_on_large_data_compare_offers_the_baselines_as_jobs(workspace):
    table = checkins(200_000, 300, 20_000).assign(utc_offset=-240)
    workspace.import_checkins(table, "large")
    workspace.export_split("large", workspace.home / "split")
    workspace.import_predictions("large", workspace.home / "split" / "predictions-example.csv", "mine")
    assert widget(opened("compare"), "Score the baselines")
    assert len(workspace.runs()) == 1


def searched_visit(app, poi):
    use(app, "Search for a POI", poi)
    return sound(next(each for each in app.button if each.key == f"visit-{poi}").click().run())


def test_a_visitor_is_made_by_search_and_shown_as_python_predicts(city, runs):
    run, pois = runs["stan"], runs["stan"].dataset.pois["poi"][[3, 9]].tolist()
    app = use(opened("predict", run=run.id), "Whose next check-in", True)
    assert "To predict for a visitor" in words(app)
    for poi in pois:
        searched_visit(app, poi)
    times = [each.partition(" ")[0] for each in app.session_state["choices"]["visitor"]]
    expected = run.predict(history=pd.DataFrame({"poi": pois, "time": times})).predictions
    assert app.dataframe[0].value["Score"].tolist() == expected["score"].tolist()
    assert "new to the model" in words(app)
    earlier = pd.Timestamp(times[0]) - pd.Timedelta(days=2)
    searched_visit(use(app, "Add a check-in, in local time", f"{earlier:%Y-%m-%d %H:%M}"), pois[0])
    assert f"{earlier.day} {earlier:%b %Y}" in next(each.label for each in app.button if each.key == "visitor-0")
    assert "Write the time as" in use(app, "Add a check-in, in local time", "soon").warning[0].value


def test_a_visitors_link_that_needs_missing_code_says_so(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("POICORE_HOME", str(workspace.home))
    (tmp_path / "absent.py").write_text(TINY_ATTENTION)
    run = workspace.train(workspace.import_checkins(random_table(users=4), "made"), f"{tmp_path}/absent.py", epochs=1)
    monkeypatch.setattr(registry, "_brought", {})
    app = AppTest.from_file(HOME, default_timeout=120)
    app.query_params.update(run=run.id, visiting="True", visitor="2024-05-01T10:00 p00001")
    app.switch_page("views/predict.py").run()
    assert "cannot predict for a visitor" in app.error[0].value and "needs the code" in app.error[0].value
    assert not app.dataframe
    assert use(app, "Whose next check-in", False).dataframe


@pytest.fixture(scope="module")
def elsewhere(runs, trained, tmp_path_factory):
    """The learned models alone, and applied to other people, some of whose POIs they do not know."""
    workspace = Workspace(tmp_path_factory.mktemp("elsewhere"))
    trained.export([runs[model] for model in LEARNED], file := io.BytesIO(), model_only=True)
    workspace.import_checkins(demo_table(people=16, weeks=3).query("user > 'u12'"), "others")
    for alone in workspace.load(file):
        workspace.apply(alone, "others")
    cache_tsne(next(run for run in workspace.runs("others") if run.model == "disenpoi"))
    return workspace


@pytest.mark.parametrize("page", PAGES)
def test_every_page_takes_models_from_elsewhere(page, elsewhere, monkeypatch):
    monkeypatch.setenv("POICORE_HOME", str(elsewhere.home))
    applied = {run.model: run for run in elsewhere.runs("others")}
    run, beside = applied["stan"], [applied[model].id for model in PAPERS[1:]]
    app = opened(page, run=run.id, beside=beside, user="u13", basemap="None")
    assert page not in (*INSIDE, "predict") or "This user is new to the model." in words(app)
    if page in (*INSIDE, "predict", "figures"):
        known = elsewhere.run(run.record.applied.sources[0].run).poi_embeddings().index[:2]
        visitor = [f"2024-06-03T1{hour}:00 {poi}" for hour, poi in enumerate(known)]
        visitor.append('2024-06-03T15:00["my home", "40.7", "-73.95", "Home", ""]')
        app = opened(page, dataset="/", visitor=visitor, basemap="None")
        assert "A visitor" in words(app) or (page == "figures" and "A visitor to the POIs" in app.code[0].value)


def test_your_models_page_says_how_to_fill_it_and_then_shows_imported_weights(city, runs):
    assert "poicore.VisitWeights" in words(opened("own"))
    step = runs["markov"].predict("u01").case.step
    weights = pd.DataFrame(
        {"user": "u01", "step": step, "visit_step": step - 2, "weight": [0.2, 0.6], "head": ["<b>", "b"]}
    )
    run = city.import_predictions("city", runs["markov"].test_predictions(), "Mine", visit_weights=weights)
    app = opened("own", run=run.id, user="u01", basemap="None")
    assert "has the largest weight (0.4, averaged over 2 heads" in words(app)
    assert "**A** &nbsp;0.2 " in words(use(app, "Head", "<b>"))


def test_data_offers_the_papers_protocol_and_train_groups_its_models(workspace):
    table = random_table(users=4)
    position = table.groupby("user").cumcount()
    workspace.import_checkins(
        table.assign(trajectory=position // 4, split=["test" if n > 31 else "train" for n in position]), "made"
    )
    app = use(opened("data"), "Train under getnext-paper")
    assert widget(app, "Protocol").value == "getnext-paper"
    assert len(widget(app, "Models").options) == 4
    app = use(use(app.switch_page("views/train.py"), "Learned baselines", ["fpmc"]), "Models", ["hmt-grn"])
    assert [widget(app, group).value for group in ("Models", "Learned baselines")] == [["hmt-grn"], ["fpmc"]]
    assert [tab.label for tab in app.tabs][:2] == ["FPMC", "HMT\\-GRN"]


@pytest.mark.parametrize("name", ["getnext", "flashback", "fpmc"])
def test_a_learned_baseline_shows_its_insides_under_the_papers_protocol(workspace, name):
    protocol = Protocol(known_only=True, history="trajectory")
    run = workspace.train(workspace.import_checkins(random_table(pois=200), "made"), name, protocol, epochs=1, dim=8)
    assert ("The POI nearest to" if name == "fpmc" else "has the largest weight") in words(opened("own", run=run.id))
    assert "A history is only the current trajectory" in words(opened("compare", run=run.id))
    assert "only the current trajectory, which has" in words(opened("predict", run=run.id))
    opened("cases", run=run.id)


def test_publish_shows_each_table_of_the_chosen_rows_and_saves_the_choice(city, runs):
    from poicore import compare, comparison_table

    stan, markov = runs["stan"].id, runs["markov"].id
    app = use(use(opened("compare", compare_view="Publish"), "Rows, in order", [markov]), "Our model", stan)
    app = use(use(app, "STAN †", "<b>Ours</b>"), "Metrics", ["ndcg@5"])
    choice = {"rows": ["markov"], "ours": "stan", "names": {"stan": "<b>Ours</b>"}, "metrics": ["ndcg@5"]}
    for kind in ("results", "datasets", "efficiency", "revisits"):
        expected = comparison_table(compare(city, "city"), kind, **choice)
        assert use(app, "Output", kind.capitalize()).dataframe[-1].value.equals(expected.shown())
        assert app.code[0].value == expected.latex().strip()
    assert "Ablate one first" in words(use(app, "Output", "Ablations"))
    assert "We evaluate on the check-in dataset city" in use(app, "Output", "Paragraph").code[0].value
    saved = tomllib.loads(use(app, "Output", "Study").code[0].value)
    assert (saved["ours"], saved["names"], saved["metrics"]) == ("stan", {"stan": "<b>Ours</b>"}, ["ndcg@5"])


def test_publish_trains_the_ablations_of_ours_and_keeps_its_name_on_another_dataset(workspace, monkeypatch):
    monkeypatch.setattr(local, "spawn", lambda *_: None)
    for name, users in {"first": 4, "second": 5}.items():
        run = workspace.train(workspace.import_checkins(random_table(users=users), name), "flashback", epochs=1, dim=4)
    app = opened("compare", dataset="second", compare_view="Publish", publish_tab="Ablations", ours=run.id)
    use(use(app, "Flashback", "Mine"), "Train the ablations of Mine (1 run)")
    worker.serve_queue(workspace.store)
    assert app.run().dataframe[-1].value["Model"].tolist() == ["Mine", "w/o flashback"]
    assert "Mine" in use(use(app, "Dataset", "first"), "Output", "Results").dataframe[-1].value["Model"].tolist()


def test_train_tunes_with_the_changed_settings_fixed(city, monkeypatch):
    monkeypatch.setattr(local, "spawn", lambda *_: None)
    app = use(opened("train", models=["fpmc"], settings=["fpmc.dim=8", "fpmc.epochs=1"]), "Tuning trials", 2)
    assert "dropout in [0, 0.6]" in words(app)
    assert "dim in" not in words(app)
    assert "2 trials each" in words(use(app, "Start tuning"))
    (tuning,) = city.jobs()
    tuning.run()
    worker.serve_queue(city.store)
    assert "For FPMC, it chose learning_rate=" in words(opened("train"))
    assert "best of 2 tuning trials" in words(opened("train"))
    assert opened("compare", compare_view="Settings").get("image")


def test_a_second_click_starts_nothing_and_says_why_and_a_grids_cards_differ(city, monkeypatch):
    monkeypatch.setattr(local, "spawn", lambda *_: None)
    link = {"models": ["stan"], "settings": ["stan.epochs=2"], "varied": "dim", "varied_values": "8, 50"}
    app = use(opened("train", **link), "Start training")
    assert re.search(r"Started 1 job.*Already trained.*: 1 run", words(app))
    assert "STAN, dim=8, seed 0" in words(app)
    assert "Already queued or running: 1 job" in words(use(app, "Start training"))
    assert len(city.jobs()) == 1


def test_the_demo_continues_its_cancelled_jobs(workspace, monkeypatch):
    monkeypatch.setattr(local, "spawn", lambda *_: None)
    app = use(opened("welcome"), "Try the demo")
    cancelled = {job.id for job in workspace.cancel()}
    assert "did not finish" in words(app.run())
    use(app, "Try the demo")
    assert {job.id: job.status().state for job in workspace.jobs()} == dict.fromkeys(cancelled, "queued")


def test_final_lists_are_imported_on_a_sample_and_replacing_them_names_their_bookmarks(workspace):
    markov = workspace.train(workspace.import_checkins(random_table(), "made"), "markov", Protocol(test_sample=20))
    assert use(opened("train"), "Sample of test targets", 20).metric[4].value == "20"
    sent = markov.test_predictions().query("rank <= 2")[2:].to_csv(index=False).encode()
    app = use(use(opened("compare"), "View", "Your model"), "With histories, for a language model", True)
    assert widget(app, "History limit").value == 100
    use(use(app, "The lists are final", True), "Model's name", "w/o CL")
    use(app, "Predictions: user, step, rank, poi, and optionally score and truth_rank", ("mine.csv", sent, "text/csv"))
    use(app, "Import predictions")
    run = workspace.runs()[-1]
    assert [run.summary()[key] for key in ("title", "final", "missing")] == ["w/o CL", True, "miss"]
    workspace.keep_bookmark(run.split, Bookmark(user="u0001", step=5, runs=(run.id,)))
    assert "open without it: User u0001, step 5." in words(use(app, "Import predictions"))
