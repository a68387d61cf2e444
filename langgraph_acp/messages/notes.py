"""The notes that we ourselves put into prompts."""

import json
import re
from collections.abc import Sequence

from ..protocol.values import JSONObject

GO_ON = "[Workflow note]"  # opens a note after which the agent is to carry on with its task
REJECTED = "<permission-rejected>"
UNNAMED_CALL = "the one that you last asked to be allowed"
_ARGS_SHOWN = 2000
_FILES_SHOWN = _CALLS_SHOWN = 100

CUT_SHORT = (
    f"{GO_ON} Your last turn was cut short. Check what is already done, do not do any of it again, "
    "and finish the task."
)
CUT_SHORT_WITH_INPUT = (
    "<turn-cut-short>Your last turn was stopped before it ended, and anything that you were still "
    "waiting to be allowed was not approved. New input follows.</turn-cut-short>"
)
MAYBE_RECEIVED = (
    "<turn-cut-short>Some or all of what follows was sent before, in a turn that was cut short, "
    "perhaps before it reached you. Check what is already done, and do only the rest."
    "</turn-cut-short>"
)
CORRECTION = (
    "<correction>The user has changed the last message that you had from them. Stop following its "
    "earlier text. It now reads as follows.</correction>"
)
FILES_AHEAD = (
    "<files-ahead>The conversation has gone back to an earlier point, and the files have not. They "
    "may hold changes that you do not remember, so read a file before you rely on it.</files-ahead>"
)
PLAN_APPROVED = f"{GO_ON} Your plan has now been approved, and plan mode is over. Carry it out."
RESTATE = (
    "<answer-lost>Your last answer did not reach the workflow. Give that answer again in full. "
    "Do not do the work again, and use no tools.</answer-lost>"
)
HISTORY = (
    "<history-start>The messages up to the end of the history are the conversation so far, with "
    "your own earlier answers. They need no action.</history-start>"
)
HISTORY_ATTACHMENT = "(An attachment is left out here, since it could not be sent to you.)"
HISTORY_END = "<history-end>That was the history. New input follows.</history-end>"


def folder_moved(old: str, new: str) -> str:
    return f"<folder-moved>You now work in {new}. Do not use {old} any more.</folder-moved>"


def folder_named(cwd: str) -> str:
    return f"<folder>You now work in {cwd}, whichever folder you worked in before.</folder>"


def changed_files(ref: JSONObject) -> str:
    """For the model that has called an agent as its tool."""
    changed = [*ref["files"].items(), *((path, "not saved") for path in ref["not_covered"])]
    lines = [
        f"\n- {kind}: {p if p.isprintable() else repr(p)}" for p, kind in changed[:_FILES_SHOWN]
    ]
    if more := len(changed) - len(lines):
        lines.append(f"\n- and {more:,} more")
    return "".join(["\n\nFiles changed:", *lines]) if lines else ""


def history_gap(count: int) -> str:
    return f"<history-gap>{count} parts of the history are left out here, for length.</history-gap>"


def history_cut(count: int) -> str:
    return f"\n<history-gap>{count} characters are left out here, for length.</history-gap>\n"


def standing_instructions(text: str, *, replace: bool) -> str:
    lead = "These replace your earlier standing instructions.\n" if replace else ""
    return f"<standing-instructions>\n{lead}{text}\n</standing-instructions>"


def response_format(schema: JSONObject) -> str:
    return (
        "<response-format>\nEnd your answer with one JSON value that fits this JSON Schema:\n"
        f"{json.dumps(schema, ensure_ascii=False)}\n</response-format>"
    )


def repair(problem: str) -> str:
    return (
        f"<answer-misfit>Your answer does not fit the schema. {_quoted(problem)}\n"
        "Answer again with the corrected JSON alone, and use no tools.</answer-misfit>"
    )


def call_in_words(name: str, args: JSONObject) -> str:
    return f"{name} {json.dumps(args, ensure_ascii=False):.{_ARGS_SHOWN}}"


def call_with_status(call: JSONObject) -> str:
    return f"{call['title'] or call['name']:.200} ({call['status']})"


def approved(call: str) -> str:
    return (
        f"{GO_ON} This call has now been approved: {_quoted(call)}\nIt has not run, whatever you "
        "were told. Make exactly that call again, and go on with the task, including any other "
        "call that was left waiting."
    )


def rejected(call: str, reason: str | None) -> str:
    why = f"\nThe reason given: {_quoted(reason)}" if reason else ""
    way_on = "Go on as that reason says" if reason else "Go on without it"
    return (
        f"{REJECTED}This call was rejected, and did not run: {_quoted(call)}{why}\n"
        f"Do not make that call, or try to get around the rejection. {way_on}, then give your "
        "whole answer.</permission-rejected>"
    )


def edited(call: str, name: str, args: JSONObject) -> str:
    return (
        f"{GO_ON} This call did not run, and must not: {_quoted(call)}\nA person has edited it. "
        "Make exactly this call in its place, which is approved, then go on with the task and give "
        f"your whole answer:\n{json.dumps({'name': name, 'args': args}, ensure_ascii=False)}"
    )


def steered(message_id: str, text: str) -> str:
    return (
        f'<user-message id="{message_id}">\n{_quoted(text)}\n</user-message>\nThe user sent that '
        "while you were at work. Take it into account, go on, and give your whole answer."
    )


def taken_over(calls: Sequence[str]) -> str:
    listed = "".join(f"\n- {call!r}" for call in calls[-_CALLS_SHOWN:])
    return (
        "<taken-over>Another agent began on what follows, and failed. Check what is already done, "
        f"and do only the rest. It made these calls:{_quoted(listed)}\n</taken-over>"
    )


def without_who(reply: JSONObject) -> JSONObject:
    """Who answered is for the record, and not for the agent."""
    return {key: value for key, value in reply.items() if key != "who"}


def elicited(question: str, reply: JSONObject) -> str:
    return (
        f"{GO_ON} You asked: {_quoted(question)}\nThe reply has now come: "
        f"{json.dumps(without_who(reply), ensure_ascii=False)}\nGo on with the task."
    )


def late_result(tool: str, args: JSONObject, result: str, *, is_error: bool) -> str:
    return (
        f"{GO_ON} Your call to the tool {tool} with {json.dumps(args, ensure_ascii=False)} did "
        f"run, whatever you were told. Do not repeat it. It {'failed' if is_error else 'returned'}:"
        f"\n<tool-result>\n{_quoted(result)}\n</tool-result>\nGo on, then give your whole answer."
    )


def _quoted(text: str) -> str:
    """Keep other people's text from closing the tag that it stands in."""
    tags = "permission-rejected|answer-misfit|tool-result|user-message|taken-over"
    return re.sub(rf"<(?=/({tags}))", "&lt;", text)
