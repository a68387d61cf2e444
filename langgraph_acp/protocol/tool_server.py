"""The graph's tools as an MCP server, in the form that travels over the ACP connection."""

from collections.abc import Sequence

from ..protocol.values import JSONObject
from .v1 import METHOD_NOT_FOUND

SERVER_NAME = "langgraph"
HOST = "127.0.0.1"  # for an agent that reaches it over HTTP
OVER_ACP = {"type": "acp", "name": SERVER_NAME, "serverId": SERVER_NAME}

# Codex shows no tools without the cache fields.
_UNCACHED = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}


def describe_server(method: object, tools: Sequence[JSONObject]) -> JSONObject:
    """Answer any `mcp/message` other than a tool call."""
    if method == "server/discover":
        offer = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
        return {"result": _UNCACHED | offer}
    if method == "tools/list":
        return {"result": _UNCACHED | {"tools": list(tools)}}
    return {"error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}


def wrap_result(result: JSONObject) -> JSONObject:
    return {"result": {"resultType": "complete", **result}}


def failed(reason: str) -> JSONObject:
    return {"content": [{"type": "text", "text": reason}], "isError": True}
