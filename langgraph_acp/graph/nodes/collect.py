"""The last node: turns the answer into the state update that the options ask for."""

from collections.abc import Iterable, Mapping
from typing import Any

from langgraph.types import Command

from ...errors import ACPOutputError
from .. import internals
from ..call import Call, Visit
from ..effects import Effects
from ..messages.answer import answer_message, history, result_of
from ..result import ACPResult
from ..state import PrivateState, TurnState
from ..turn.toolbox import GOTO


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


def check_keys(call: Call, keys: Iterable[str]) -> None:
    """LangGraph would drop a write to a key that the state lacks, without a word."""
    if call.parent and (call.is_node or call.entry.kind == "tool"):
        known, owner = call.parent.keys, "the parent's state"
    elif call.parent is None and call.entry.kind == "graph":
        known, owner = call.spec.state_fields, "`state_schema`"
    else:
        return
    if missing := [key for key in keys if key not in known and key != GOTO]:
        raise ACPOutputError(
            f"It writes to the key {missing[0]!r}, which {owner} lacks. Add the key there, or "
            "change what `output` or the tool writes."
        )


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
    return [
        ("messages", messages),
        *[("structured_response", result.structured_response)] * has_data,
    ]


def _read_update(call: Call, update: object) -> list[tuple[str, Any]]:
    if isinstance(update, Command) and (call.parent or not update.goto):
        writes = [(key, value) for key, value in internals.plain_writes(update)]
        return [*writes, *[(GOTO, update.goto)] * bool(update.goto)]
    if update is None or isinstance(update, Mapping):
        return list((update or {}).items())
    raise ACPOutputError(
        f"The `output` function returned a {type(update).__name__} that cannot be used. Return a "
        'state update, such as {"review": result.message}.'
    )


def as_commands(call: Call, writes: list[tuple[str, Any]]) -> list[Command[Any]]:
    """The writes as a tool returns them. One `Command` of a tool holds one write to each key."""
    values, goto = _by_key(call, writes)
    updates = [{key: value} for key, several in values.items() for value in several]
    return [*(Command(update=update) for update in updates), *[Command(goto=goto)] * bool(goto)]


def as_update(call: Call, writes: list[tuple[str, Any]]) -> dict[str, Any] | Command[Any]:
    """The writes as the parent takes them: a dict, unless they need a `Command`."""
    assert call.parent is not None
    values, goto = _by_key(call, writes)
    if call.is_node and any(len(several) > 1 for several in values.values()):
        return Command(
            update=[(key, v) for key, several in values.items() for v in several], goto=goto
        )
    update = {key: call.parent.combine(key, several) for key, several in values.items()}
    return Command(update=update, goto=goto) if goto else update


def _by_key(call: Call, writes: list[tuple[str, Any]]) -> tuple[dict[str, list[Any]], list[Any]]:
    """The values for each key, only the last where it has no reducer, and where to go next."""
    assert call.parent is not None
    values: dict[str, list[Any]] = {}
    goto: list[Any] = []
    for key, value in writes:
        if key == GOTO:
            goto += value if isinstance(value, list | tuple) else [value]
        elif call.parent.keeps_one_write(key):
            values[key] = [value]
        else:
            values.setdefault(key, []).append(value)
    return values, goto
