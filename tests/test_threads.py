"""How threads wait is settled before torch loads. What that is worth is in benchmarks.waiting."""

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
    ("own", "expected"),
    [({}, "PASSIVE 500"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE None"), ({"GOMP_SPINCOUNT": "9"}, "None 9")],
)
def test_threads_spin_briefly_unless_the_user_says_otherwise(own, expected):
    script = f"import os, sys, poicore; print(*map(os.environ.get, {SETTINGS[:2]}), 'torch' in sys.modules)"
    assert printed(script, **own) == [*expected.split(), "False"]
