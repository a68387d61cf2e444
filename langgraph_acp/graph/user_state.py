"""The user's state, whether that is a mapping, a dataclass or a Pydantic model."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel
from pydantic_core import to_jsonable_python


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
