"""Has a replay of `collect` ask the agent again, in a graph that runs alone.

To regenerate, a chat UI replays the parent of the first checkpoint that holds the answer. Embedded,
that runs the whole turn. Alone, it would run only `collect`, which has the old answer at hand. So
such a run starts from where the turn began, and is an ordinary rewind from there.
"""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from ..runtime.effects import Effects


async def start_of_replay(
    io: Effects, graph: Pregel[Any, Any, Any, Any], config: RunnableConfig
) -> RunnableConfig:
    """The config for a run with no input."""
    given = config["configurable"]
    if not given.get("checkpoint_id"):
        return config
    at = await io.method(graph, "get_state", config)
    if at.next != ("collect",):
        return config
    thread = {k: v for k, v in given.items() if k not in ("checkpoint_id", "checkpoint_map")}
    newest = await io.method(graph, "get_state", {"configurable": thread})
    if (run_id := given.get("run_id")) and str(run_id) == newest.metadata.get("run_id"):
        return {**config, "configurable": thread}  # a server is trying this very run again

    def place(of: RunnableConfig) -> RunnableConfig:
        return {"configurable": thread | {"checkpoint_id": _id_in(of)}}

    # Each try that failed has left a copy of the checkpoint, and no answer.
    while _id_in(newest.config) != _id_in(config) and _source(newest) == "fork":
        newest = await io.method(graph, "get_state", place(newest.parent_config))
    if _id_in(newest.config) == _id_in(config):  # it has only stopped there, as at a breakpoint
        return config
    # Going back past an edit of the state would lose that edit.
    while at.next != ("resolve_prompt",) and _source(at) != "update" and at.parent_config:
        if (at := await io.method(graph, "get_state", place(at.parent_config))).metadata is None:
            return config  # pruned
    return config | place(at.config)


def _source(at: StateSnapshot) -> str | None:
    return at.metadata.get("source") if at.metadata and at.parent_config else None


def _id_in(config: RunnableConfig) -> str:
    return str(config["configurable"]["checkpoint_id"])
