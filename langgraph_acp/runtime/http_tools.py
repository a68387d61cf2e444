"""The graph's tools on loopback, for agents without MCP over ACP. It needs the `mcp` extra."""

import asyncio
import json
import logging
import secrets
import socket
from collections.abc import Callable, Sequence
from typing import Any

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ..protocol.framing import MAX_FRAME_BYTES
from ..protocol.tool_server import HOST, SERVER_NAME, failed
from ..protocol.values import JSONObject
from .live_turn import Request


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """In a host that uvicorn serves, our "Shutting down" would read as the host's own."""
    return record.levelno > logging.INFO or record.threadName != "langgraph-acp"


for _logger in ("uvicorn.error", "uvicorn.access"):
    logging.getLogger(_logger).addFilter(_is_worth_logging)


class HTTPToolServer:
    """Serves one session, to whoever has its token. Build it in a worker thread: that blocks."""

    def __init__(self, tools: Sequence[JSONObject], submit: Callable[[Request], None]) -> None:
        self.token = secrets.token_urlsafe(32)
        self._tools = [types.Tool.model_validate(tool) for tool in tools]
        self._submit = submit
        self._socket = socket.create_server((HOST, 0))
        server = Server(SERVER_NAME, on_list_tools=self._list, on_call_tool=self._call)
        self._app = server.streamable_http_app(
            host=HOST, session_idle_timeout=None, max_request_body_size=MAX_FRAME_BYTES
        )
        config = uvicorn.Config(
            self._guard,
            interface="asgi3",
            ws="none",
            log_config=None,  # the host's logging is not ours to set
            timeout_graceful_shutdown=1,
        )
        config.load()
        self._http = uvicorn.Server(config)

    def start(self) -> JSONObject:
        """Start serving, and return the server's entry for `mcpServers`."""
        url = f"http://{HOST}:{self._socket.getsockname()[1]}/mcp"
        self._serving = asyncio.create_task(self._http.serve([self._socket]))
        headers = [{"name": "Authorization", "value": f"Bearer {self.token}"}]
        return {"type": "http", "name": SERVER_NAME, "url": url, "headers": headers}

    async def stop(self) -> None:
        self._http.should_exit = True
        await self._serving
        self._socket.close()

    async def _guard(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = dict(scope.get("headers", ())).get(b"authorization", b"")
        is_ours = secrets.compare_digest(given, f"Bearer {self.token}".encode())
        app = self._app if is_ours or scope["type"] == "lifespan" else Response(status_code=401)
        await app(scope, receive, send)

    async def _list(self, context: Any, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=self._tools)

    async def _call(
        self, context: Any, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        request = Request("tool", {"name": params.name, "arguments": params.arguments})
        self._submit(request)
        reply = asyncio.wrap_future(request.reply)
        try:
            await asyncio.wait([reply])
        finally:
            request.reply.cancel()  # if it is still open, the agent has given up
        result = failed("The turn is over.") if reply.cancelled() else reply.result()
        return types.CallToolResult.model_validate(_with_json_wrapped(result))


def _with_json_wrapped(result: JSONObject) -> JSONObject:
    """Gemini makes JSON text the structured content, then fails the call unless it is an object."""
    try:
        value = json.loads(result["content"][0]["text"])
    except (LookupError, ValueError, RecursionError):
        return result
    wrapped = {"structuredContent": {"result": result["content"][0]["text"]}}
    return result if isinstance(value, dict) else result | wrapped
