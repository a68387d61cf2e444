"""Carries calls to the graph's tools from the agent to the `tools` node, and results back."""

import uuid
from collections.abc import Mapping

from ...errors import ACPOutputError
from ...messages import notes
from ...messages.content import in_words
from ...protocol.scrubbing import Scrubber
from ...protocol.transcript import Event
from ...protocol.values import JSONObject, as_object, as_text, digest
from ...runtime.live_turn import LiveTurn, Request
from ...sessions.turn_state import TurnState
from ..invocation.placement import Placement
from ..options.toolbox import Toolbox
from ..state.update import Update


def take_calls(turn: TurnState, live: LiveTurn, scrubber: Scrubber) -> None:
    """Move the agent's new calls to `turn.calls`. A repeat of an unclaimed one gets its result."""
    for request in live.new_calls:
        params = scrubber.value(request.params)
        call = {"name": as_text(params.get("name")), "args": as_object(params.get("arguments"))}
        if unclaimed := turn.late.get(_key(call)):
            if request.answer(unclaimed["result"]):
                del turn.late[_key(call)]
        elif request.is_open:
            call_id = f"call_{uuid.uuid4().hex}"
            turn.calls.append({"id": call_id, **call})
            live.running_calls[call_id] = request
    live.new_calls.clear()


def deliver_results(
    turn: TurnState, results: Mapping[str, JSONObject], running: dict[str, Request]
) -> None:
    """Hand each result to the agent, or keep it for a note if the agent no longer waits."""
    for call in turn.calls:
        request = running.pop(call["id"], None)
        result = results.get(call["id"])
        if result is not None and not (request and request.answer(result)):
            text = in_words(result["content"])
            note = notes.late_result(call["name"], call["args"], text, is_error=result["isError"])
            turn.late[_key(call)] = {"note": note, "result": result}
        elif request:
            request.reply.cancel()
    turn.calls = []


def notice_giving_up(
    calls: list[JSONObject], running: Mapping[str, Request], toolbox: Toolbox, event: Event
) -> None:
    """Some agents give up on a call without a word to us, and only report that it failed."""
    if event["type"] == "acp.tool.completed" and event["status"] == "failed":
        for call in calls:
            has_its_args = event["args"] in ({}, call["args"])
            is_that_call = has_its_args and call["name"] == toolbox.meant_by(event)
            if is_that_call and (request := running.get(call["id"])):
                request.reply.cancel()


def check_tool_update(placement: Placement, tool: str, update: Update) -> None:
    if update and placement.kind == "function" and not placement.is_node:
        raise ACPOutputError(
            f"The tool {tool!r} returned a `Command`, and no state would get it. Add the agent to "
            "a graph as a node, or have the tool return a value."
        )
    if update.goto and placement.parent is None:
        raise ACPOutputError(
            f"The tool {tool!r} returned a `goto`, and there is no parent graph to follow it. "
            "Embed the agent in one."
        )


def _key(call: JSONObject) -> str:
    return digest([call["name"], call["args"]])
