"""Counts of past visits against counting by hand."""

import numpy as np
import pytest

from poicore.models import windows
from tests.making import CPU, random_table, sequences_of, split_of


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
