"""Each archive in stores/ holds a database and a journal of an older format, and what that release read."""

import json
import os
import shutil
from pathlib import Path

import pytest

import statelab
from statelab.database.schema import VERSION


@pytest.mark.filterwarnings("ignore:Python 3.14 will")
@pytest.mark.parametrize("version", range(1, VERSION))
def test_an_older_database_opens_whole(version, home):
    shutil.unpack_archive(Path(__file__).parent / "stores" / f"format-{version}.tar.xz", home.parent)
    expected = json.loads((home.parent / "expected.json").read_text())
    for view, was in expected["views"].items():
        table = statelab.sql(f"select * from {view} order by all").iloc[:, : len(was["columns"])]
        assert json.loads(table.to_json(orient="split", index=False, date_format="iso")) == was, view
    for run, messages in expected["requests"].items():
        assert statelab.requests(run)["messages"].tolist() == messages
        assert statelab.plot_growth(run).alt
    assert list(home.glob("runs.journals/*.jsonl")) == []
    assert os.name == "nt" or not any(path.stat().st_mode & 0o077 for path in home.iterdir())
