"""The OpenAI Responses API, streamed. Every answer costs 100 tokens in and 10 out.

A tool inside a namespace is offered to the script as NAMESPACE.NAME. A free-form tool such as
`apply_patch` takes its text from the argument "input". Codex hides its shell, its editor and
MCP tools behind one tool that runs JavaScript, so a call to one of them becomes a small program.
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

Tool = dict[str, Any]

EXEC = "functions.exec"
EXEC_HEADER = re.compile(r"\AScript completed\n.*\nOutput:\n")
PROGRAM = """\
// @exec: {"yield_time_ms": 600000, "max_output_tokens": 100000}
const suffix = %s, tool = ALL_TOOLS.find(t => t.name.endsWith(suffix));
const result = tool ? await tools[tool.name](%s) : `no tool ${suffix}`;
text(result.output ?? result.content?.map(block => block.text).join("") ?? result);
"""
# Codex also asks the model to name the session and, in its default mode, to review approvals.
SIDE_ANSWERS = {"title": '{"title": "Scripted"}', "outcome": '{"outcome": "allow"}'}
TOO_LONG = {
    "code": "context_length_exceeded",
    "message": "Your input exceeds the context window of this model. Please adjust your input.",
}
USAGE = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}


def matches(path: str) -> bool:
    return path.partition("?")[0].endswith("/responses")


def respond(exchange: Exchange) -> None:
    body = exchange.body
    offered = body.get("tools", []) + [t for item in body["input"] for t in item.get("tools", [])]
    tools = _by_name(offered)
    wanted = body.get("text", {}).get("format", {}).get("schema", {}).get("properties", {})
    side_answer = next((text for key, text in SIDE_ANSWERS.items() if key in wanted), None)
    reply = Say([side_answer]) if side_answer else exchange.decide(_read(body, tools))
    if isinstance(reply, Fail) and reply.is_too_long:
        exchange.start_events(reply)
        failure = {"type": "response.failed", "response": {"status": "failed", "error": TOO_LONG}}
        exchange.send_event(failure, "response.failed")
        return
    if isinstance(reply, Fail):
        error = {"type": "scripted_error", "message": f"scripted failure {reply.status}"}
        exchange.send_json({"error": error}, reply.status)
        return
    _stream(exchange, _call(reply, tools) if isinstance(reply, Call) else _message(reply), reply)


def _by_name(offered: list[Tool]) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for tool in offered:
        if tool["type"] == "namespace":
            space = tool["name"]
            tools |= {f"{space}.{t['name']}": {**t, "namespace": space} for t in tool["tools"]}
        else:
            tools[tool.get("name") or tool["type"]] = tool
    return tools


def _read(body: dict[str, Any], tools: dict[str, Tool]) -> Conversation:
    schemas = {name: tool.get("parameters") or {} for name, tool in tools.items()}
    conversation = Conversation(tools=schemas)
    if EXEC in tools:
        conversation.tools["exec_command"] = {"properties": {"cmd": {}}}
        conversation.has_unlisted_tools = True
    for item in body["input"]:
        if item.get("type", "").endswith("_call_output"):
            output = "".join(part.get("text", "") for part in _parts(item["output"]))
            conversation.tool_results.append(EXEC_HEADER.sub("", output))
        elif item.get("type") == "agent_message":  # a subagent's task
            for part in _parts(item["content"]):
                conversation.add_user_text(part.get("encrypted_content", ""))
        elif item.get("role") == "user":
            for part in _parts(item["content"]):
                if part["type"] == "input_image":
                    conversation.images += 1
                else:
                    conversation.add_user_text(part.get("text", ""))
    return conversation


def _parts(content: str | list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{"type": "input_text", "text": content}] if isinstance(content, str) else content


def _call(call: Call, tools: dict[str, Tool]) -> dict[str, Any]:
    if call.name not in tools:
        argument = call.arguments["input"] if call.name == "apply_patch" else call.arguments
        call = Call(EXEC, {"input": PROGRAM % (json.dumps(call.name), json.dumps(argument))})
    tool = tools[call.name]
    unique = uuid.uuid4().hex
    item = {"call_id": f"call_{unique}", "name": tool["name"], "status": "completed"}
    if "namespace" in tool:
        item["namespace"] = tool["namespace"]
    if tool["type"] == "custom":
        text = call.arguments["input"]
        return {**item, "id": f"ctc_{unique}", "type": "custom_tool_call", "input": text}
    arguments = json.dumps(call.arguments)
    return {**item, "id": f"fc_{unique}", "type": "function_call", "arguments": arguments}


def _message(say: Say) -> dict[str, Any]:
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": "".join(say.chunks), "annotations": []}],
    }


def _stream(exchange: Exchange, item: dict[str, Any], reply: Say | Call) -> None:
    def send(kind: str, **fields: Any) -> None:
        exchange.send_event({"type": f"response.{kind}", **fields}, f"response.{kind}")

    response = {"id": f"resp_{uuid.uuid4().hex}", "model": exchange.body["model"]}
    exchange.start_events(reply)
    send("created", response={**response, "status": "in_progress", "output": []})
    items = [(item, reply)]
    if isinstance(reply, Say) and reply.preface:
        preface = Say([reply.preface])
        items.insert(0, (_message(preface) | {"phase": "commentary"}, preface))
        item["phase"] = "final_answer"
    for index, (item, part) in enumerate(items):
        started = {**item, "status": "in_progress"}
        if isinstance(part, Say):
            send("output_item.added", output_index=index, item={**started, "content": []})
            place = {"item_id": item["id"], "output_index": index, "content_index": 0}
            for chunk in part.chunks:
                send("output_text.delta", delta=chunk, **place)
                time.sleep(part.pause)
            if part.ending == "break":
                exchange.break_off()
        else:
            send("output_item.added", output_index=index, item=started)
        send("output_item.done", output_index=index, item=item)
    response |= {"status": "completed", "output": [item for item, _ in items], "usage": USAGE}
    if isinstance(reply, Say) and reply.ending == "cut":
        response |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    send(response["status"], response=response)
