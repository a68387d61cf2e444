"""The scripted model's HTTP server. It listens on loopback only."""

import importlib
import json
import pkgutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from . import dialects, script
from .dialects import anthropic

DIALECTS = [
    importlib.import_module(f"{dialects.__name__}.{module.name}")
    for module in pkgutil.iter_modules(dialects.__path__)
]


class ModelServer(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Exchange)
        self.requests: list[tuple[str, Any]] = []  # (path, body) of all but a title request
        self.spent: set[str] = set()
        self.fails_with: int | None = None  # an HTTP status for every request

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_address[1]}"


class Exchange(BaseHTTPRequestHandler):
    """One request, and the ways to answer it."""

    server: ModelServer
    body: Any
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        dialect = next((d for d in DIALECTS if d.matches(self.path)), None)
        if dialect is None:
            self.do_GET()
            return
        self.body = json.loads(data)
        # Claude asks for a title at any moment, and with no text that its turn does not send too.
        if not anthropic.wants_title(self.body):
            self.server.requests.append((self.path, self.body))
        with suppress(ConnectionError):  # a cancelled turn hangs up mid-stream
            dialect.respond(self)

    def do_GET(self) -> None:
        self.send_json({"error": {"message": f"no route {self.path}"}}, 404)

    def decide(self, conversation: script.Conversation) -> script.Reply:
        if status := self.server.fails_with:
            return script.Fail(status)
        return script.decide(conversation, self.server.spent)

    def send_json(self, payload: Any, status: int = 200) -> None:
        data = json.dumps(payload).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def start_events(self, reply: script.Reply) -> None:
        self.send_response(200)
        if isinstance(reply, script.Say) and reply.ending == "break":
            self.send_header("content-length", str(2**20))  # so that the client sees the break
        self.send_header("content-type", "text/event-stream")
        self.end_headers()

    def send_event(self, payload: Any, name: str | None = None) -> None:
        data = payload if isinstance(payload, str) else json.dumps(payload)
        head = f"event: {name}\n" if name else ""
        self.wfile.write(f"{head}data: {data}\n\n".encode())

    def break_off(self) -> None:
        """A client may drop the text too. A test that needs the text replaces this with a wait."""
        raise ConnectionAbortedError

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def scripted_model() -> Iterator[ModelServer]:
    with ModelServer() as server:
        # shutdown() waits out one poll, which is half a second by default.
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
