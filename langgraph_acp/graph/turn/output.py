"""A turn's stored steps and answer: as messages, as an `ACPResult` and as a state update."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages.ai import UsageMetadata
from langgraph.types import Command

from ...errors import ACPOutputError
from ...messages.content import answer_content, safe_name
from ...protocol.transcript import Event
from ...protocol.usage import Usage
from ...protocol.values import JSONObject, safe_id
from ...runtime.effects import Effects
from ...sessions.turn_state import TurnState
from ...workspace.changes import ACPChanges
from ..invocation.placement import Placement
from ..options.checked import CheckedOptions
from ..result import ACPResult
from ..state.history import result_id
from ..state.update import Update


@dataclass(frozen=True)
class TurnOutput:
    checked: CheckedOptions
    placement: Placement
    turn: TurnState
    asides: Mapping[str, list[Event]] = field(default_factory=dict)

    async def finish(
        self, io: Effects, tools_writes: list[Any] | None, state: Callable[[], object]
    ) -> "Finished":
        update = Update.of_tools(self.turn, tools_writes).then(await self._update(io, state))
        self.placement.check_keys(update.keys, self.checked.state_fields)
        return Finished(self.turn, update)

    def answer_message(self) -> AIMessage:
        answer = self._answer
        return AIMessage(
            answer_content(answer["text"], answer["images"]),
            id=answer["id"],
            name=self.placement.speaker,
            additional_kwargs=self._asides_of(answer["id"]) if answer["is_last"] else {},
            usage_metadata=_usage_metadata(self.turn.usage),
            response_metadata={"model_name": answer["model_name"], "acp": self.facts()},
        )

    def step_messages(self, first_step: int) -> list[BaseMessage]:
        messages: list[BaseMessage] = []
        for step in self.turn.steps[first_step:]:
            results = (self.tool_message(c, step["id"], n) for n, c in enumerate(step["calls"], 1))
            messages += [self.ai_message(step), *results]
        return messages

    def ai_message(self, step: JSONObject) -> AIMessage:
        return AIMessage(
            answer_content(step["text"], step["images"]),
            id=step["id"],
            name=self.placement.speaker,
            tool_calls=[*map(self.tool_call, step["calls"])],
            additional_kwargs=self._asides_of(step["id"]),
        )

    def tool_call(self, call: JSONObject) -> JSONObject:
        return self._named(call) | {"args": call["args"]}

    def tool_message(self, call: JSONObject, step_id: str, number: int) -> ToolMessage:
        named = self._named(call)
        return ToolMessage(
            call["output"] or f"({call['status']})",
            id=result_id(step_id, number),
            tool_call_id=named["id"],
            name=named["name"],
            status="success" if call["status"] == "completed" else "error",
        )

    def result(self, *, has_data: bool = True) -> ACPResult:
        facts = self.facts()
        if "changes" in facts:
            facts["changes"] = ACPChanges(facts["changes"])
        return ACPResult(
            **facts,
            message=self._answer["text"],
            model_name=self._answer["model_name"],
            structured_response=self._data() if has_data else None,
            plan=self.turn.plan,
            messages=self._history(0),
            usage_metadata=_usage_metadata(self.turn.usage),
        )

    @property
    def _answer(self) -> JSONObject:
        assert self.turn.answer is not None
        return self.turn.answer

    async def _update(self, io: Effects, state: Callable[[], object]) -> Update:
        output, has_data = self.checked.values["output"], self.checked.response_format is not None
        if callable(output):
            given = await self.checked.evaluate("output", io, self.result(), state())
            return _read_update(given, has_parent=self.placement.parent is not None)
        if output != "messages":
            return Update([(str(output), self._data() if has_data else self._answer["text"])])
        if self.placement.kind == "tool":
            return Update()  # the answer goes in the tool's message
        is_full = self.checked.values["output_mode"] == "full_history"
        messages = self._history(self.turn.steps_written) if is_full else self._ending()
        data = [("structured_response", self._data())] if has_data else []
        return Update([("messages", messages), *data])

    def _history(self, first_step: int) -> list[BaseMessage]:
        """The steps, then the answer. Last words that a tool call followed stay in their step."""
        answer = self.answer_message()
        if not self._answer["is_last"]:
            answer = answer.model_copy(update={"content": "", "id": f"{answer.id}-end"})
        return [*self.step_messages(first_step), *self.turn.steered_messages(), answer]

    def _ending(self) -> list[BaseMessage]:
        return [*self.turn.steered_messages(), self.answer_message()]

    def _asides_of(self, step_id: str) -> JSONObject:
        """LangChain makes a `reasoning` content block of `reasoning_content`."""
        events = self.asides.get(step_id, ())
        thought = "".join(event.get("text", "") for event in events)
        plans = [event["entries"] for event in events if "entries" in event]
        asides = {"reasoning_content": thought, "plan": plans[-1] if plans else None}
        return {key: value for key, value in asides.items() if value}

    def _data(self) -> object:
        response_format = self.checked.response_format
        return response_format and response_format.validated(self._answer["data"])

    def facts(self) -> JSONObject:
        return {
            "agent": self.turn.agent or self.checked.agent_name,
            **{key: self._answer[key] for key in ("session_id", "turn", "stop_reason", "cost")},
            "tool_calls": [
                self._named(call)
                | {"kind": call["kind"], "title": call["title"][:200], "status": call["status"]}
                | {key: call[key] for key in ("parent_tool_call_id",) if key in call}
                for step in self.turn.steps
                for call in step["calls"]
            ],
            "permissions": list(self.turn.decisions),
            "stopped": self._answer.get("stopped"),
            **({"changes": ref} if (ref := self._answer.get("changes")) else {}),
        }

    def _named(self, call: JSONObject) -> JSONObject:
        """A call's id and name, as a model API takes them. A step may hold the agent's own."""
        toolbox = self.checked.toolbox
        name = (toolbox and toolbox.meant_by(call)) or call["name"]
        return {"id": safe_id(call["tool_call_id"]), "name": safe_name(name)}


@dataclass(frozen=True)
class Finished:
    """What `collect` gives the entry point: the turn, and all that it and its tools write."""

    turn: TurnState
    update: Update


def usage_message(usage: JSONObject, model_name: str) -> AIMessage:
    metadata = {"model_name": model_name}
    return AIMessage("", usage_metadata=_usage_metadata(usage), response_metadata=metadata)


def _read_update(update: object, *, has_parent: bool) -> Update:
    if isinstance(update, Command) and update.graph and has_parent:
        return Update(handoff=update)
    if isinstance(update, Command) and not update.graph and (has_parent or not update.goto):
        return Update.of(update)
    if update is None or isinstance(update, Mapping):
        return Update(list((update or {}).items()))
    raise ACPOutputError(
        f"The `output` function returned a {type(update).__name__} that cannot be used. Return a "
        'state update, such as {"review": result.message}.'
    )


def _usage_metadata(stored: JSONObject | None) -> UsageMetadata | None:
    if stored is None:
        return None
    usage = Usage(**stored)
    metadata = UsageMetadata(
        input_tokens=usage.input,
        output_tokens=usage.output,
        total_tokens=usage.input + usage.output,
    )
    if usage.cache_read or usage.cache_write:
        metadata["input_token_details"] = {
            "cache_read": usage.cache_read,
            "cache_creation": usage.cache_write,
        }
    if usage.thought:
        metadata["output_token_details"] = {"reasoning": usage.thought}
    return metadata
