"""The shift of hours and the report's warnings, in the command and in a study file."""

import sys

import pandas as pd
import pytest

from poicore.cli import main
from poicore.data.demo import demo_table
from poicore.study.file import DatasetEntry
from poicore.study.plan import _dataset

CITY = demo_table(people=6, weeks=2)


@pytest.fixture
def command(workspace, monkeypatch, capsys, tmp_path):
    def run(table, *flags):
        table.to_csv(tmp_path / "made.csv", index=False)
        monkeypatch.setenv("POICORE_HOME", str(workspace.home))
        monkeypatch.setattr(sys, "argv", ["poicore", "import", str(tmp_path / "made.csv"), "--name", "made", *flags])
        with pytest.raises(SystemExit):
            main()
        return capsys.readouterr().out

    return run


def test_a_command_and_a_study_shift_the_times(command, workspace, tmp_path):
    command(CITY.assign(time=CITY["time"] + pd.Timedelta(hours=8)), "--shift-hours", "-8")
    studied = _dataset(workspace, DatasetEntry(name="studied", file="made.csv", shift_hours=-8), tmp_path)
    assert workspace.dataset("made").id == studied.id == workspace.import_checkins(CITY, "right").id


def test_a_warning_leads_the_output(command):
    output = command(CITY.assign(poi=CITY.groupby("user")["poi"].transform(lambda ids: pd.factorize(ids)[0])))
    assert output.startswith("Warning: Different POIs seem to share an id.")
    assert output.count("Different POIs") == 1
