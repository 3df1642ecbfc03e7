"""Default figures of real cases, where names are long and places lie far apart."""

import re

import numpy as np
import pytest

from poicore import Workspace
from poicore.evaluation.targets import target_facts
from poicore.figures.case_figure import compose, write_bundle
from poicore.figures.recipe import make_recipe
from tests.making import compiled_latex
from tests.printed import assert_legible, assert_pins_are_clear, places_on_the_map

# A far truth, a far last visit, and a heap of pins.
HARD_CASES = [("210", 94), ("250", 38), ("905", 840)]
CLASSES = {
    # Balancing a last page that holds only floats overfills it, whatever their size.
    "acm": r"\documentclass[sigconf,balance=false]{acmart}",
    "ieee": r"\documentclass[conference]{IEEEtran}",
    "lncs": r"\documentclass{llncs}",
    "elsevier": r"\documentclass[5p]{elsarticle}",
}


@pytest.fixture(scope="module")
def nyc(real_data, tmp_path_factory):
    """Two models with views, trained only as far as a layout needs."""
    workspace = Workspace(tmp_path_factory.mktemp("nyc"))
    dataset = workspace.import_checkins(real_data / "nyc.csv.gz", "nyc")
    brief = {"device": "cpu", "epochs": 1, "dim": 8, "window": 20, "sampled_pois": 64, "validation_targets": 100}
    workspace.train(dataset, "stan", **brief)
    workspace.train(dataset, "hmt-grn", beam=5, **brief)
    return workspace


def recipe_of(workspace, user, step, size):
    """Both runs at a page's width, and either one where there is less room."""
    runs = [run.id for run in workspace.runs()]
    runs = runs if size.endswith("page") else [runs[step % 2]]
    return make_recipe(runs=runs, user=user, step=step, size=size, background="pois")


@pytest.mark.parametrize("size", ["acm-column", "acm-page"])
def test_thirty_cases_need_no_editing(nyc, size):
    runs = nyc.runs()
    facts = target_facts(runs[0].split)
    drawn = facts.iloc[np.random.default_rng(0).choice(len(facts), 30, replace=False)]
    for user, step in [*HARD_CASES, *zip(drawn["user"], drawn["step"].tolist(), strict=True)]:
        recipe = recipe_of(nyc, user, step, size)
        made = compose(list(map(nyc.run, recipe.runs)), recipe)
        case, labels = made.scene.case, made.scene.labels
        needed = {case.history["poi"].iat[-1], case.truth, *(each.ranking.pois[0] for each in made.scene.shown)}
        assert places_on_the_map(made, needed) == needed, case
        assert made.figure.notes == [], case
        words = "".join(assert_legible(made.figure)).replace(" ", "")
        pinned = made.scene.names([*needed, *made.scene.visits["poi"]])
        assert [label for label in pinned if label.replace(" ", "") not in words] == [], case
        assert len(set(labels.values())) == len(labels), case
        assert_pins_are_clear(made.figure)


@pytest.mark.parametrize("publisher", CLASSES)
def test_the_defaults_fit_a_publishers_page(nyc, publisher, pdflatex, tmp_path):
    snippets = []
    for size in ["lncs"] if publisher == "lncs" else [f"{publisher}-column", f"{publisher}-page"]:
        for user, step in [*HARD_CASES[1:], ("7", 37)]:
            files, notes, _ = write_bundle(nyc, recipe_of(nyc, user, step, size), tmp_path / f"{size}-{user}.pdf")
            assert notes == []
            snippets.append(files[1].read_text(encoding="utf-8"))
    preamble = CLASSES[publisher] + r"\usepackage{graphicx}"
    opening = r"\title{Cases}\author{Anonymous}" + r"\settopmatter{printacmref=false}" * (publisher == "acm")
    opening += "\\maketitle Text.\n"
    assert "User905" in compiled_latex(pdflatex, opening + "".join(snippets), tmp_path, preamble)
    log = (tmp_path / "paper.log").read_text(encoding="latin-1")
    assert re.findall(r"Float too large.*|Overfull \\vbox.*|Overfull \\hbox.*at lines?.*|.*multiply defined", log) == []
