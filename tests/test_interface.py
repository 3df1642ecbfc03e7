"""What a release made public stays, so that a program written against it keeps working."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import pytest
from typer.main import get_command

import poicore
from poicore.cli import app
from poicore.evaluation.ablation import ablation_of
from poicore.models.registry import model_class, model_names
from poicore.models.vocabulary import Vocabulary
from tests.making import training_batch

ROOT = Path(__file__).resolve().parents[1]
RELEASED = (ROOT / "tests" / "fixtures" / "interface.txt").read_text(encoding="utf-8").splitlines()
CALLED = """Workspace Protocol Edit Model compare ablate case_figure comparison_chart find_cases VisitWeights Embeddings
ExplanationView register_view use_model check_model setting Paper embedding PoiHead CausalTransformer TransitionGraph
Slurm Between usual_space tune comparison_table run_study"""


def arguments(function):
    """Each by name, with its place if it has one, and a mark if it must be given."""
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind is each.VAR_KEYWORD:
            yield "**"
        else:
            position = "" if each.kind is each.KEYWORD_ONLY else f"{place}:"
            yield position + each.name + ("!" if each.default is each.empty else "")


def documented_members():
    table = (ROOT / "docs" / "interface.md").read_text(encoding="utf-8").split("| public members |")[1].split("\n\n")[0]
    return {name: members for name, *members in (re.findall(r"`(\w+)`", row) for row in table.splitlines()[2:])}


def interface_of(workspace, run):
    """For each public thing, its arguments, flags or settings."""
    prediction, model, comparison = run.predict("u01"), run.trained_model, poicore.compare(workspace, run.split)
    examples = [workspace, run, run.dataset, run.split, run.split.protocol, prediction, prediction.case, poicore.Edit()]
    examples += [run.explain("u01"), comparison, poicore.AmbiguousInput("", "", [], "")]
    examples += [ablation_of(run), model, model.config, Vocabulary.of(run.split).catalogue, training_batch(run.split)]
    examples += [workspace.trainer(run.split, "markov"), poicore.find_cases(run, "all-wrong")]
    examples += [poicore.Bookmark(user="u01", step=1), poicore.Job(None, run.record), poicore.CheckReport("", [])]
    examples += [poicore.Tuning([]), poicore.StudyReport([]), poicore.comparison_table(comparison)]
    found = {name: [] for name in poicore.__all__}
    found |= {name: list(arguments(getattr(poicore, name))) for name in CALLED.split()}
    for name, members in documented_members().items():
        (example,) = (each for each in examples if isinstance(each, getattr(poicore, name)))
        for member in members:
            value = getattr(example, member)
            found[f"{name}.{member}"] = list(arguments(value)) if inspect.ismethod(value) else []
    for name, command in get_command(app).commands.items():
        flags = [(flag, option.required) for option in command.params for flag in option.opts + option.secondary_opts]
        found[f"command {name}"] = [flag + ("!" if required else "") for flag, required in flags if flag[0] == "-"]
    return found | {f"model {name}": list(model_class(name).config_class.model_fields) for name in model_names()}


@pytest.fixture(scope="module")
def interface(trained, runs):
    return interface_of(trained, runs["stan"])


def test_nothing_released_has_gone_moved_or_become_required(interface):
    for name, *words in (re.split(r" = |, ", line) for line in RELEASED):
        now = interface[name]
        assert {word.rstrip("!") for word in words} <= {word.rstrip("!") for word in now}, name
        assert {word for word in now if word.endswith("!")} <= set(words), name


def test_everything_public_is_on_the_list(interface):
    lines = [f"{name} = {', '.join(words)}" if words else name for name, words in interface.items()]
    assert [line for line in lines if line not in RELEASED] == []


def test_pages_reach_the_workspace_only_as_a_python_user_does():
    pages = {path.name: path.read_text(encoding="utf-8") for path in (ROOT / "dashboard").rglob("*.py")}
    assert [name for name, code in pages.items() if re.search(r"\b(Store|store_of|_?store)\b", code)] == []


def test_every_public_name_has_a_docstring_with_its_parameters():
    things = {name: getattr(poicore, name) for name in poicore.__all__ if name != "__version__"}
    for name, members in documented_members().items():
        things |= {f"{name}.{member}": getattr(things[name], member, None) for member in members}
    faults = []
    for name, thing in things.items():
        if inspect.isclass(thing) or inspect.isfunction(thing) or isinstance(thing, property | cached_property):
            said = thing.__doc__ or ""
            wanted = set(inspect.signature(thing).parameters) - {"self"} if inspect.isfunction(thing) else ()
            if not said or said.startswith(f"{name}(") or any(f"`{each}" not in said for each in wanted):
                faults.append(name)
    assert faults == []
