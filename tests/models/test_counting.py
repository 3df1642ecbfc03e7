"""Counts of past visits against counting by hand."""

import numpy as np
import pytest

from poicore.data.dataset import VALIDATION
from poicore.models import windows
from poicore.models.registry import COUNTING_BASELINES
from poicore.training import shortlists
from poicore.training.ranking import rank_targets
from tests.making import CPU, places_of, random_table, sequences_of, split_of, untrained


@pytest.mark.parametrize("seed", range(3))
def test_visits_and_moves_are_those_of_the_whole_history(seed):
    sequences = sequences_of(split_of(random_table(users=4, length=60, pois=5, seed=seed)), CPU)
    poi, first = sequences.host_poi, sequences.host_first
    cut = windows.scoring_windows(sequences, np.flatnonzero(first < np.arange(len(poi))), 10)
    for batch in windows.batches(sequences, windows.pack(cut, 100)):
        found = batch.visit_counts(), batch.transition_counts(), batch.visit_counts(with_future=True)
        for number, target in enumerate(batch.unpad(batch.target_index).tolist()):
            history = poi[first[target] : target]
            visits = history, history[1:][history[:-1] == history[-1]], poi[first == first[target]]
            assert [each[number].tolist() for each in found] == [np.bincount(v, minlength=5).tolist() for v in visits]


@pytest.mark.parametrize("name", COUNTING_BASELINES)
@pytest.mark.parametrize("pois", [6, 25, 400])
@pytest.mark.parametrize(
    "protocol",
    [
        {},
        {"new_places": True},
        {"known_only": True},
        {"history": "trajectory"},
        {"new_places": True, "history": "trajectory", "known_only": True},
    ],
    ids=str,
)
def test_a_shortlist_ranks_as_the_scores_of_all_pois_do(name, pois, protocol, monkeypatch):
    split = split_of(random_table(users=30, length=12 if pois < 10 else 30, pois=pois), **protocol)
    model, targets = untrained(split, name), np.r_[places_of(split, VALIDATION), places_of(split)]
    monkeypatch.setattr(shortlists, "VISITS_PER_BATCH", 70)
    short = rank_targets(model, sequences_of(split), np.sort(targets))
    monkeypatch.setattr(shortlists, "can_be_shortlisted", lambda model: False)
    whole = rank_targets(model, sequences_of(split), np.sort(targets))
    for part in ("ranks", "top", "top_scores"):
        np.testing.assert_array_equal(getattr(short, part), getattr(whole, part))
