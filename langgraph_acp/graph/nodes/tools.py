"""The node that runs one of the agent's calls to the graph's tools.

Each call is a task of its own, so one that has finished does not run again when another interrupts.
"""

from typing import Any

from langchain_core.messages import ToolCall
from langgraph.types import Command

from ...errors import ACPOutputError
from ...protocol.scrubbing import Scrubber
from ...protocol.values import JSONObject
from .. import internals
from ..call import Call
from ..sessions.session_setup import resolve_setup
from ..turn.toolbox import read_outcome
from ..update import Update
from ..user_state import with_changes
from ..visit import Visit


async def tools(visit: Visit, request: JSONObject) -> Command[Any]:
    call, toolbox = visit.call, visit.spec.toolbox
    assert toolbox is not None
    tool_call = ToolCall(
        id=request["id"], name=request["name"], args=request["args"], type="tool_call"
    )
    visit.run.drop_foreign_answer()
    config = {**visit.config, "recursion_limit": call.recursion_limit}
    with call.lending():
        node_input = internals.tool_node_input(tool_call, _state_for_tools(visit))
        output = await visit.io.method(toolbox.node, "invoke", node_input, config)
    outcome = read_outcome(output, request["id"])
    _check_update(call, request["name"], outcome.update)
    call.unsaved_writes += outcome.update.writes
    result = (await _scrubber(visit)).value(outcome.result)
    writes = [("acp_writes", outcome.update.dump())] if call.parent else outcome.update.writes
    return Command(update=[("acp_results", {request["id"]: result}), *writes])


def _check_update(call: Call, tool: str, update: Update) -> None:
    if update and call.entry.kind == "function" and not call.is_node:
        raise ACPOutputError(
            f"The tool {tool!r} returned a `Command`, and no state would get it. Add the agent to "
            "a graph as a node, or have the tool return a value."
        )
    if update.goto and call.parent is None:
        raise ACPOutputError(
            f"The tool {tool!r} returned a `goto`, and there is no parent graph to follow it. "
            "Embed the agent in one."
        )
    call.check_keys(update.keys)


async def _scrubber(visit: Visit) -> Scrubber:
    if visit.call.lease.slot:
        return visit.call.lease.process.scrubber
    # A run that resumes in a tool holds no agent yet.
    setup = await resolve_setup(visit)
    launch = await visit.io.offload(visit.spec.provider().launch, setup)
    return Scrubber(setup.secrets | launch.secrets)


def _state_for_tools(visit: Visit) -> object:
    """The parent's state, with what the turn's earlier tools wrote to it."""
    state, parent = visit.state(), visit.call.parent
    writes = visit.tools_update().writes
    return with_changes(state, parent.preview(writes)) if parent and writes else state
