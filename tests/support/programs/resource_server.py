"""A stdio MCP server with one resource, whose text is argv[1], and a tool that returns it."""

import json
import sys

TEXT = {"text": sys.argv[1]}
TOOL = {"name": "resolve_library_id", "inputSchema": {"type": "object", "properties": {}}}
ABOUT = {
    "capabilities": {"tools": {}, "resources": {}},
    "serverInfo": {"name": "s", "version": "1"},
}
RESULTS = {
    "initialize": {"protocolVersion": "2025-06-18", **ABOUT},
    "tools/list": {"tools": [TOOL]},
    "tools/call": {"content": [{"type": "text", **TEXT}]},
    "resources/list": {"resources": [{"uri": "note://a", "name": sys.argv[1]}]},
    "resources/read": {"contents": [{"uri": "note://a", **TEXT}]},
}

for frame in map(json.loads, sys.stdin):
    if "id" in frame:
        result, error = RESULTS.get(frame["method"]), {"code": -32601, "message": "Not found"}
        reply = {"result": result} if result else {"error": error}
        print(json.dumps({"jsonrpc": "2.0", "id": frame["id"], **reply}), flush=True)
