"""How threads wait is settled before torch loads. What that is worth is in benchmarks.busy."""

import os
import subprocess
import sys

import pytest

from poicore.threads import SETTINGS


def printed(script, **settings):
    environment = {name: value for name, value in os.environ.items() if name not in SETTINGS} | settings
    return subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True
    ).stdout.split()


@pytest.mark.parametrize(
    ("own", "policy"), [({}, "PASSIVE"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE"), ({"GOMP_SPINCOUNT": "9"}, "None")]
)
def test_threads_sleep_unless_the_user_says_otherwise(own, policy):
    script = "import os, sys, poicore; print(os.environ.get('OMP_WAIT_POLICY'), 'torch' in sys.modules)"
    assert printed(script, **own) == [policy, "False"]


@pytest.mark.skipif(sys.platform != "linux", reason="only GNU OpenMP can be slowed once it has loaded")
@pytest.mark.parametrize(("own", "kept"), [({}, "True"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "False")])
def test_idle_threads_are_kept_while_training_if_torch_came_first(own, kept):
    script = """
import threading, torch, poicore
torch.set_num_threads(2)
workspace, seen = poicore.Workspace(), set()
from poicore.data.demo import demo_table
from poicore.models.counting import Markov
Markov.prepare = lambda _: seen.update(each for each in threading.enumerate() if "keep_a_team" in each.name)
workspace.train(workspace.import_checkins(demo_table(people=2, weeks=1), "city"), "markov")
print(bool(seen), any(each.join(30) or each.is_alive() for each in seen))
"""
    assert printed(script, **own) == [kept, "False"]
