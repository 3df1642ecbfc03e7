"""The view, and its form in a link."""

from datetime import date, datetime
from urllib.parse import parse_qs, urlencode

from hypothesis import given
from hypothesis import strategies as st

from ui.view import BelongsTo, View

names = st.text(st.characters(codec="utf-8"), min_size=1, max_size=8)
several = st.lists(names, max_size=3).map(tuple)


@given(
    st.builds(
        View,
        user=st.none() | names,
        step=st.none() | st.integers(0, 9_999),
        add=several,
        leave_out=st.lists(st.integers(0, 99)).map(tuple),
        time=st.sampled_from([None, datetime(2013, 2, 14, 18, 30)]),
        days=st.sampled_from([None, (date(2012, 4, 3), date(2012, 4, 3))]),
        models=several,
        ticked=st.none() | several,
        seeds=st.just("") | names,
        settings=st.dictionaries(st.sampled_from(["stan.dim", "hmt-grn.precisions"]), st.just("") | names),
        anonymous=st.booleans(),
    )
)
def test_a_link_gives_back_the_view(view):
    assert View.of_link(parse_qs(urlencode(view.link(), doseq=True), keep_blank_values=True)) == (view, [])


def test_a_bad_part_of_a_link_spoils_no_other():
    query = {"user": ["7"], "step": ["x"], "k": ["99"], "boundary": ["../x"], "tile_url": ["a"], "utm": ["b"]}
    assert View.of_link(query) == (View(user="7"), ["step", "k", "boundary"])
    assert View(tile_url="with a key").link() == {}


def test_a_choice_clears_what_belongs_to_it_and_nothing_else():
    view = View(dataset="a", run="r", beside=("s",), user="7", step=9, leave_out=(3,), anonymous=True)
    assert view.choosing({"step": 9, "run": "t"}) == view.updated(run="t")
    assert view.choosing({"user": "8", "step": 9}) == view.updated(user="8", leave_out=())
    assert view.choosing({"dataset": "b"}) == View(dataset="b", anonymous=True)


def test_an_owner_comes_before_what_belongs_to_it():
    order = list(View.model_fields)
    for name, field in View.model_fields.items():
        assert all(rule.owner in order[: order.index(name)] for rule in field.metadata if isinstance(rule, BelongsTo))
