"""The agent's calls to the graph's tools: the node that runs one, and the way there and back.

Each call is a task of its own, so one that has finished does not run again when another interrupts.
"""

import dataclasses
import uuid
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import ToolCall
from langgraph.types import Command
from pydantic import BaseModel

from ...errors import ACPOutputError
from ...protocol.scrubbing import Scrubber
from ...protocol.transcript import Event
from ...protocol.values import JSONObject, as_object, as_text, digest
from .. import internals
from ..call import Call, Visit, field_names
from ..messages import notes
from ..messages.content import in_words
from ..sessions.session_setup import resolve_setup
from ..state import TurnState
from ..turn.progress import Progress
from ..turn.toolbox import GOTO, Toolbox, read_outcome
from .collect import check_keys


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
    _check_writes(call, request["name"], [key for key, _ in outcome.writes])
    result = (await _scrubber(visit)).value(outcome.result)
    writes = [("acp_writes", outcome.writes)] if call.parent else map(tuple, outcome.writes)
    return Command(update=[("acp_results", {request["id"]: result}), *writes])


def _check_writes(call: Call, tool: str, keys: list[str]) -> None:
    if keys and call.entry.kind == "function" and not call.is_node:
        raise ACPOutputError(
            f"The tool {tool!r} returned a `Command`, and no state would get it. Add the agent to "
            "a graph as a node, or have the tool return a value."
        )
    if GOTO in keys and call.parent is None:
        raise ACPOutputError(
            f"The tool {tool!r} returned a `goto`, and there is no parent graph to follow it. "
            "Embed the agent in one."
        )
    check_keys(call, keys)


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
    writes = internals.read_state(visit.config, ["acp_writes"]).get("acp_writes")
    if not parent or not writes:
        return state
    changes = parent.preview(writes)
    if isinstance(state, BaseModel):
        return state.model_copy(update=changes)
    if dataclasses.is_dataclass(state) and not isinstance(state, type):
        fields = field_names(type(state))  # a node's input may be only a part of the state
        return dataclasses.replace(state, **{k: v for k, v in changes.items() if k in fields})
    return {**state, **changes} if isinstance(state, Mapping) else state


def take_calls(turn: TurnState, progress: Progress, scrubber: Scrubber) -> None:
    """Move the agent's new calls to `turn.calls`. A repeat of an unclaimed one gets its result."""
    for request in progress.new_calls:
        params = scrubber.value(request.params)
        call = {"name": as_text(params.get("name")), "args": as_object(params.get("arguments"))}
        if unclaimed := turn.late.get(_key(call)):
            if request.answer(unclaimed["result"]):
                del turn.late[_key(call)]
        elif request.is_open:
            call_id = f"call_{uuid.uuid4().hex}"
            turn.calls.append({"id": call_id, **call})
            progress.running_calls[call_id] = request
    progress.new_calls.clear()


def deliver_results(
    turn: TurnState, results: Mapping[str, JSONObject], progress: Progress | None
) -> None:
    """Hand each result to the agent, or keep it for a note if the agent no longer waits."""
    for call in turn.calls:
        request = progress.running_calls.pop(call["id"], None) if progress else None
        result = results.get(call["id"])
        if result is not None and not (request and request.answer(result)):
            text = in_words(result["content"])
            note = notes.late_result(call["name"], call["args"], text, is_error=result["isError"])
            turn.late[_key(call)] = {"note": note, "result": result}
        elif request:
            request.reply.cancel()
    turn.calls = []


def notice_giving_up(turn: TurnState, progress: Progress, toolbox: Toolbox, event: Event) -> None:
    """Some agents give up on a call without a word to us, and only report that it failed."""
    if event["type"] == "acp.tool.completed" and event["status"] == "failed":
        for call in turn.calls:
            has_its_args = event["args"] in ({}, call["args"])
            is_that_call = has_its_args and call["name"] == toolbox.meant_by(event)
            if is_that_call and (request := progress.running_calls.get(call["id"])):
                request.reply.cancel()


def _key(call: JSONObject) -> str:
    return digest([call["name"], call["args"]])
