"""ACP's WebSocket transport: one JSON-RPC frame in each text message. It needs `websockets`."""

import asyncio
import logging
import ssl
from contextlib import suppress

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.frames import CloseCode

from ..errors import (
    ACPAuthError,
    ACPConnectionError,
    ACPError,
    ACPOptionError,
    ACPOutputError,
    ACPPromptError,
)
from ..protocol.framing import MAX_FRAME_BYTES
from .connection import MAY_BE_AT_WORK
from .endpoint import Endpoint

_PING_SECONDS = 20
_PONG_SECONDS = 40
_CLOSE_SECONDS = 2
# A browser cannot read a handshake's status, so some servers accept and then close with these.
_UNAUTHORIZED = (CloseCode.POLICY_VIOLATION, 3000, 3003, 4401, 4403)
_CHECK_TOKEN = "Check the token in `headers` or `url`."

End = tuple[type[ACPError], str]

# Below this level, `websockets` logs every header and message.
_wire_logger = logging.getLogger("langgraph_acp.websocket")
_wire_logger.setLevel(logging.INFO)


class _Unredirected(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """A redirect would take a key in a header such as `X-Api-Key` to another server."""
        return exc


class WebSocketTransport:
    """It connects in the background, so that the startup timeout covers the handshake."""

    exit_status = None
    stderr = ""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._end: End = ACPConnectionError, f"Its connection was closed. {MAY_BE_AT_WORK}"
        self._has_spoken = False
        self._opening = asyncio.create_task(self._open())

    async def send(self, data: bytes) -> None:
        if socket := await self._socket():
            with suppress(ConnectionClosed):  # the reader reports it
                await socket.send(data.removesuffix(b"\n"), text=True)

    async def receive(self) -> bytes:
        if socket := await self._socket():
            try:
                while not isinstance(message := await socket.recv(), str):
                    pass  # ACP gives binary messages no meaning
            except ConnectionClosed as closed:
                self._end = self._why_closed(closed)
            else:
                self._has_spoken = True
                # Within a message, a line break can only be JSON's white space.
                return message.encode().replace(b"\n", b" ") + b"\n"
        return b""

    async def close(self) -> None:
        self._opening.cancel()
        if socket := await self._socket():
            # `close` alone would wait for a server that has stopped reading.
            with suppress(TimeoutError):
                await asyncio.wait_for(socket.close(), _CLOSE_SECONDS)
            socket.transport.abort()

    def explain_end(self, stderr: str) -> ACPError:
        kind, message = self._end
        return kind(self._endpoint.masked(message))

    async def _socket(self) -> ClientConnection | None:
        if not self._opening.done():
            await asyncio.wait([self._opening])
        return None if self._opening.cancelled() else self._opening.result()

    async def _open(self) -> ClientConnection | None:
        try:
            return await _Unredirected(
                self._endpoint.url,
                additional_headers=self._endpoint.headers,
                proxy=None if self._endpoint.is_loopback else True,
                open_timeout=None,
                ping_interval=_PING_SECONDS,
                ping_timeout=_PONG_SECONDS,
                close_timeout=_CLOSE_SECONDS,
                max_size=MAX_FRAME_BYTES,
                logger=_wire_logger,
            )
        except Exception as error:  # never raised on: it may hold the URL and the headers
            self._end = self._why_unopened(error)
            return None

    def _why_unopened(self, error: Exception) -> End:
        server = self._endpoint.server
        if isinstance(error, ssl.SSLCertVerificationError):
            return ACPOptionError, (
                f"The certificate of {server} is not trusted: {error.verify_message}. Check `url`, "
                "or name your own authority's certificate in the variable SSL_CERT_FILE."
            )
        if not isinstance(error, InvalidStatus):
            return ACPConnectionError, (
                f"It could not be reached at {server}: {str(error) or type(error).__name__}. "
                "Check `url`, and that its server is running."
            )
        status = error.response.status_code
        refused = f"The server {server} refused the connection with HTTP status {status}."
        if status in (401, 403):
            return ACPAuthError, f"{refused} {_CHECK_TOKEN} Some servers refuse a wrong path so."
        # A server that is still starting may answer as if it had no WebSocket.
        return ACPConnectionError, (
            f"{refused} Check that it is ready, and that `url` is its WebSocket endpoint, which "
            "usually ends in /acp. Redirects are not followed."
        )

    def _why_closed(self, closed: ConnectionClosed) -> End:
        server = self._endpoint.server
        theirs = closed.rcvd if closed.rcvd_then_sent is not False else None
        if theirs and theirs.code in _UNAUTHORIZED and not self._has_spoken:
            return ACPAuthError, (
                f"The server {server} refused the connection with the code {theirs.code}. "
                f"{_CHECK_TOKEN}"
            )
        if theirs and theirs.code == CloseCode.MESSAGE_TOO_BIG:
            return ACPPromptError, (
                f"The server {server} refused a message as too large. Shorten the prompt or its "
                "attachments, or raise the server's limit."
            )
        if closed.sent and closed.sent.code == CloseCode.MESSAGE_TOO_BIG:
            return ACPOutputError, (
                f"It sent a message longer than the limit of {MAX_FRAME_BYTES >> 20} MiB. "
                "Have it write large results to files."
            )
        cause = f" ({first})" if (first := theirs or closed.sent) else ""
        return ACPConnectionError, f"The connection to {server} was lost{cause}. {MAY_BE_AT_WORK}"
