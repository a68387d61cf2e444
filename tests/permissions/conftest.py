import pytest
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_acp import acp_subgraph
from tests.graphs import embed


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
