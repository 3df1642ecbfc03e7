"""The choices, and their form in a link."""

import json
import pkgutil
from datetime import date, datetime
from importlib import import_module
from pathlib import Path
from urllib.parse import parse_qs, urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

import views
from ui.choice import CHOICES, as_link, changed, read_link, updated

for page in pkgutil.iter_modules(views.__path__):
    import_module(f"views.{page.name}")

# Written by a released version: each key in a link, the value that it stood for, its default, and what reset it.
RELEASED = json.loads(Path(__file__).with_name("released_links.json").read_text(encoding="utf-8"))
RELEASED_QUERY = parse_qs("&".join(each["link"] for each in RELEASED.values()), keep_blank_values=True)
names = st.text(st.characters(codec="utf-8"), min_size=1, max_size=8)
several = st.lists(names, max_size=3).map(tuple)


def as_json(values):
    return {key: CHOICES[key].adapter.dump_python(value, mode="json") for key, value in values.items()}


def test_a_released_link_gives_the_same_values_and_is_written_back_the_same():
    values, invalid = read_link(RELEASED_QUERY)
    assert (as_json(values), invalid) == ({key: each["value"] for key, each in RELEASED.items()}, [])
    assert as_link(values) == RELEASED_QUERY


def test_what_a_released_link_leaves_out_has_the_same_default():
    defaults = as_json({key: CHOICES[key].default for key in RELEASED})
    assert defaults == {key: each["default"] for key, each in RELEASED.items()}


@pytest.mark.parametrize(
    ("owner", "value"), {"dataset": "b", "run": "r", "user": "u", "step": 1, "resolution": 1}.items()
)
def test_a_change_resets_what_it_did_in_the_released_version(owner, value):
    values, _ = read_link(RELEASED_QUERY)
    reset = values.keys() - changed(values, {owner: value}).keys()
    assert reset == {key for key, each in RELEASED.items() if owner in each["reset_by"]}


def test_no_two_modules_declare_the_same_key():
    sources = " ".join(path.read_text(encoding="utf-8") for path in Path(views.__file__).parents[1].rglob("*.py"))
    assert [key for key in CHOICES if sources.count(f'Choice("{key}",') != 1] == []


@given(
    st.fixed_dictionaries(
        {
            "user": st.none() | names,
            "step": st.none() | st.integers(0, 9_999),
            "add": several,
            "leave_out": st.lists(st.integers(0, 99)),
            "time": st.sampled_from([None, datetime(2013, 2, 14, 18, 30)]),
            "days": st.sampled_from([None, (date(2012, 4, 3), date(2012, 4, 3))]),
            "models": several,
            "ticked": st.none() | several,
            "seeds": st.just("") | names,
            "settings": st.dictionaries(st.sampled_from(["stan.dim", "hmt-grn.precisions"]), st.just("") | names),
            "anonymous": st.booleans(),
        }
    )
)
def test_a_link_gives_back_the_values(changes):
    values = updated({}, changes)
    assert read_link(parse_qs(urlencode(as_link(values), doseq=True), keep_blank_values=True)) == (values, [])


def test_a_bad_part_of_a_link_spoils_no_other():
    query = {"user": ["7"], "step": ["x"], "k": ["99"], "boundary": ["../x"], "tile_url": ["a"], "utm": ["b"]}
    assert read_link(query) == ({"user": "7"}, ["step", "k", "boundary"])
    assert as_link({"tile_url": "with a key"}) == {}


def test_a_change_keeps_what_is_given_with_it_and_resets_the_rest_of_what_it_owns():
    values = {"dataset": "a", "run": "r", "user": "7", "step": 9, "leave_out": (3,), "anonymous": True}
    assert changed(values, {"step": 9, "run": "t"}) == values | {"run": "t"}
    assert changed(values, {"user": "8", "step": 9}) == updated(values, {"user": "8", "leave_out": ()})
    assert changed(values, {"dataset": "b"}, resets={"user": "2"}) == {"dataset": "b", "user": "2", "anonymous": True}
