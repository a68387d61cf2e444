"""The subgraph's own state: plain JSON under keys that its input and output do not show.

Nothing here can grant anything, since a run's `Command(update=...)` can write it. The session and
a person's approvals are in the binding's record.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from langchain_core.messages import AnyMessage
from langgraph.graph import StateGraph, add_messages
from typing_extensions import TypedDict, get_type_hints

from ..protocol.values import JSONObject
from .stored import Stored

typed_dict: Any = TypedDict  # for types that are made at run time


def _merge_or_clear(kept: JSONObject, new: JSONObject | None) -> JSONObject:
    return {} if new is None else {**kept, **new}


def _extend_or_clear(kept: list[Any], new: list[Any] | None) -> list[Any]:
    return [] if new is None else [*kept, *new]


def input_fields(schema: type[Any] | None) -> dict[str, Any]:
    """`messages`, and the fields of the user's `state_schema`, with their reducers."""
    hints = get_type_hints(schema, include_extras=True) if schema else {}
    names = getattr(schema, "model_fields", hints)
    return {"messages": Annotated[list[AnyMessage], add_messages]} | {n: hints[n] for n in names}


def without_managed(fields: dict[str, Any]) -> dict[str, Any]:
    """Values such as `RemainingSteps` may be read, but are neither input nor output."""
    managed = StateGraph(typed_dict("State", fields)).managed
    return {name: hint for name, hint in fields.items() if name not in managed}


class PrivateState(TypedDict, total=False):
    acp_turn: JSONObject | None
    acp_prompt: list[JSONObject] | None  # the `prompt` option, as ACP content
    acp_results: Annotated[dict[str, JSONObject], _merge_or_clear]  # of our tools, by call
    acp_writes: Annotated[list[Any], _extend_or_clear]  # of our tools, for the parent


@dataclass(kw_only=True)
class TurnState(Stored):
    """`acp_turn`. `docs/stored-formats.md` describes each field."""

    id: str
    session_key: str | None = None
    default_key: str | None = None
    # While it runs
    pause: str | None = None
    question: JSONObject | None = None
    reply: JSONObject | None = None
    calls: list[JSONObject] = field(default_factory=list)
    late: dict[str, JSONObject] = field(default_factory=dict)
    rejections: list[JSONObject] = field(default_factory=list)
    rejection_prompts: int = 0
    repair_prompts: int = 0
    # What it adds up to
    steps: list[JSONObject] = field(default_factory=list)
    steps_written: int = 0
    decisions: list[JSONObject] = field(default_factory=list)
    usage: JSONObject | None = None
    answer: JSONObject | None = None

    @classmethod
    def of(cls, state: PrivateState) -> Self:
        return cls.load(state.get("acp_turn") or {})

    def add_steps(self, steps: list[JSONObject], keeps_details: bool) -> None:
        for step in steps:
            brief = [call | {"args": {}, "output": ""} for call in step["calls"]]
            self.steps.append(step if keeps_details else step | {"calls": brief})
