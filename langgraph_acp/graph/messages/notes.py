"""The notes that we ourselves put into prompts."""

import json
import re

from ...protocol.values import JSONObject

GO_ON = "[Workflow note]"  # opens a note after which the agent is to carry on with its task
REJECTED = "<permission-rejected>"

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
RESTATE = (
    "<answer-lost>Your last answer did not reach the workflow. Give that answer again in full. "
    "Do not do the work again, and use no tools.</answer-lost>"
)
HISTORY = (
    "<history-start>The messages up to the end of the history are the conversation so far, with "
    "your own earlier answers. They need no action.</history-start>"
)
HISTORY_END = "<history-end>That was the history. New input follows.</history-end>"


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


def approved(call: str) -> str:
    return (
        f"{GO_ON} This call has now been approved: {_quoted(call)}\nIt has not run, whatever you "
        "were told. Make exactly that call again, and go on with the task, including any other "
        "call that was left waiting."
    )


def rejected(call: str, reason: str | None) -> str:
    why = f"\nThe reason given: {_quoted(reason)}" if reason else ""
    return (
        f"{REJECTED}This call was rejected, and did not run: {_quoted(call)}{why}\n"
        "Do not try to get around that. Go on without it, then give your whole answer."
        "</permission-rejected>"
    )


def elicited(question: str, reply: JSONObject) -> str:
    return (
        f"{GO_ON} You asked: {_quoted(question)}\nThe reply has now come: "
        f"{json.dumps(reply, ensure_ascii=False)}\nGo on with the task."
    )


def late_result(tool: str, args: JSONObject, result: str, *, is_error: bool) -> str:
    return (
        f"{GO_ON} Your call to the tool {tool} with {json.dumps(args, ensure_ascii=False)} did "
        f"run, whatever you were told. Do not repeat it. It {'failed' if is_error else 'returned'}:"
        f"\n<tool-result>\n{_quoted(result)}\n</tool-result>\nGo on, then give your whole answer."
    )


def _quoted(text: str) -> str:
    """Keep other people's text from closing the tag that it stands in."""
    return re.sub(r"<(?=/(permission-rejected|answer-misfit|tool-result))", "&lt;", text)
