"""The public interface is what docs/interface.md lists. Its examples run in test_docs.py."""

import inspect
import re
from pathlib import Path

from typer.main import get_command

import poicore
from poicore.cli import app
from poicore.evaluation.ablation import ablation_of
from poicore.models.vocabulary import Vocabulary
from tests.making import training_batch

ROOT = Path(__file__).resolve().parents[1]
INTERFACE = (ROOT / "docs" / "interface.md").read_text(encoding="utf-8")


def test_every_documented_member_exists_and_every_public_name_is_documented(trained, runs):
    run = runs["stan"]
    prediction, model, comparison = run.predict("u01"), run.trained_model, poicore.compare(trained, run.split)
    examples = [trained, run, run.dataset, run.split, run.split.protocol, prediction, prediction.case, poicore.Edit()]
    examples += [run.explain("u01"), comparison, poicore.AmbiguousInput("", "", [], ""), poicore.Incomplete()]
    examples += [ablation_of(run), model, model.config, Vocabulary.of(run.split).catalogue, training_batch(run.split)]
    examples += [trained.trainer(run.split, "markov"), poicore.find_cases(run, "all-wrong"), poicore.Tuning([])]
    examples += [poicore.Bookmark(user="u01", step=1), poicore.Job(trained.store, run.record), poicore.StudyReport([])]
    examples += [poicore.CheckReport("", []), poicore.comparison_table(comparison), poicore.PoicoreError()]
    table = INTERFACE.split("| public members |")[1].split("\n\n")[0].splitlines()[2:]
    assert len(table) > 20
    for name, *members in (re.findall(r"`(\w+)`", row) for row in table):
        example = next(each for each in examples if isinstance(each, getattr(poicore, name)))
        assert [member for member in members if not hasattr(example, member)] == [], name
    for name in set(poicore.__all__) - {"__version__"}:
        assert re.search(rf"[`.]{name}\b", INTERFACE) and inspect.getdoc(getattr(poicore, name)), name


def test_every_command_is_documented_and_every_documented_flag_exists():
    commands = get_command(app).commands
    flags = {
        flag for each in commands.values() for option in each.params for flag in option.opts + option.secondary_opts
    }
    assert [name for name in commands if not re.search(rf"`{name}[ `]", INTERFACE)] == []
    pages = [page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md") if page.name != "benchmarks.md"]
    documented = {flag for page in pages for flag in re.findall(r"`(--[a-z-]+)", page)}
    assert len(documented) > 40
    assert documented - flags <= {"--help"}
