"""One end of a JSON-RPC conversation over a transport."""

import asyncio
import itertools
import logging
from collections.abc import Callable
from typing import Protocol

from ..errors import ACPError
from ..protocol.framing import FrameReader, encode
from ..protocol.scrubbing import Scrubber
from ..protocol.v1 import Reply, RPCError
from ..protocol.values import JSONObject, as_object

logger = logging.getLogger("langgraph_acp")

_STDERR_SHOWN = 2000
MAY_BE_AT_WORK = "The agent may still be at work. Run the graph again to continue."


class Transport(Protocol):
    """A two-way byte stream to an agent."""

    @property
    def exit_status(self) -> int | None: ...

    @property
    def stderr(self) -> str: ...

    async def send(self, data: bytes) -> None: ...

    async def receive(self) -> bytes:
        """Return the next bytes, or none once the other end is gone."""

    async def close(self) -> None:
        """End the agent and wait for that. It may be called more than once."""

    def explain_end(self, stderr: str) -> ACPError:
        """The error to raise once the other end is gone, given the `stderr` that may be shown."""


class Listener(Protocol):
    """Told of what the peer sends, in order. No method may block."""

    def on_notification(self, method: str, params: JSONObject) -> None: ...

    def on_request(self, request_id: object, method: str, params: JSONObject) -> None: ...

    def on_read(self, size: int) -> None:
        """All frames in the last `size` bytes have been passed on."""


class Connection:
    """Reads and writes in tasks of its own, so that neither side ever holds up the other."""

    def __init__(self, transport: Transport, listener: Listener, scrubber: Scrubber) -> None:
        self._transport = transport
        self._listener = listener
        self._scrubber = scrubber
        self._ids = itertools.count(1)
        self._waiting: dict[int, Callable[[Reply], None]] = {}
        self._outbox: asyncio.Queue[bytes] = asyncio.Queue()
        self._ended = False
        self._refusal: ACPError | None = None
        self._writer = asyncio.create_task(self._write())
        self._reader = asyncio.create_task(self._read())

    @property
    def is_open(self) -> bool:
        return not self._ended and self._transport.exit_status is None

    @property
    def stderr(self) -> str:
        # Masked before it is cut, so that the cut leaves no half of a secret.
        return self._scrubber.text(self._transport.stderr).strip()[-_STDERR_SHOWN:]

    def call(self, method: str, params: JSONObject, on_reply: Callable[[Reply], None]) -> None:
        """Send a request. `on_reply` runs before any frame that follows the response."""
        if self._ended:
            on_reply(self._refusal or self._hung_up())
            return
        request_id = next(self._ids)
        self._waiting[request_id] = on_reply
        self._send({"id": request_id, "method": method, "params": params})

    async def request(self, method: str, params: JSONObject) -> JSONObject:
        replies: asyncio.Queue[Reply] = asyncio.Queue()
        self.call(method, params, replies.put_nowait)
        reply = await replies.get()
        if isinstance(reply, Exception):
            raise reply
        return reply

    def notify(self, method: str, params: JSONObject) -> None:
        self._send({"method": method, "params": params})

    def respond(self, request_id: object, result: JSONObject) -> None:
        self._send({"id": request_id, "result": result})

    def refuse(self, request_id: object, code: int, message: str) -> None:
        self._send({"id": request_id, "error": {"code": code, "message": message}})

    async def close(self) -> None:
        await self._transport.close()
        await asyncio.shield(self._reader)

    def _send(self, frame: JSONObject) -> None:
        if not self._ended:
            self._outbox.put_nowait(encode(frame))

    async def _write(self) -> None:
        while True:
            await self._transport.send(await self._outbox.get())

    async def _read(self) -> None:
        frames = FrameReader(self._log_noise)
        try:
            while data := await self._transport.receive():
                self._dispatch(frames.feed(data), len(data))
            self._dispatch(frames.feed(b"\n"), 0)
        except ACPError as refusal:
            logger.warning("Ending an agent. %s", refusal)
            self._refusal = refusal.with_traceback(None)
            self._end(refusal)
        except Exception:
            logger.exception("Ending an agent, since its output could not be read.")
        del frames  # it may hold a very long line
        try:
            await asyncio.gather(self._transport.close(), self._drain())
        finally:
            self._end(self._hung_up())

    async def _drain(self) -> None:
        """An agent that is stuck in a write would never see its stdin close."""
        while await self._transport.receive():
            pass

    def _end(self, error: ACPError) -> None:
        self._ended = True
        self._writer.cancel()
        while self._waiting:
            self._waiting.popitem()[1](error)

    def _dispatch(self, frames: list[JSONObject], size: int) -> None:
        for frame in frames:
            method = frame.get("method")
            if not isinstance(method, str):
                self._settle(frame)
            elif "id" in frame:
                self._listener.on_request(frame["id"], method, as_object(frame.get("params")))
            else:
                self._listener.on_notification(method, as_object(frame.get("params")))
        self._listener.on_read(size)

    def _settle(self, response: JSONObject) -> None:
        request_id = response.get("id")
        if type(request_id) is not int or request_id not in self._waiting:
            self._log_noise(str(self._scrubber.value(response)))
        elif response.get("error") is not None:
            error = self._scrubber.value(response["error"])
            self._waiting.pop(request_id)(RPCError(as_object(error) or {"message": error}))
        else:
            self._waiting.pop(request_id)(as_object(response.get("result")))

    def _log_noise(self, line: str) -> None:
        if logger.isEnabledFor(logging.INFO):
            logger.info("Skipped a line of the agent's stdout: %.500r", self._scrubber.text(line))

    def _hung_up(self) -> ACPError:
        return self._transport.explain_end(self.stderr)
