"""Keeps `messages` fit for a chat model, though a step is written before its calls have results.

Such a step is marked as waiting. It is written again under its id once it has ended. If its turn
never gets that far, each of its calls gets a result that says so.
"""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage, ToolMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES

_WAITING = "acp_waiting"
_ABANDONED = "(No result: the turn was cut short. If this call was allowed, it may have run.)"
_ENDED = {
    "completed": "(The call completed. Its output was not kept, since the agent was stopped.)",
    "failed": "(The call failed. Its output was not kept, since the agent was stopped.)",
}


def as_waiting(step: AIMessage, statuses: list[str]) -> AIMessage:
    """`statuses` are its calls'. A result below the step would hide a chat UI's question."""
    marked = step.additional_kwargs | {_WAITING: statuses}
    return step.model_copy(update={"additional_kwargs": marked})


def result_id(step_id: str | None, number: int) -> str:
    return f"{step_id}-{number}"


def write_for(held: Sequence[BaseMessage], new: Sequence[BaseMessage]) -> list[BaseMessage]:
    """What to write so that `held` gains `new`, and waiting steps that are not in it are closed."""
    waiting = {
        m.id: m for m in held if isinstance(m, AIMessage) and _WAITING in m.additional_kwargs
    }
    if not waiting:
        return list(new)
    given = {message.id: message for message in new}
    for step in waiting.values():
        if step.id not in given:
            given = {message.id: message for message in _abandoned(step)} | given
    before = {message.id: message for message in held}
    merged = before | given
    is_open: dict[str | None, bool] = {}  # of the newest call with an id, which may be used again
    wanted: dict[str | None, BaseMessage] = {}
    for key, message in merged.items():
        if isinstance(message, AIMessage):
            is_open |= {call["id"]: key in waiting for call in message.tool_calls}
        # A chat UI makes up a result for an open call, which says that all went well.
        if (
            isinstance(message, ToolMessage)
            and key not in given
            and is_open.get(message.tool_call_id)
        ):
            continue
        wanted[key] = message
        if key in waiting and isinstance(message, AIMessage):
            results = (result_id(key, n) for n in range(1, len(message.tool_calls) + 1))
            wanted |= {result: given[result] for result in results if result in given}
    if list(wanted) != list(merged):  # `add_messages` can only replace and append
        return [RemoveMessage(REMOVE_ALL_MESSAGES), *wanted.values()]
    return [message for key, message in given.items() if message != before.get(key)]


def _abandoned(step: AIMessage) -> list[BaseMessage]:
    kept = dict(step.additional_kwargs)
    statuses = dict(enumerate(kept.pop(_WAITING), 1))
    results = [
        ToolMessage(
            _ENDED.get(statuses.get(number, ""), _ABANDONED),
            id=result_id(step.id, number),
            tool_call_id=call["id"],
            name=call["name"],
            status="success" if statuses.get(number) == "completed" else "error",
        )
        for number, call in enumerate(step.tool_calls, 1)
    ]
    return [step.model_copy(update={"additional_kwargs": kept}), *results]
