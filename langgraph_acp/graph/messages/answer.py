"""A turn's stored steps and answer, as LangChain messages and as an `ACPResult`. No I/O."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages.ai import UsageMetadata

from ...protocol.usage import Usage
from ...protocol.values import JSONObject
from ..call import Call
from ..result import ACPResult
from ..state import TurnState
from .content import answer_content, safe_name


def answer_message(call: Call, turn: TurnState) -> AIMessage:
    answer = _answer(turn)
    return AIMessage(
        answer_content(answer["text"], answer["images"]),
        id=answer["id"],
        name=call.speaker,
        usage_metadata=_usage_metadata(turn.usage),
        response_metadata={"model_name": answer["model_name"], "acp": _facts(call, turn)},
    )


def usage_message(usage: JSONObject, model_name: str) -> AIMessage:
    metadata = {"model_name": model_name}
    return AIMessage("", usage_metadata=_usage_metadata(usage), response_metadata=metadata)


def step_messages(call: Call, steps: Sequence[JSONObject]) -> list[BaseMessage]:
    messages: list[BaseMessage] = []
    for step in steps:
        calls = [
            {"id": made["tool_call_id"], "name": _tool_name(call, made), "args": made["args"]}
            for made in step["calls"]
        ]
        content = answer_content(step["text"], step["images"])
        messages.append(AIMessage(content, id=step["id"], name=call.speaker, tool_calls=calls))
        messages += [
            ToolMessage(
                made["output"] or f"({made['status']})",
                id=f"{step['id']}-{number}",
                tool_call_id=made["tool_call_id"],
                name=_tool_name(call, made),
                status="success" if made["status"] == "completed" else "error",
            )
            for number, made in enumerate(step["calls"], 1)
        ]
    return messages


def history(call: Call, turn: TurnState, first_step: int = 0) -> list[BaseMessage]:
    """The steps, then the answer. Last words that a tool call followed stay in their step."""
    answer = answer_message(call, turn)
    if not _answer(turn)["is_last"]:
        answer = answer.model_copy(update={"content": "", "id": f"{answer.id}-end"})
    return [*step_messages(call, turn.steps[first_step:]), answer]


def text_of(turn: TurnState) -> str:
    return str(_answer(turn)["text"])


def data_of(call: Call, turn: TurnState) -> object:
    response_format = call.spec.response_format
    return response_format and response_format.validated(_answer(turn)["data"])


def result_of(call: Call, turn: TurnState) -> ACPResult:
    answer = _answer(turn)
    return ACPResult(
        **_facts(call, turn),
        message=answer["text"],
        model_name=answer["model_name"],
        structured_response=data_of(call, turn),
        messages=history(call, turn),
        usage_metadata=_usage_metadata(turn.usage),
    )


def _answer(turn: TurnState) -> JSONObject:
    assert turn.answer is not None
    return turn.answer


def _facts(call: Call, turn: TurnState) -> JSONObject:
    answer = _answer(turn)
    return {
        "agent": call.spec.agent_name,
        **{key: answer[key] for key in ("session_id", "turn", "stop_reason", "cost")},
        "tool_calls": [
            {"id": made["tool_call_id"], "name": _tool_name(call, made)}
            | {"kind": made["kind"], "title": made["title"][:200], "status": made["status"]}
            for step in turn.steps
            for made in step["calls"]
        ],
        "permissions": list(turn.decisions),
    }


def _tool_name(call: Call, made: JSONObject) -> str:
    toolbox = call.spec.toolbox
    return safe_name((toolbox and toolbox.meant_by(made)) or made["name"])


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
