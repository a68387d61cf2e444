"""The Anthropic Messages API, streamed or not. An answer costs 100 tokens in and 10 out.

A session's title is free. Claude asks for it in the background, and adds its price to whichever
turn ends next.
"""

from __future__ import annotations

import json
import re
import time
import uuid
from typing import TYPE_CHECKING, Any

from ..script import Call, Conversation, Fail, Say

if TYPE_CHECKING:
    from ..server import Exchange

DEFERRED_TOOL = re.compile(r"^mcp__[\w-]+$", re.MULTILINE)  # named in a text, not in `tools`
TOO_LONG = "prompt is too long: 1200000 tokens > 1000000 maximum"
ERROR_TYPES = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}


def matches(path: str) -> bool:
    return "/v1/messages" in path


def wants_title(body: dict[str, Any]) -> bool:
    return "title" in str(body.get("output_config", {}).get("format"))


def respond(exchange: Exchange) -> None:
    if "count_tokens" in exchange.path:
        exchange.send_json({"input_tokens": 100})
        return
    is_title = wants_title(exchange.body)
    reply = Say(['{"title": "Scripted"}']) if is_title else exchange.decide(_read(exchange.body))
    if isinstance(reply, Fail):
        kind = ERROR_TYPES.get(reply.status, "api_error")
        error = {"type": kind, "message": reply.message(TOO_LONG)}
        exchange.send_json({"type": "error", "error": error}, reply.status)
        return
    message = _message(exchange.body["model"], reply)
    if is_title:
        message["usage"] = {"input_tokens": 0, "output_tokens": 0}
    if exchange.body.get("stream"):
        _stream(exchange, message, reply)
    else:
        exchange.send_json(message)


def _read(body: dict[str, Any]) -> Conversation:
    tools = {tool["name"]: tool.get("input_schema", {}) for tool in body.get("tools", [])}
    conversation = Conversation(tools=tools)
    for message in body["messages"]:
        for block in _blocks(message["content"]):
            for name in DEFERRED_TOOL.findall(block.get("text", "")):
                tools.setdefault(name, {})
            match block["type"]:
                case "text" if message["role"] == "user":
                    conversation.add_user_text(block["text"])
                case "image":
                    conversation.images += 1
                case "tool_result":
                    parts = _blocks(block.get("content", ""))
                    conversation.tool_results.append("".join(p.get("text", "") for p in parts))
    return conversation


def _blocks(content: str | list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _message(model: str, reply: Say | Call) -> dict[str, Any]:
    unique = uuid.uuid4().hex
    block: dict[str, Any]
    if isinstance(reply, Call):
        block = {
            "type": "tool_use",
            "id": f"toolu_{unique}",
            "name": reply.name,
            "input": reply.arguments,
        }
    else:
        block = {"type": "text", "text": "".join(reply.chunks)}
    preface = reply.preface if isinstance(reply, Say) else ""
    is_cut = isinstance(reply, Say) and reply.ending == "cut"
    stop_reason = "max_tokens" if is_cut else "end_turn"
    return {
        "id": f"msg_{unique}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [{"type": "text", "text": preface}, block] if preface else [block],
        "stop_reason": "tool_use" if isinstance(reply, Call) else stop_reason,
        "stop_sequence": None,
        "usage": {"input_tokens": 100, "output_tokens": 10},
    }


def _stream(exchange: Exchange, message: dict[str, Any], reply: Say | Call) -> None:
    def send(kind: str, **fields: Any) -> None:
        exchange.send_event({"type": kind, **fields}, kind)

    block = message["content"][-1]
    usage = {**message["usage"], "output_tokens": 0}
    exchange.start_events(reply)
    send("message_start", message={**message, "content": [], "stop_reason": None, "usage": usage})
    if isinstance(reply, Call):
        send("content_block_start", index=0, content_block={**block, "input": {}})
        text = json.dumps(reply.arguments)
        for piece in (text[:-1], text[-1]):  # so that the last field comes after the others
            delta = {"type": "input_json_delta", "partial_json": piece}
            send("content_block_delta", index=0, delta=delta)
        send("content_block_stop", index=0)
    else:
        blocks = [[reply.preface], reply.chunks] if reply.preface else [reply.chunks]
        for index, chunks in enumerate(blocks):
            send("content_block_start", index=index, content_block={**block, "text": ""})
            for chunk in chunks:
                delta = {"type": "text_delta", "text": chunk}
                send("content_block_delta", index=index, delta=delta)
                time.sleep(reply.pause)
            if reply.ending == "break":
                exchange.break_off()
            if reply.ending == "garble":
                send("error", error={"type": "invalid_stream", "message": "scripted"})
                return
            send("content_block_stop", index=index)
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    send("message_delta", delta=ending, usage=message["usage"])
    send("message_stop")
