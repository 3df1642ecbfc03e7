import numpy as np
import pytest
import torch

from poicore.data.dataset import TEST
from poicore.data.demo import demo_table
from poicore.models.registry import COUNTING_BASELINES
from poicore.workspace.run import stored_ranks
from tests.making import LEARNED

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in COUNTING_BASELINES),
        *((name, {"epochs": 3, "precision": precision}) for name in LEARNED for precision in ("float32", "bfloat16")),
    ],
)
def test_a_run_trained_on_cuda_ranks_the_same_on_the_cpu(workspace, name, settings):
    dataset = workspace.import_checkins(demo_table(people=12, weeks=5), "city")
    run = workspace.train(dataset, name, **settings)
    assert run.record.device == "cuda:0"
    assert (stored_ranks(workspace.evaluate(run, device="cpu")) == stored_ranks(run)).mean() > 0.98
    rows = run.split.targets(TEST)[:20]
    ranks = [run.predict(dataset.users[dataset.user[row]], dataset.step[row]).rank for row in rows]
    assert np.abs(ranks - stored_ranks(run)[:20]).max() <= 1
    assert name not in LEARNED or run.record.curves[-1]["loss"] < run.record.curves[0]["loss"]
