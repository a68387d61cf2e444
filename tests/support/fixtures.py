"""Fixtures for graphs around the scripted agent."""

import gc
import logging
import shutil
from contextlib import closing

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_acp import Bubblewrap, acp_subgraph
from tests.support.graphs import embed
from tests.support.watchdog import KeptWatchdog


@pytest.fixture(scope="session")
def watchdog():
    with closing(KeptWatchdog()) as kept:
        yield kept


@pytest.fixture(autouse=True)
def shared_watchdog(watchdog):
    watchdog.keep()


@pytest.fixture
def own_watchdog(watchdog, shared_watchdog):
    """For a test that counts processes: the watchdog starts and ends with the test's agents."""
    watchdog.close()


@pytest.fixture
def node(scripted, pool, workdir):
    """`node(**options)` is a subgraph that runs the scripted agent."""
    return lambda **options: acp_subgraph(
        scripted.provider, **{"pool": pool, "cwd": workdir} | options
    )


@pytest.fixture
def graph(node):
    return embed(node())


@pytest.fixture(params=["embedded", "alone"])
def placed(request, node):
    """`placed(**options)` is a graph with a checkpointer: once a parent, and once our own."""
    if request.param == "embedded":
        return lambda **options: embed(node(**options))
    return lambda **options: node(checkpointer=InMemorySaver(), **options)


@pytest.fixture(params=["warm", "cold"])
def meanwhile(request, pool):
    """What happens while the person thinks: once nothing, and once the agent's process ends."""
    return pool.close if request.param == "cold" else lambda: None


@pytest.fixture
def real(lab, pool, workdir):
    """`real(agent, **options)` is a graph that runs that real agent."""
    return lambda agent, **options: embed(
        acp_subgraph(lab.use(agent), **{"pool": pool, "cwd": workdir} | options)
    )


@pytest.fixture
def build(scripted, pool):
    """`build(**options)` is a graph around the scripted agent."""

    def build(provider=None, **options):
        return embed(acp_subgraph(provider or scripted.provider, **{"pool": pool} | options))

    return build


@pytest.fixture
def nothing_lost_in_the_background(caplog):
    """asyncio and concurrent.futures only log an exception that nobody retrieved."""
    gc.collect(1)  # what earlier tests left is not this one's
    yield
    gc.collect(1)
    records = caplog.get_records("call") + caplog.get_records("teardown")
    theirs = [r for r in records if r.name in ("asyncio", "concurrent.futures")]
    assert [r.getMessage() for r in theirs if r.levelno > logging.DEBUG] == []


@pytest.fixture
def bubblewrap():
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed: apt-get install bubblewrap")
    return Bubblewrap()


@pytest.fixture
def sums():
    """The arguments of each run of `add`."""
    return []


@pytest.fixture
def add(sums):
    @tool
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        sums.append((a, b))
        return a + b

    return add
