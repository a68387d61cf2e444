"""Has `Command(goto=END)` drop the turn that is under way, in a graph that runs alone.

A chat UI sends that to close a question without an answer. LangGraph would ask it again.
"""

from contextlib import suppress
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import END
from langgraph.pregel import Pregel
from langgraph.types import Command

from ..errors import ACPSessionError
from ..runtime.effects import Effects
from .invocation.invocation import Invocation
from .state.history import write_for
from .state.schemas import TURN_KEYS


def is_dismissal(given: object) -> bool:
    if not isinstance(given, Command) or given.resume is not None or given.update:
        return False
    return given.goto in (END, [END], (END,))


async def dismiss(
    io: Effects, graph: Pregel[Any, Any, Any, Any], invocation: Invocation
) -> RunnableConfig:
    """Return the config of a checkpoint at which nothing is left to run."""
    config = invocation.config
    at = await io.method(graph, "get_state", config)
    if not at.tasks:
        return config
    update: dict[str, Any] = dict.fromkeys(TURN_KEYS)
    if invocation.checked.writes_steps and (closed := write_for(at.values.get("messages", []), [])):
        update["messages"] = closed
    ended = await io.method(graph, "update_state", config, update, as_node="collect")
    with suppress(ACPSessionError):  # another run is at work, and sees to the agent
        invocation.pool.end_sessions(invocation.thread_id)
    return {**config, "configurable": config["configurable"] | ended["configurable"]}
