"""For a process that forks hosts to import: what each host would load at its first turn."""

import gc

import anyio._backends._asyncio  # noqa: F401
import langchain_core.prompt_values
import langchain_core.tracers.context
import langchain_core.tracers.stdout  # noqa: F401

from langgraph_acp import acp_subgraph
from langgraph_acp.agents.environment import inherited
from langgraph_acp.permissions.answers import answer_schema

acp_subgraph("demo")
answer_schema(None)
inherited(())
gc.freeze()  # a collection in a fork would copy every page of the heap
