import os
from pathlib import Path

import pytest

from tests.support.dev_server import DevServer
from tests.support.scripted import Scripted


@pytest.fixture(scope="package")
def served_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "work").mkdir()
    (folder / "project").mkdir()
    return folder


@pytest.fixture(scope="package")
def shared_server(served_folder):
    config = Path(__file__).with_name("langgraph.json")
    env = {**os.environ, "SERVED_FOLDER": str(served_folder)}
    env["XDG_DATA_HOME"] = str(served_folder / "data")
    with DevServer(served_folder / "server", config, env) as server:
        yield server


@pytest.fixture
def server(shared_server):
    """A server of the graphs in served.py. The test fails if it makes a blocking call."""
    start = len(shared_server.log)
    yield shared_server
    log = shared_server.log[start:]
    assert "Blocking call" not in log, log


@pytest.fixture
def agent(served_folder):
    """The scripted agent behind `server`, which all the tests share."""
    return Scripted(served_folder / "scripted")
