"""An agent that answers from a file, whatever is in it. usage: python replaying.py FILE

FILE maps a method to {"before": bytes in hex, "response": the response's fields}. Each entry is
used once; any other request gets a sound reply.
"""

import json
import sys
from pathlib import Path

RESULTS = {
    "initialize": {"protocolVersion": 1, "agentCapabilities": {"mcpCapabilities": {"acp": True}}},
    "session/new": {"sessionId": "s"},
    "session/prompt": {"stopReason": "max_tokens"},
}

script = json.loads(Path(sys.argv[1]).read_text())
for line in sys.stdin.buffer:
    request = json.loads(line)
    if "method" in request and "id" in request:
        sound = {"response": {"result": RESULTS.get(request["method"], {})}}
        reply = script.pop(request["method"], sound)
        sys.stdout.buffer.write(bytes.fromhex(reply.get("before", "")))
        response = {"jsonrpc": "2.0", "id": request["id"], **reply["response"]}
        sys.stdout.buffer.write(json.dumps(response).encode() + b"\n")
        sys.stdout.buffer.flush()
