"""Reading and writing a graph's state in the forms that LangGraph uses within."""

from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langgraph.types import Command, Overwrite

from ..protocol.values import JSONObject, as_object
from .loops import enclosing
from .names import CONFIG_KEY_READ

Writes = Sequence[Sequence[Any]]  # pairs of a state key and a value


def attributes(graph: Pregel[Any, Any, Any, Any]) -> dict[str, Any]:
    """What `copy()` passes to a graph's constructor."""
    return {key: value for key, value in vars(graph).items() if key != "__orig_class__"}


def plain_writes(command: Command[Any]) -> Writes:
    return command._update_as_tuples()


def tool_node_input(request: JSONObject, state: object) -> dict[str, Any]:
    call = request | {"type": "tool_call"}
    return {"__type": "tool_call_with_context", "tool_call": call, "state": state}


def read_state(config: RunnableConfig, keys: list[str]) -> dict[str, Any]:
    values: dict[str, Any] = config["configurable"][CONFIG_KEY_READ](keys)
    return values


def is_overwrite(value: object) -> bool:
    """Also in the two forms that an `Overwrite` takes as JSON."""
    fields = as_object(value)
    is_spelled = [*fields] == ["__overwrite__"] or fields.get("type") == "__overwrite__"
    return is_spelled or isinstance(value, Overwrite)


class OwnState:
    """The state of the graph that runs a node. It can still be read once that graph has ended."""

    def __init__(self, config: RunnableConfig) -> None:
        _, self._loop = next(enclosing(config))

    def get(self, key: str) -> Any:
        channel = self._loop.channels[key]
        return channel.get() if channel.is_available() else None

    def pending(self, key: str) -> list[Any]:
        """What the finished tasks of a step that failed have written."""
        return [value for _, name, value in self._loop.checkpoint_pending_writes if name == key]
