"""Routes what an agent sends: to the live turn, to the tool server, or aside."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from ..errors import ACPError, ACPOutputError
from ..protocol import tool_server
from ..protocol.scrubbing import Scrubber, TextStream
from ..protocol.settings import Settings
from ..protocol.translator import ASIDE, FAILED, Translator
from ..protocol.v1 import CANCELLED, METHOD_NOT_FOUND, Reply, RPCError
from ..protocol.values import JSONObject, as_object, as_text, dig
from ..transport.connection import Connection
from . import loop
from .live_turn import MAX_TURN_BYTES, Mailbox, Request

logger = logging.getLogger("langgraph_acp")

MAX_OPEN_REQUESTS = 4096
_REPLAY_KEPT = 200_000
_STRAYS_KEPT = 256
_SETTING_UPDATES = ("config_option_update", "current_mode_update")
_WITHDRAWN: dict[str, JSONObject] = {
    "permission": CANCELLED,
    "elicitation": {"action": "cancel"},
    "tool": tool_server.failed("The call was cancelled."),
}

StrayJudge = Callable[[Request, list[JSONObject]], None]


class Inbox:
    """A connection's listener. It runs on the background loop.

    Attributes:
        turn: The turn that gets what arrives, while a prompt is open.
        replay: Collects the updates instead, while a session's history is loaded.
        judge_stray: Answers a permission request that comes between turns, given the updates that
            came before it. It runs in a worker thread.
    """

    connection: Connection

    def __init__(
        self,
        settings: Settings,
        tools: Sequence[JSONObject],
        scrubber: Scrubber,
        translator: Translator,
        explain: Callable[[RPCError], ACPError],
    ) -> None:
        self.session_id: str | None = None
        self.turn: Mailbox | None = None
        self.replay: list[JSONObject] | None = None
        self.judge_stray: StrayJudge | None = None
        self._settings = settings
        self._tools = tools
        self._real_names = {tool["name"]: tool["title"] for tool in tools if "title" in tool}
        self._translator = translator
        self._explain = explain
        self._stray_text = TextStream(scrubber)
        self._strays: deque[JSONObject] = deque(maxlen=_STRAYS_KEPT)
        self._updates: list[JSONObject] = []
        self._open_requests: dict[Request, object] = {}
        self._size_outside_turn = 0

    def on_notification(self, method: str, params: JSONObject) -> None:
        if method == "session/update":
            given = params.get("update")
            updates = given if type(given) is tuple else (given,)
            self._route(updates, is_ours=params.get("sessionId") == self.session_id)
        elif method == "$/cancel_request":
            for request, request_id in list(self._open_requests.items()):
                if request_id == params.get("requestId"):
                    request.reply.cancel()
        elif self.turn and params.get("sessionId") == self.session_id:
            self._take(self._translator.on_extension(method, params))

    def on_reply(self, reply: Reply) -> Reply:
        """Take in a prompt's reply, and return what it stands for."""
        updates, reply = self._translator.on_reply(reply, self.session_id or "")
        if self.turn:
            self._take(updates)
        return self._explain(reply) if isinstance(reply, RPCError) else reply

    def on_request(self, request_id: object, method: str, params: JSONObject) -> None:
        if method == "session/request_permission":
            self._hold(request_id, Request("permission", params))
        elif method == "elicitation/create" and params.get("mode") == "form":
            self._hold(request_id, Request("elicitation", params))
        elif method == "mcp/message" and params.get("method") == "tools/call":
            self._hold(request_id, Request("tool", as_object(params.get("params"))))
        elif method == "mcp/message":
            answer = tool_server.describe_server(params.get("method"), self._tools)
            self.connection.respond(request_id, answer)
        else:
            self.connection.refuse(request_id, METHOD_NOT_FOUND, "Method not found")

    def on_read(self, size: int) -> None:
        if turn := self.turn:
            self.flush()
            turn.wake()
            turn.size += size
        self._size_outside_turn = 0 if turn else self._size_outside_turn + size
        if excess := self._excess():
            error = ACPOutputError(excess)
            if turn:
                turn.abort(error)
            raise error

    def flush(self) -> None:
        if self._updates and self.turn:
            self.turn.post(self._updates)
            self._updates = []

    def submit(self, request: Request, request_id: object = None) -> None:
        name = as_text(request.params.get("name"))
        if request.kind == "tool" and name in self._real_names:
            request.params["name"] = self._real_names[name]
        self._open_requests[request] = request_id
        request.reply.add_done_callback(lambda _: loop.call_soon(self._open_requests.pop, request))
        if self.turn:
            self.flush()
            self.turn.post(request)
            self.turn.wake()
        elif request.kind == "permission" and self.judge_stray:
            running = asyncio.get_running_loop()
            running.run_in_executor(None, self.judge_stray, request, list(self._strays))
        else:
            logger.warning("The agent sent a %s request outside a turn.", request.kind)
            request.reply.cancel()

    def withdraw_requests(self) -> None:
        for request in list(self._open_requests):
            request.reply.cancel()

    def take_strays(self) -> list[JSONObject]:
        return [self._strays.popleft() for _ in range(len(self._strays))]

    def _route(self, updates: Sequence[object], *, is_ours: bool) -> None:
        translated: list[JSONObject] = []
        for update in updates:
            if type(update) is not dict:
                continue
            if is_ours and update.get("sessionUpdate") in _SETTING_UPDATES:
                self._settings.read(update)
            if is_ours and self.turn:
                translated += self._translator.on_update(update)
            elif self.replay is not None:
                if len(self.replay) < _REPLAY_KEPT:
                    self.replay.append(update)
            else:
                self._set_aside(update)
        self._take(translated)

    def _take(self, updates: Sequence[JSONObject]) -> None:
        for update in updates:
            kind = update.get("sessionUpdate")
            if kind is ASIDE:
                self._set_aside(update["update"])
            elif kind is not FAILED:
                self._updates.append(update)
            elif self.turn:
                self.turn.abort(self._explain(RPCError(update["error"])))

    def _excess(self) -> str | None:
        if self.turn and self.turn.size > MAX_TURN_BYTES:
            return (
                f"Its turn passed the limit of {MAX_TURN_BYTES >> 20} MiB. "
                "Split the task, or have it write large results to files."
            )
        if self._size_outside_turn > MAX_TURN_BYTES:
            return (
                f"Its output outside a turn passed the limit of {MAX_TURN_BYTES >> 20} MiB. Check "
                "that it logs to stderr; if that was a session's history, start a new session."
            )
        is_many = len(self._open_requests) > MAX_OPEN_REQUESTS
        if is_many and sum(r.is_open for r in self._open_requests) > MAX_OPEN_REQUESTS:
            return f"It passed the limit of {MAX_OPEN_REQUESTS} open requests. Split the task."
        return None

    def _hold(self, request_id: object, request: Request) -> None:
        def respond(reply: Future[JSONObject]) -> None:
            result = _WITHDRAWN[request.kind] if reply.cancelled() else reply.result()
            wrapped = tool_server.wrap_result(result) if request.kind == "tool" else result
            loop.call_soon(self.connection.respond, request_id, wrapped)

        request.reply.add_done_callback(respond)
        self.submit(request, request_id)

    def _set_aside(self, update: JSONObject) -> None:
        self._strays.append(update)
        if text := self._stray_text.feed(as_text(dig(update, "content", "text"))):
            logger.info("The agent said this outside a turn: %.500r", text)
        elif update.get("sessionUpdate") == "tool_call":
            logger.warning("The agent started a tool call outside a turn.")
