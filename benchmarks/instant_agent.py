"""An ACP agent that costs next to nothing, so that the client is what gets measured.

The prompt's last line is `chunks N`, `bytes N`, `calls N`, `updates N` or anything else.
"""

import json
import os
import sys


def frame(**fields):
    return json.dumps({"jsonrpc": "2.0", **fields}, separators=(",", ":")).encode() + b"\n"


def update(session_id, kind, /, **fields):
    params = {"sessionId": session_id, "update": {"sessionUpdate": kind, **fields}}
    return frame(method="session/update", params=params)


def say(session_id, text):
    return update(session_id, "agent_message_chunk", content={"type": "text", "text": text})


def turn(session_id, words):
    match words:
        case ["chunks", count]:
            return say(session_id, "word ") * int(count)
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


def serve():
    for line in sys.stdin.buffer:
        request = json.loads(line)
        params, updates, result = request["params"], b"", {}
        match request["method"]:
            case "initialize":
                offer = {"sessionCapabilities": {"resume": {}}}
                result = {"protocolVersion": 1, "agentCapabilities": offer}
            case "session/new":
                result = {"sessionId": os.urandom(8).hex()}
            case "session/prompt":
                words = params["prompt"][-1]["text"].splitlines()[-1].split()
                updates, result = turn(params["sessionId"], words), {"stopReason": "end_turn"}
        if "id" in request:
            sys.stdout.buffer.write(updates + frame(id=request["id"], result=result))
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
