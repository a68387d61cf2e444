"""A graph for `langgraph dev`, whose agent reaches its tool over HTTP."""

import json
import os

from langgraph_acp import StdioACPProvider, acp_subgraph


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


provider = StdioACPProvider(name="scripted", command=json.loads(os.environ["AGENT_COMMAND"]))
graph = acp_subgraph(provider, tools=[add])
