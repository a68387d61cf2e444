"""The last node: turns the answer into the state update that the options ask for."""

from collections.abc import Mapping
from typing import Any

from langgraph.types import Command

from ...errors import ACPOutputError
from .. import internals
from ..call import Call
from ..effects import Effects
from ..messages.answer import answer_message, history, result_of
from ..result import ACPResult
from ..state import PrivateState, TurnState
from ..turn.toolbox import GOTO
from ..visit import Visit
from ..writes import HANDOFF, check_keys


async def collect(visit: Visit, state: PrivateState) -> Command[Any]:
    call = visit.call
    await gather(call, visit.io, state)
    if call.parent is None:
        cleared = [(key, None) for key, value in state.items() if value]
        return Command(update=[*call.writes, *cleared])
    # A parent's node gets the writes from the entry point, and any other caller may stream them.
    return Command(
        update=[] if call.is_node else [w for w in call.writes if w[0] in call.spec.state_fields]
    )


async def gather(call: Call, io: Effects, state: PrivateState) -> None:
    """Leave the result, and all that the turn writes, on the call."""
    turn = TurnState.of(state)
    result = result_of(call, turn)
    by_tools = [(key, value) for key, value in state.get("acp_writes") or ()]
    writes = [*by_tools, *await _output(call, io, turn, result)]
    check_keys(call, (key for key, _ in writes))
    call.result, call.writes = result, writes


async def _output(
    call: Call, io: Effects, turn: TurnState, result: ACPResult
) -> list[tuple[str, Any]]:
    output, has_data = call.spec.options["output"], call.spec.response_format is not None
    if callable(output):
        return _read_update(call, await io.call(output, result))
    if output != "messages":
        return [(str(output), result.structured_response if has_data else result.message)]
    if call.entry.kind == "tool":
        return []  # the answer goes in the tool's message
    is_full = call.spec.options["output_mode"] == "full_history"
    messages = history(call, turn, turn.steps_written) if is_full else [answer_message(call, turn)]
    data = [("structured_response", result.structured_response)] if has_data else []
    return [("messages", messages), *data]


def _read_update(call: Call, update: object) -> list[tuple[str, Any]]:
    if isinstance(update, Command) and update.graph and call.parent:
        return [(HANDOFF, update)]
    if isinstance(update, Command) and not update.graph and (call.parent or not update.goto):
        writes = [(key, value) for key, value in internals.plain_writes(update)]
        return [*writes, (GOTO, update.goto)] if update.goto else writes
    if update is None or isinstance(update, Mapping):
        return list((update or {}).items())
    raise ACPOutputError(
        f"The `output` function returned a {type(update).__name__} that cannot be used. Return a "
        'state update, such as {"review": result.message}.'
    )
