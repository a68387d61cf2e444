import itertools
import os
from contextlib import ExitStack

import pytest

from tests.lab.server import scripted_model
from tests.support import postgres
from tests.support.dev_server import DevServer
from tests.support.hosts import Host
from tests.support.real_agents import RealAgents
from tests.support.scripted import Scripted

pytest_plugins = ["tests.support.fixtures"]

SAVERS = ["memory", "sqlite", "postgres"]


def fail_a_skip_in_ci(report):
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped in CI. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_a_skip_in_ci((yield))


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def scratch_cache(tmp_path_factory, monkeypatch):
    """Keeps the demo agent's sessions out of the developer's own cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def workdir(tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    return folder


@pytest.fixture
def scripted(tmp_path):
    agent = Scripted(tmp_path / "scripted")
    yield agent
    agent.kill()


@pytest.fixture
def pool():
    from langgraph_acp import ACPPool

    pool = ACPPool()
    yield pool
    pool.close()


@pytest.fixture
def lab(tmp_path, monkeypatch):
    with scripted_model() as model:
        yield RealAgents(tmp_path / "home", model, monkeypatch)


@pytest.fixture
def host(tmp_path):
    """`host(script, *arguments, env=None, cwd=None)` starts a `Host`."""
    numbers = itertools.count()
    with ExitStack() as cleanup:

        def start(script, *arguments, **options):
            started = Host(tmp_path / f"host-{next(numbers)}", script, *arguments, **options)
            cleanup.callback(started.kill)
            return started

        yield start


@pytest.fixture
def dev_server(tmp_path):
    """`dev_server(path_of_langgraph_json, env=None)` starts a `DevServer`."""
    numbers = itertools.count()
    with ExitStack() as cleanup:

        def start(config, env=None):
            server = DevServer(tmp_path / f"server-{next(numbers)}", config, env)
            cleanup.callback(server.stop)
            return server.start()

        yield start


@pytest.fixture(scope="session")
def postgres_server():
    programs = postgres.find_programs()
    if programs is None:
        pytest.skip("Postgres is not installed: apt-get install postgresql")
    with postgres.private_postgres(programs) as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    with postgres_server.database() as url:
        yield url


@pytest.fixture(params=SAVERS)
def saver(request, tmp_path):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.checkpoint.sqlite import SqliteSaver

    if request.param == "memory":
        yield InMemorySaver()
    elif request.param == "sqlite":
        with SqliteSaver.from_conn_string(str(tmp_path / "checkpoints.db")) as saver:
            yield saver
    else:
        with PostgresSaver.from_conn_string(request.getfixturevalue("postgres_url")) as saver:
            saver.setup()
            yield saver


@pytest.fixture(params=SAVERS)
async def async_saver(request, tmp_path):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    if request.param == "memory":
        yield InMemorySaver()
    elif request.param == "sqlite":
        async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "checkpoints.db")) as saver:
            yield saver
    else:
        url = request.getfixturevalue("postgres_url")
        async with AsyncPostgresSaver.from_conn_string(url) as saver:
            await saver.setup()
            yield saver
