"""Directives for the scripted agent that are awkward to write by hand."""

import json

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAA"
    "DUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
IMAGE = {"type": "image", "base64": PIXEL, "mime_type": "image/png"}


def update(kind, /, **fields):
    return f"[[update {json.dumps({'sessionUpdate': kind, **fields})}]]"


def chunk(text, kind="agent_message_chunk"):
    return update(kind, content={"type": "text", "text": text})


def picture():
    content = {"type": "image", "data": PIXEL, "mimeType": "image/png"}
    return update("agent_message_chunk", content=content)


def own_call(call_id, title="Read", status="completed", output="out", **args):
    """A call to one of the agent's own tools, which needs no permission."""
    start = {"toolCallId": call_id, "title": title, "rawInput": args, "status": "in_progress"}
    end = update("tool_call_update", toolCallId=call_id, status=status, rawOutput=output)
    return update("tool_call", kind="read", **start) + end


def usage(**counts):
    return f"[[usage {json.dumps({f'{part}Tokens': n for part, n in counts.items()})}]]"
