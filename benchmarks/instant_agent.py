"""An ACP agent that costs next to nothing, so that the client is what gets measured.

The prompt's last line is `chunks N`, `bytes N`, `calls N`, `updates N`, `append FILE`,
`asks N`, `uses N`, `edits FILE`, `writes FILE`, `steered N` (which waits for N steered messages)
or anything else.
"""

import json
import os
import sys

AFTER_STEERING = []  # what is left to send of the open turn, last first


def frame(**fields):
    return json.dumps({"jsonrpc": "2.0", **fields}, separators=(",", ":")).encode() + b"\n"


def update(session_id, kind, /, **fields):
    params = {"sessionId": session_id, "update": {"sessionUpdate": kind, **fields}}
    return frame(method="session/update", params=params)


def say(session_id, text):
    return update(session_id, "agent_message_chunk", content={"type": "text", "text": text})


def call(session_id, method, params, **fields):
    """Announce a tool call, wait for the client's reply to a request, and complete the call."""
    named = {"toolCallId": os.urandom(8).hex()}
    request = frame(
        id=0, method=method, params=params | {"sessionId": session_id, "toolCall": named}
    )
    sys.stdout.buffer.write(update(session_id, "tool_call", **named, **fields) + request)
    sys.stdout.buffer.flush()
    if "result" not in json.loads(sys.stdin.buffer.readline()):
        sys.exit()
    done = update(session_id, "tool_call_update", **named, status="completed", rawOutput="x" * 1000)
    sys.stdout.buffer.write(done)


def ask(session_id, **fields):
    options = [{"optionId": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
    call(session_id, "session/request_permission", {"options": options}, **fields)


def turn(session_id, words):
    match words:
        case ["asks", count]:
            for number in range(int(count)):
                ask(session_id, name="Bash", kind="execute", rawInput={"command": f"make {number}"})
        case ["uses", count]:
            for number in range(int(count)):
                tool = {"name": "look_up", "arguments": {"number": number}}
                message = {"method": "tools/call", "params": tool}
                call(session_id, "mcp/message", message, name="look_up", rawInput=tool["arguments"])
        case ["edits" | "writes" as verb, path]:
            with open(path) as file:
                new = (old := file.read()).replace("25000\n", "changed\n")
            diff = {"type": "diff", "path": path, "newText": new}
            given = {"file_path": path} | ({"content": new} if verb == "writes" else {})
            content = [diff if verb == "writes" else diff | {"oldText": old}]
            ask(session_id, name="Edit", kind="edit", rawInput=given, content=content)
        case ["chunks", count]:
            return say(session_id, "word ") * int(count)
        case ["append", path]:
            with open(path, "a") as file:
                file.write("one more line\n")
        case ["bytes", size]:
            return say(session_id, "x" * int(size))
        case ["calls", count]:
            return b"".join(
                update(session_id, "tool_call", toolCallId=f"c{n}", title="ls", status="completed")
                for n in range(int(count))
            )
        case ["updates", count]:  # to one call, whose input grows in step
            lines = {"lines": ["a line"] * (int(count) // 10)}
            start = update(session_id, "tool_call", toolCallId="c", rawInput=lines)
            step = update(session_id, "tool_call_update", toolCallId="c", status="in_progress")
            return start + step * int(count)
    return say(session_id, "ok")


def answer(line):
    """The frames that follow a request."""
    request = json.loads(line)
    params, updates, result = request["params"], b"", {}
    match request["method"]:
        case "initialize":
            offer = {"sessionCapabilities": {"resume": {}}, "mcpCapabilities": {"acp": True}}
            steering = {"steering": {"supported": True}}
            result = {"protocolVersion": 1, "agentCapabilities": offer, "_meta": steering}
        case "session/new":
            result = {"sessionId": os.urandom(8).hex()}
        case "session/prompt":
            words = params["prompt"][-1]["text"].splitlines()[-1].split()
            ending = frame(id=request["id"], result={"stopReason": "end_turn"})
            if words[0] != "steered":
                return turn(params["sessionId"], words) + ending
            AFTER_STEERING[:] = [ending, *[say(params["sessionId"], "next ")] * int(words[1])]
            return AFTER_STEERING.pop()
        case "_session/steering":
            updates, result = AFTER_STEERING.pop(), {"outcome": "injected"}
    return frame(id=request["id"], result=result) + updates if "id" in request else b""


if __name__ == "__main__":
    for line in sys.stdin.buffer:
        sys.stdout.buffer.write(answer(line))
        sys.stdout.buffer.flush()
