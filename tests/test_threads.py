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
