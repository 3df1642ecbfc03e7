"""Each claim in a lead sentence is checked against the case and the model's arrays, on many seeded cases."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from poicore import Workspace
from poicore.data.case import find_case
from poicore.data.demo import demo_table
from poicore.explain.views import finding
from poicore.models.explanations import FOLLOWS, PAUSE, RECENCY, RHYTHM, WEEKEND
from tests.making import VARIANTS

NUMBER = r"([+−]\d+\.\d\d)"


@pytest.fixture(scope="module")
def variants(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("variants"))
    city = workspace.import_checkins(demo_table(people=12, weeks=5), "city")
    return {name: workspace.train(city, name, device="cpu", epochs=2, dim=16) for name in VARIANTS}


def seeded_cases(run, count):
    """Cases at their own times and at others, each with its explanation, the check-ins read and the sentence."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        user, step = rng.choice(run.dataset.users), int(rng.integers(2, 80))
        time = find_case(run.split, user, step).time + pd.Timedelta(hours=rng.choice([0, rng.uniform(0, 170)]))
        case = find_case(run.split, user, step, time=time)
        found = run.explain_case(case, 3)
        read = case.history.tail(len(found.steps)).reset_index(drop=True)
        yield case, found, read.assign(place=read["poi"].map(case.labels(found.candidates))), finding(found, case)


def is_about(percent, share):
    return share < 0.005 if percent == "<1" else abs(int(percent) - 100 * share) <= 0.51


def assert_names_the_main_source(found, read, said):
    count, place, percent = re.search(r"(\d+) check-ins? (?:there|at (.+?)) gives? (<?\d+)% of the", said).groups()
    there = read["place"] == place if place else read["poi"] == found.candidates[0]
    totals = pd.Series(found.shares[0] / found.scores[0]).groupby(read["poi"]).sum()
    assert (there.sum(), read["poi"][there].unique().tolist()) == (int(count), [totals.idxmax()])
    assert is_about(percent, totals.max())
    return there.to_numpy()


def claims_on_weight(case, found, read, said, at):
    """Check each stated reason for a check-in's weight, and give their kinds."""
    then, now = read["local_time"][at], case.time.tz_localize(None)
    minutes = abs(60 * (then.hour - now.hour) + then.minute - now.minute)
    is_similar = min(minutes, 1440 - minutes) <= 91
    back = re.search(r"is the (?:(\d+)\w\w )?latest", said)
    before = read["place"][max(at - 1, 0)]
    pause, wait = then - read["local_time"][max(at - 1, 0)], now - read["local_time"].iat[-1]
    truths = {
        "followed a pause": max(pause, wait) <= 2 * min(pause, wait) + pd.Timedelta(minutes=3),
        "also on a weekend": min(then.day_of_week, now.day_of_week) >= 5,
        "also on a weekday": max(then.day_of_week, now.day_of_week) < 5,
        "similar time of day": is_similar,
        "similar time on the same weekday": is_similar and then.day_name() == now.day_name(),
        "within the last 12 hours": now - then < pd.Timedelta(hours=12),
        "came after": f"came after {before}," in said,
        "where the user is now": before == read["place"].iat[-1],
        "latest": back and int(back[1] or 1) == len(read) - at,
        "extra weight": found.visit_weights[at] > 1 / len(read),
    }
    claims = [claim for claim in truths if claim in said]
    assert [claim for claim in claims if not truths[claim]] == [], said
    return claims


@pytest.mark.parametrize("name", ["stan", "stan-plus"])
def test_stans_sentence_cites_the_largest_contribution_for_true_reasons(runs, variants, name):
    claims = Counter()
    for case, found, read, said in seeded_cases((runs | variants)[name], 60):
        there = assert_names_the_main_source(found, read, said)
        at = int(np.argmax(found.shares[0] * there))
        assert f"is from {read['local_time'][at]:%a %d %b %H:%M}" in said
        if percent := re.search(r"largest of them \((<?\d+)%\)", said):
            assert is_about(percent[1], found.shares[0, at] / found.scores[0])
        claims.update(claims_on_weight(case, found, read, said, at))
    assert claims["extra weight"] >= 5


def test_any_favoured_check_in_is_described_by_its_real_time_and_context(variants):
    claims = Counter()
    rng = np.random.default_rng(1)
    for case, found, read, _ in seeded_cases(variants["stan-plus"], 25):
        for at in {len(read) - 1, *rng.integers(len(read), size=8).tolist()}:
            lifted = np.eye(len(read))[at]
            terms = {rng.choice([RHYTHM, RHYTHM, FOLLOWS, RECENCY, PAUSE, WEEKEND]): 99 * lifted}
            made = replace(found, weight_terms=terms, shares=lifted[None], visit_weights=lifted)
            claims.update(claims_on_weight(case, made, read, finding(made, case), at))
    assert len(claims) == 10


@pytest.mark.parametrize("name", ["automtn", "automtn-plus"])
def test_automtns_sentence_is_true_of_its_lag(runs, variants, name):
    for _, found, read, said in seeded_cases((runs | variants)[name], 40):
        assert_names_the_main_source(found, read, said)
        lag = int(re.search(r"(\d+) steps? before it|At lag (\d+)", said).expand(r"\1\2"))
        assert lag in found.channels["poi"].lags
        same = read["poi"][lag:].to_numpy() == read["poi"][:-lag].to_numpy()
        if run := re.search(r"Each of the last (\d+)|The last check-in has", said):
            assert same[-int(run[1] or 1) :].all()
        else:
            assert f"{same.sum()} of {len(same)} pair" in said
        assert f"at {read['place'].iat[-lag]}. That check-in" in said
        percent = re.search(r"That check-in gives (<?\d+)%", said)[1]
        assert is_about(percent, found.shares[0, -lag] / found.scores[0])


def test_disenpois_sentence_adds_up_to_its_score(runs):
    for _, found, read, said in seeded_cases(runs["disenpoi"], 30):
        *parts, _ = [float(each.replace("−", "-")) for each in re.findall(NUMBER, f"{said} +0.00")]
        assert sum(parts[:3]) == pytest.approx(found.scores[0], abs=0.016)
        by_poi = pd.Series(sum(found.shares.values())[0]).groupby(read["poi"]).sum()
        assert parts[3:] == ([pytest.approx(by_poi.max(), abs=0.006)] if by_poi.max() > 0 else [])
        assert ("at this POI" in said) == (by_poi.max() > 0 and by_poi.idxmax() == found.candidates[0])
