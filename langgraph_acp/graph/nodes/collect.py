"""The last node: turns the answer into the state update that the options ask for."""

from collections.abc import Mapping
from typing import Any

from langgraph.types import Command

from ...errors import ACPOutputError
from ..call import Call
from ..effects import Effects
from ..messages.answer import answer_message, data_of, history, result_of, text_of
from ..state import PrivateState, TurnState
from ..update import Update
from ..visit import Visit


async def collect(visit: Visit, state: PrivateState) -> Command[Any]:
    call = visit.call
    await gather(call, visit.io, state)
    writes = call.update.writes
    if call.parent is None:
        cleared = [(key, None) for key, value in state.items() if value]
        return Command(update=[*writes, *cleared])
    # A parent's node gets the writes from the entry point, and any other caller may stream them.
    return Command(
        update=[] if call.is_node else [w for w in writes if w[0] in call.spec.state_fields]
    )


async def gather(call: Call, io: Effects, state: PrivateState) -> None:
    """Leave the turn, and all that it writes, on the call."""
    turn = TurnState.of(state)
    update = Update.load(state.get("acp_writes")).then(await _output(call, io, turn))
    call.check_keys(update.keys)
    call.finished, call.update = turn, update


async def _output(call: Call, io: Effects, turn: TurnState) -> Update:
    output, has_data = call.spec.options["output"], call.spec.response_format is not None
    if callable(output):
        return _read_update(call, await io.call(output, result_of(call, turn)))
    if output != "messages":
        return Update([(str(output), data_of(call, turn) if has_data else text_of(turn))])
    if call.entry.kind == "tool":
        return Update()  # the answer goes in the tool's message
    is_full = call.spec.options["output_mode"] == "full_history"
    messages = history(call, turn, turn.steps_written) if is_full else [answer_message(call, turn)]
    data = [("structured_response", data_of(call, turn))] if has_data else []
    return Update([("messages", messages), *data])


def _read_update(call: Call, update: object) -> Update:
    if isinstance(update, Command) and update.graph and call.parent:
        return Update(handoff=update)
    if isinstance(update, Command) and not update.graph and (call.parent or not update.goto):
        return Update.of(update)
    if update is None or isinstance(update, Mapping):
        return Update(list((update or {}).items()))
    raise ACPOutputError(
        f"The `output` function returned a {type(update).__name__} that cannot be used. Return a "
        'state update, such as {"review": result.message}.'
    )
