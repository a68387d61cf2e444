"""The subgraph's own state, and the user's, be that a mapping, a dataclass or a Pydantic model.

Nothing in ours can grant anything, since a run's `Command(update=...)` can write it. The session
and a person's approvals are in the binding.
"""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, Generic, TypeVar

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, RemoveMessage
from langgraph.channels import BinaryOperatorAggregate, UntrackedValue
from langgraph.graph import StateGraph, add_messages
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from typing_extensions import TypedDict, get_type_hints

from ...messages.response_format import typed_dict
from ...protocol.values import JSONObject
from .accounts import Unkept

T = TypeVar("T")


def _merge_or_clear(kept: JSONObject, new: JSONObject | None) -> JSONObject:
    return {} if new is None else {**kept, **new}


def _extend_or_clear(kept: list[Any], new: list[Any] | None) -> list[Any]:
    return [] if new is None else [*kept, *new]


def input_fields(schema: type[Any] | None) -> dict[str, Any]:
    """`messages`, and the fields of the user's `state_schema`, with their reducers."""
    hints = get_type_hints(schema, include_extras=True) if schema else {}
    names = getattr(schema, "model_fields", hints)
    return {"messages": Annotated[list[AnyMessage], add_messages]} | {n: hints[n] for n in names}


def replaces_by_id(hint: object) -> bool:
    """Whether a `messages` field of that type takes writes as `add_messages` does."""
    channel = StateGraph(typed_dict("State", {"messages": hint})).channels["messages"].copy()
    first, second = AIMessage("a", id="1"), AIMessage("b", id="2")
    again = AIMessage("c", id="1", additional_kwargs={"mark": 1})
    try:
        for write in ([second], [RemoveMessage(REMOVE_ALL_MESSAGES), first, second], [again]):
            channel.update([write])
        return list(channel.get()) == [again, second]
    except Exception:  # the reducer is the user's
        return False


def outer_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """For the input or the output. Values such as `RemainingSteps` are neither."""
    state = typed_dict("State", fields)
    channels, bare = StateGraph(state).channels, get_type_hints(state)
    # LangGraph compares a key's reducers by name, and a `partial` has none.
    return {
        key: bare[key] if _has_nameless_reducer(channel) else fields[key]
        for key, channel in channels.items()
    }


def _has_nameless_reducer(channel: object) -> bool:
    reducer = channel.operator if isinstance(channel, BinaryOperatorAggregate) else None
    return reducer is not None and not hasattr(reducer, "__name__")


class Handed(dict[str, Any], Generic[T]):
    """An object for the next node of this very invocation.

    LangGraph does store an untracked write if a run with `durability="exit"` is stopped. It then
    stores only the mapping, which is empty, and a later run gets no object out of that.
    """

    def __init__(self, value: T) -> None:
        super().__init__()
        self.value = value


def handed(value: Handed[T] | None) -> T | None:
    return value.value if isinstance(value, Handed) else None


class PrivateState(TypedDict, total=False):
    acp_turn: JSONObject | None
    acp_prompt: list[JSONObject] | None  # the `prompt` option, as ACP content
    acp_results: Annotated[dict[str, JSONObject], _merge_or_clear]  # of our tools, by call
    acp_writes: Annotated[list[Any], _extend_or_clear]  # of our tools, until the turn has them
    # These two are `Handed` from one node to the next, or to the entry point.
    acp_opened: Annotated[Any, UntrackedValue]
    acp_finished: Annotated[Any, UntrackedValue]
    acp_step: Annotated[Any, Unkept]  # see `accounts.py`


TURN_KEYS = ("acp_turn", "acp_prompt", "acp_results", "acp_writes")  # those that are stored
TOOLS_HEARD = dict.fromkeys(("acp_results", "acp_writes"))  # once the turn has taken them in


def as_mapping(state: object) -> Mapping[str, Any]:
    if isinstance(state, Mapping):
        return state
    if isinstance(state, BaseModel) or dataclasses.is_dataclass(state):
        return {name: getattr(state, name) for name in _field_names(type(state))}
    return {"messages": state}  # as in `Send("agent", "Review this")`


def in_schema(values: dict[str, Any], schema: type[Any] | None) -> object:
    if schema and (dataclasses.is_dataclass(schema) or issubclass(schema, BaseModel)):
        return schema(**{key: values[key] for key in _field_names(schema) if key in values})
    return values


def with_changes(state: object, changes: dict[str, Any]) -> object:
    if isinstance(state, BaseModel):
        return state.model_copy(update=changes)
    if dataclasses.is_dataclass(state) and not isinstance(state, type):
        fields = _field_names(type(state))  # a node's input may be only a part of the state
        return dataclasses.replace(state, **{k: v for k, v in changes.items() if k in fields})
    return {**state, **changes} if isinstance(state, Mapping) else state


def comparable(value: object) -> object:
    """A value as plain data, without the ids and addresses that differ from run to run."""
    if isinstance(value, BaseMessage):
        return [value.type, value.name, value.content]
    if isinstance(value, Mapping | BaseModel) or dataclasses.is_dataclass(value):
        return {str(key): comparable(item) for key, item in as_mapping(value).items()}
    if isinstance(value, list | tuple):
        return [*map(comparable, value)]
    return to_jsonable_python(value, bytes_mode="hex", fallback=lambda odd: type(odd).__name__)


def _field_names(schema: type[Any]) -> list[str]:
    if issubclass(schema, BaseModel):
        return list(schema.model_fields)
    return [field.name for field in dataclasses.fields(schema)]
