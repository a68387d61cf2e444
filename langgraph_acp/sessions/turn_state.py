"""What a turn has come to so far, as the subgraph's state holds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from langchain_core.messages import BaseMessage, HumanMessage

from ..protocol.values import JSONObject
from .stored import Stored, upgrade_turn


@dataclass(kw_only=True)
class TurnState(Stored):
    """`acp_turn`. `docs/stored-formats.md` describes each field."""

    id: str
    session_key: str | None = None
    default_key: str | None = None
    agent: str | None = None  # if a function chose it
    # While it runs
    pause: str | None = None
    question: JSONObject | None = None
    calls: list[JSONObject] = field(default_factory=list)
    late: dict[str, JSONObject] = field(default_factory=dict)
    rejections: list[JSONObject] = field(default_factory=list)
    rejection_prompts: dict[str, int] = field(default_factory=dict)
    repair_prompts: int = 0
    # What it adds up to
    log: str | None = None  # at a pause, the entry that stands for the growing fields
    steps: list[JSONObject] = field(default_factory=list)
    steps_written: int = 0
    decisions: list[JSONObject] = field(default_factory=list)
    receipts: dict[str, JSONObject] = field(default_factory=dict)
    writes: list[Any] = field(default_factory=list)  # of the graph's tools, for the parent
    steered: list[JSONObject] = field(default_factory=list)
    plan: str | None = None
    is_plan_declined: bool = False  # with no reason, so the plan is the answer
    usage: JSONObject | None = None
    answer: JSONObject | None = None

    from_format_1 = staticmethod(upgrade_turn)

    @classmethod
    def of(cls, state: Mapping[str, Any]) -> Self:
        return cls.load(state.get("acp_turn") or {})

    def steered_messages(self) -> list[BaseMessage]:
        return [HumanMessage(each["text"], id=each["id"]) for each in self.steered]

    def add_steps(self, steps: list[JSONObject], keeps_details: bool) -> None:
        for step in steps:
            brief = [call | {"args": {}, "output": ""} for call in step["calls"]]
            self.steps.append(step if keeps_details else step | {"calls": brief})
