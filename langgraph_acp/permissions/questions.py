"""What a person is shown. No I/O."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from ..protocol.values import JSONObject, as_object, as_text
from .policy import PermissionRequest

# These could hide or reorder part of a command on a terminal.
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2060-\u2069\ufeff]")
_MAY_HAVE_RUN = (
    "This was approved before, but the agent was lost before it reported back. It may have run."
)
_GO_AHEAD = "go ahead with this plan"
# No `www.`, since a renderer would make a link of that.
_PLAIN_WORDS = re.compile(r"(?i)(?!.*www\.)[^\W_](?:[^\W_]|[ ,/-]|\.(?! )|:(?= |$))*")


class _Part(NamedTuple):
    text: str
    language: str | None = None  # of a block; the heading has none


def approval_question(
    request: PermissionRequest,
    question_id: str,
    plan: str | None,
    details: Sequence[str],
    *,
    is_whole: bool,
) -> JSONObject:
    """`details` end the description: the text of each diff, or what a search would show."""
    parts = _parts(request, plan, details)
    name = request.tool or request.title or request.kind
    action = {
        "name": name,
        "args": shown_args(request),
        "description": "\n\n".join(map(_in_markdown, parts)),
    }
    # With no arguments from the agent, nobody could tell that it has made the edited call.
    is_editable = request.args and is_whole and request.kind != "switch_mode"
    decisions = ["approve", "edit", "reject"] if is_editable else ["approve", "reject"]
    return {
        "type": "tool_approval",
        "tool_call_id": request.tool_call_id,
        **action,
        "description": "\n".join(part.text for part in parts),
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
        "review_configs": [{"action_name": name, "allowed_decisions": decisions}],
    }


def may_edit(shown: JSONObject) -> bool:
    return any("edit" in each["allowed_decisions"] for each in shown.get("review_configs", ()))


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


def _parts(request: PermissionRequest, plan: str | None, details: Sequence[str]) -> list[_Part]:
    agent, has_diff = request.agent, {diff["path"] for diff in request.diffs}
    if request.command and request.command_cwd not in (None, request.cwd):
        parts = [_Part(f"{agent} asks to run in {request.command_cwd}:")]
    elif request.command or plan:
        parts = [_Part(f"{agent} asks to {'run' if request.command else _GO_AHEAD}:")]
    else:
        parts = [_Part(f"{agent} asks for: {request.title or request.tool or request.kind}")]
    if request.command or plan:
        parts.append(_Part(request.command or plan or "", "sh" if request.command else "markdown"))
    else:
        # A move's source, and a file too large for the agent to show, have no diff.
        if paths := [path for path in request.paths if path not in has_diff]:
            parts.append(_Part("\n".join(paths), "text"))
        if request.args and not has_diff:
            parts.append(_Part(json.dumps(request.args, ensure_ascii=False), "json"))
    parts += [_Part(diff, "diff") for diff in details[: len(request.diffs)]]
    if warnings := details[len(request.diffs) :]:
        parts.append(_Part("\n".join(warnings), "text"))
    return [_Part(_INVISIBLE.sub(_spelled_out, text), language) for text, language in parts]


def _spelled_out(match: re.Match[str]) -> str:
    return ascii(match[0])[1:-1]


def _in_markdown(part: _Part) -> str:
    """Only words that cannot be read as markup stand outside a fence, which nothing can close."""
    if part.language is None and _PLAIN_WORDS.fullmatch(part.text):
        return part.text
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", part.text))])
    return f"{fence}{part.language or 'text'}\n{part.text}\n{fence}"


def as_asked_again(shown: JSONObject) -> JSONObject:
    def warned(item: JSONObject, gap: str) -> JSONObject:
        return item | {"description": f"{_MAY_HAVE_RUN}{gap}{item['description']}"}

    actions = [warned(action, "\n\n") for action in shown["action_requests"]]
    return warned(shown, "\n") | {
        "action_requests": actions,
        "acp": shown["acp"] | {"may_have_run": True},
    }
