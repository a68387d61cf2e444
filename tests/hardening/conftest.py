import gc

import pytest

from langgraph_acp import acp_subgraph
from tests.graphs import embed


@pytest.fixture
def build(scripted, pool):
    """`build(**options)` is a graph around the scripted agent."""

    def build(provider=None, **options):
        return embed(acp_subgraph(provider or scripted.provider, **{"pool": pool} | options))

    return build


@pytest.fixture(autouse=True)
def nothing_lost_in_the_background(caplog):
    """asyncio and concurrent.futures only log an exception that nobody retrieved."""
    yield
    gc.collect(1)
    records = caplog.get_records("call") + caplog.get_records("teardown")
    assert [r.getMessage() for r in records if r.name in ("asyncio", "concurrent.futures")] == []
