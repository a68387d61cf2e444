"""A turn's writes to the state: checked, and put in the form that the caller takes."""

from collections.abc import Iterable
from typing import Any, cast

from langgraph.types import Command, Overwrite

from ..errors import ACPOutputError
from .call import Call
from .internals import Parent
from .turn.toolbox import GOTO

HANDOFF = "__handoff__"  # stands for a key among the writes, for a `Command` to an outer graph


def check_keys(call: Call, keys: Iterable[str]) -> None:
    """LangGraph would drop a write to a key that the state lacks, without a word."""
    if call.parent and (call.is_node or call.entry.kind == "tool"):
        known, owner = call.parent.keys, "the parent's state"
    elif call.is_alone:
        known, owner = call.spec.state_fields, "`state_schema`"
    else:
        return
    if missing := [key for key in keys if key not in known and key not in (GOTO, HANDOFF)]:
        raise ACPOutputError(
            f"It writes to the key {missing[0]!r}, which {owner} lacks. Add the key there, or "
            "change what `output` or the tool writes."
        )


def as_commands(parent: Parent, writes: list[tuple[str, Any]]) -> list[Command[Any]]:
    """The writes as a tool returns them. One `Command` of a tool holds one write to each key."""
    if handoff := dict(writes).get(HANDOFF):
        return [handoff]
    values, goto = _by_key(parent, writes)
    commands: list[Command[Any]] = [
        Command(update={key: value}) for key, several in values.items() for value in several
    ]
    return [*commands, Command(goto=goto)] if goto else commands


def as_update(call: Call, writes: list[tuple[str, Any]]) -> dict[str, Any] | Command[Any]:
    """The writes as the parent takes them: a dict, unless they need a `Command`."""
    assert call.parent is not None
    if handoff := dict(writes).get(HANDOFF):
        return cast(Command[Any], handoff)
    values, goto = _by_key(call.parent, writes)
    # A caller inside a node may well index the result, so there a dict is worth some work.
    has_several = any(len(several) > 1 for several in values.values())
    update = None if call.is_node and has_several else call.parent.combined(values)
    if update is None:
        return Command(update=[(k, v) for k, several in values.items() for v in several], goto=goto)
    return Command(update=update, goto=goto) if goto else update


def _by_key(
    parent: Parent, writes: list[tuple[str, Any]]
) -> tuple[dict[str, list[Any]], list[Any]]:
    """The values for each key, only the last where it has no reducer, and where to go next."""
    values: dict[str, list[Any]] = {}
    goto: list[Any] = []
    for key, value in writes:
        if key == GOTO:
            goto += value if isinstance(value, list | tuple) else [value]
        elif parent.keeps_one_write(key):
            values[key] = [value]
        else:
            values.setdefault(key, []).append(value)
    for key, several in values.items():
        # Within one step, LangGraph ignores the writes that follow an `Overwrite`.
        if len(several) > 1 and any(map(parent.resets, several)):
            values[key] = [Overwrite(parent.preview([(key, value) for value in several])[key])]
    return values, goto
