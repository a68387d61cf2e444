"""What a person is shown, and the answers that they may give. No I/O."""

import difflib
import json
import re
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from ...protocol.values import JSONObject, as_object, as_text
from ..messages.response_format import misfits_of, schema_problem
from .policy import PermissionRequest

# These could hide or reorder part of a command on a terminal.
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2060-\u2069\ufeff]")
_MAX_DIFF_WORK = 10**7


class _Answer(BaseModel):
    # An extra key may be an edit or a condition, and approving without it would approve too much.
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Approve(_Answer):
    type: Literal["approve"]
    scope: Literal["turn"] | None = None


class Reject(_Answer):
    type: Literal["reject"]
    message: str | None = None


class Decisions(_Answer):
    decisions: list[Approve | Reject] = Field(min_length=1, max_length=1)


class Accept(_Answer):
    action: Literal["accept"]
    content: dict[str, str | bool | int | float | list[str]] = {}


class Decline(_Answer):
    action: Literal["decline", "cancel"]


def approval_question(request: PermissionRequest, question_id: str) -> JSONObject:
    name = request.tool or request.title or request.kind
    action = {"name": name, "args": shown_args(request), "description": _description(request)}
    return {
        "type": "tool_approval",
        "tool_call_id": request.tool_call_id,
        **action,
        "acp": {
            "question": question_id,
            "agent": request.agent,
            "node": request.node,
            "kind": request.kind,
            "title": request.title,
            "locations": list(request.paths),
            "diffs": list(request.diffs),
        },
        "action_requests": [action],
        "review_configs": [{"action_name": name, "allowed_decisions": ["approve", "reject"]}],
    }


def elicitation_question(params: JSONObject, question_id: str, agent: str, node: str) -> JSONObject:
    return {
        "type": "elicitation",
        "message": as_text(params.get("message")),
        "schema": as_object(params.get("requestedSchema")),
        "acp": {"question": question_id, "agent": agent, "node": node},
    }


def shown_args(request: PermissionRequest) -> JSONObject:
    if request.args or not (request.command or request.paths):
        return request.args
    return {"command": request.command} if request.command else {"paths": list(request.paths)}


def answer_type(question: JSONObject) -> Any:
    """The interrupt's `response_schema`. What it validates comes out as a plain dict."""
    if question["type"] == "tool_approval":
        forms = '{"type": "approve"} or {"type": "reject", "message": "why"}'
        return Annotated[Approve | Reject | Decisions, _explained(forms)]

    def check_content(answer: JSONObject) -> JSONObject:
        schema = question["schema"]
        is_checked = answer["action"] == "accept" and not schema_problem(schema)
        if is_checked and (problems := misfits_of(answer["content"], schema)):
            raise ValueError(f"The content does not fit ({problems}). The question is still open.")
        return answer

    forms = '{"action": "accept", "content": {...}} or {"action": "decline"}'
    return Annotated[Accept | Decline, _explained(forms), AfterValidator(check_content)]


def _explained(forms: str) -> WrapValidator:
    def validate(value: object, check: ValidatorFunctionWrapHandler) -> JSONObject:
        try:
            answer: _Answer = check(value)
        except ValidationError:
            raise ValueError(f"The question is still open. Answer it with {forms}.") from None
        return (answer.decisions[0] if isinstance(answer, Decisions) else answer).model_dump()

    return WrapValidator(validate)


def _description(request: PermissionRequest) -> str:
    if request.command:
        is_elsewhere = request.command_cwd not in (None, request.cwd)
        where = f" in {request.command_cwd}" if is_elsewhere else ""
        parts = [f"{request.agent} asks to run{where}:", request.command]
    else:
        # A move's source, and a file too large for the agent to show, have no diff.
        has_diff = {diff["path"] for diff in request.diffs}
        parts = [
            f"{request.agent} asks for: {request.title or request.tool or request.kind}",
            *(path for path in request.paths if path not in has_diff),
        ]
        if request.args and not has_diff:
            parts.append(json.dumps(request.args, ensure_ascii=False))
    text = "\n".join([*parts, *map(_unified, request.diffs)])
    return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text)


def _unified(diff: JSONObject) -> str:
    path, old, new = diff["path"], _lines(diff["old_text"]), _lines(diff["new_text"])
    source = "/dev/null" if diff["old_text"] is None else path
    # difflib goes through the text once more for each change.
    changes = len(set(pairwise(new)) - set(pairwise(old)))
    if changes * len(old) > _MAX_DIFF_WORK:
        whole = [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
        return "\n".join([f"--- {source}", f"+++ {path}", *whole])
    return "\n".join(difflib.unified_diff(old, new, source, path, lineterm="")) or path


def _lines(text: str | None) -> list[str]:
    return re.split(r"\r?\n", text.removesuffix("\n").removesuffix("\r")) if text else []
