"""What a turn had done when it failed, for the error to carry."""

from contextlib import suppress
from dataclasses import replace

from ...errors import ACPSessionError
from ...protocol.values import JSONObject
from ...sessions.turn_state import TurnState
from ...workspace.changes import ACPChanges
from ..invocation.invocation import NodeRun
from ..result import ACPResult
from .output import TurnOutput


def as_stopped(turn: TurnState, known: JSONObject) -> TurnState:
    """The turn with its last words for an answer, unless it got as far as a real one."""
    if turn.answer:
        return turn
    spoken: JSONObject = next((step for step in reversed(turn.steps) if step["text"]), {})
    answer = {
        "id": f"{turn.id}-stopped",
        "text": spoken.get("text", ""),
        "images": [],
        "is_last": False,
        "session_id": "",
        "turn": 0,
        "stop_reason": "error",
        "model_name": "",
        "cost": None,
    }
    return replace(turn, answer=answer | known)


async def partial_result(
    node: NodeRun, live: ACPResult | None, changes: JSONObject | None
) -> ACPResult | None:
    """`live` is what the live turn has left with the error. Without one, the state has it all."""
    result = live
    if result is None and node.own_state.get("acp_turn"):
        binding = node.invocation.binding
        record = binding.record if binding and binding.has_open_turn else None
        known = {"session_id": record.session_id, "turn": record.turn + 1} if record else {}
        with suppress(ACPSessionError):  # which may be the very error
            turn = as_stopped(await node.turn(), known)
            if channel := node.invocation.channel:
                await channel.recall(node.io)
                turn = replace(turn, steered=channel.inlet.in_brief)
            result = TurnOutput(node.checked, node.placement, turn).result(has_data=False)
    return replace(result, changes=ACPChanges(changes)) if result and changes else result
