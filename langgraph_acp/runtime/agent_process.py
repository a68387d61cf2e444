"""One agent process, and the one session that it holds. It lives on the background loop."""

import asyncio
import importlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

import anyio
from anyio.to_thread import run_sync

from ..agents.environment import without_proxy
from ..agents.provider import ACPProvider, Launch, SessionSetup
from ..errors import (
    ACPAgentCapabilityError,
    ACPConnectionError,
    ACPError,
    ACPSessionError,
)
from ..protocol.capabilities import PROTOCOL_VERSION, Capabilities, initialize_params
from ..protocol.connection import Connection, Reply, RPCError
from ..protocol.scrubbing import Scrubber
from ..protocol.settings import Settings
from ..protocol.values import JSONObject, as_text
from . import configuration, loop, tool_server
from .failures import Obstructed, explain
from .inbox import Inbox
from .session_params import check_setup, session_params
from .turn import PromptEnded, Turn

if TYPE_CHECKING:
    from .http_tools import HTTPToolServer

_CANCEL_SECONDS = 3.0
_CLOSE_SECONDS = 2.0
# After the host has stalled, a single timer would fire before the waiting bytes were read.
_QUIET_TICKS = 10


@dataclass(frozen=True)
class Target:
    """The session to open."""

    action: Literal["new", "resume", "fork"]
    session_id: str | None = None
    cursor: str | None = None  # where to fork; without one, at the end
    stamp: str | None = None  # the newest turn, which a warm process must have run to be current

    @property
    def kept_session(self) -> str | None:
        return self.session_id if self.action == "resume" else None


@dataclass(frozen=True)
class Opened:
    how: Literal["warm", "started", "resumed", "forked"]
    history: list[JSONObject]


class AgentProcess:
    """A running agent, as its client sees it.

    Attributes:
        session_id: The session that it holds or last held.
        turn: The newest turn that it ran.
    """

    def __init__(self, provider: ACPProvider, setup: SessionSetup, launch: Launch) -> None:
        self.provider = provider
        self.setup = setup
        self.launch = launch
        self.capabilities = Capabilities()
        self.settings = Settings()
        self.session_id: str | None = None
        self.turn: Turn | None = None
        self.is_prompting = False
        self.last_message_id: object = None
        self._is_session_open = False
        self._due_title: str | None = None
        self._prompt_ended = asyncio.Event()
        self._own_servers: list[JSONObject] = []
        self._http_tools: HTTPToolServer | None = None
        self.scrubber = Scrubber(setup.secrets | launch.secrets)
        self.inbox = Inbox(self.settings, setup.tools, self.scrubber)

    @classmethod
    async def spawn(cls, provider: ACPProvider, setup: SessionSetup) -> Self:
        launch = await run_sync(provider.launch, setup)
        if setup.tools:
            launch = replace(launch, env=without_proxy(launch.env, tool_server.HOST))
        process = cls(provider, setup, launch)
        transport = await provider.connect(process.launch)
        process.inbox.connection = Connection(transport, process.inbox, process.scrubber)
        return process

    @property
    def connection(self) -> Connection:
        return self.inbox.connection

    @property
    def can_reopen(self) -> bool:
        return bool(self.capabilities.session & {"resume", "load"})

    @property
    def takes_system_prompt(self) -> bool:
        return self.launch.has_system_prompt or "systemPrompt" in self.capabilities.session

    @property
    def undelivered_instructions(self) -> str | None:
        """The folder's instruction files, if the session's parameters cannot carry them."""
        return None if "systemPrompt" in self.capabilities.session else self.launch.instructions

    def is_warm_for(self, target: Target) -> bool:
        is_current = self.turn is not None and self.turn.stamp == target.stamp
        return self._is_session_open and is_current and self._holds(target)

    def can_serve(self, provider: ACPProvider, setup: SessionSetup, target: Target) -> bool:
        if not self.connection.is_open or provider != self.provider:
            return False
        can_refresh = self._holds(target) and "close" in self.capabilities.session
        is_fit = self.session_id is None or self.is_warm_for(target) or can_refresh
        return is_fit and provider.can_keep_process(self.setup, setup)

    async def initialize(self) -> None:
        params = initialize_params(elicitation=self.setup.can_elicit)
        result = await self._request("initialize", params, "start", ACPConnectionError)
        if (version := result.get("protocolVersion")) != PROTOCOL_VERSION:
            raise ACPAgentCapabilityError(
                f"It speaks ACP version {version!r}. Use a release that speaks {PROTOCOL_VERSION}."
            )
        self.capabilities = Capabilities.read(result)
        check_setup(self.setup, self.capabilities)
        if self.setup.tools:
            self._own_servers = [await self._serve_tools()]

    async def open(self, target: Target) -> Opened:
        """Open the target's session, unless it is open and current.

        Raises:
            Obstructed: The session is gone or locked, or the agent lacks the method.
        """
        if self.is_warm_for(target):
            return Opened("warm", [])
        await self.release()
        offered = self.capabilities.session
        params = session_params(self.setup, self.launch, self.capabilities, self._own_servers)
        if target.action == "new":
            await self._open("session/new", params)
            return Opened("started", [])
        params["sessionId"] = target.session_id
        if target.action == "fork":
            await self._fork(params, target.cursor)
            return Opened("forked", [])
        if not self.can_reopen:
            raise Obstructed("cannot_reopen")
        history: list[JSONObject] = []
        self.inbox.replay = None if "resume" in offered else history
        try:
            await self._open("session/resume" if "resume" in offered else "session/load", params)
        finally:
            self.inbox.replay = None
        return Opened("resumed", history)

    def next_change(self, setup: SessionSetup) -> configuration.Change | None:
        try:
            return configuration.next_change(self.settings, self.provider, setup)
        except ACPError as error:
            error.args = (self.scrubber.text(str(error)),)  # it lists the agent's own values
            raise

    async def configure(self, setup: SessionSetup) -> None:
        self.setup = setup
        changed: set[str] = set()
        while change := self.next_change(setup):
            setting, value = change
            if setting.id in changed:
                raise ACPAgentCapabilityError(
                    f"It did not keep {setting.id!r} at {value!r}. Choose another value."
                )
            changed.add(setting.id)
            method, params = setting.request(value)
            params["sessionId"] = self.session_id
            doing = f"set {setting.id!r} to {value!r}"
            result = await self._request(method, params, doing, ACPAgentCapabilityError)
            self.settings.note(setting.id, value)
            self.settings.read(result)

    def prompt(self, turn: Turn, blocks: list[JSONObject]) -> None:
        """Send a prompt, from any thread. Its updates and its end arrive in the turn's mailbox."""
        self.turn, self.is_prompting = turn, True
        loop.call_soon(self._prompt, turn, blocks)

    def _prompt(self, turn: Turn, blocks: list[JSONObject]) -> None:
        def end(reply: Reply) -> None:
            self.inbox.flush()
            self.inbox.turn = None
            self.inbox.withdraw_requests()
            self.is_prompting = False
            self._prompt_ended.set()
            turn.post(PromptEnded(reply))
            turn.wake()

        def end_when_quiet(reply: Reply, size: int | None = None, ticks: int = 0) -> None:
            ticks = ticks + 1 if size == turn.size else 0
            if ticks == _QUIET_TICKS or isinstance(reply, Exception):
                end(reply)
            else:
                tick = self.provider.quiet_period / _QUIET_TICKS
                asyncio.get_running_loop().call_later(tick, end_when_quiet, reply, turn.size, ticks)

        def after_this_read(reply: Reply) -> None:
            # Its bytes are counted once it is over, and they are no noise in the quiet period.
            asyncio.get_running_loop().call_soon(end_when_quiet, reply)

        def send() -> None:
            on_reply = after_this_read if self.provider.quiet_period else end
            self.connection.call("session/prompt", session | {"prompt": blocks}, on_reply)

        def send_once_named(reply: Reply) -> None:
            if isinstance(reply, Exception):
                end(reply)
            elif self.inbox.turn is None:
                end({"stopReason": "cancelled"})
            else:
                self._due_title = None
                send()

        self.inbox.turn = turn
        self._prompt_ended.clear()
        session: JSONObject = {"sessionId": self.session_id}
        if title := self._due_title:  # no sooner, or the agent would store a session never used
            self.connection.call("session/set_title", session | {"title": title}, send_once_named)
        else:
            send()

    async def cancel(self) -> None:
        """Stop the open prompt, if any. An agent that ignores that is ended."""
        if not self.is_prompting:
            return
        self.connection.notify("session/cancel", {"sessionId": self.session_id})
        self.inbox.withdraw_requests()
        self.inbox.flush()
        self.inbox.turn = self.inbox.judge_stray = None  # from here on, every request is refused
        with anyio.move_on_after(_CANCEL_SECONDS):
            await self._prompt_ended.wait()
        if self.is_prompting:
            await self.connection.close()

    async def release(self) -> None:
        """Let go of the session, so that another process can open it."""
        if not self._is_session_open:
            return
        self._is_session_open = False
        if "close" in self.capabilities.session:
            with anyio.move_on_after(_CLOSE_SECONDS), suppress(RPCError, ACPError):
                await self.connection.request("session/close", {"sessionId": self.session_id})
                return
        await self.connection.close()

    async def close(self) -> None:
        await self.cancel()
        await self.release()
        await self.connection.close()
        if http_tools := self._http_tools:
            self._http_tools = None
            await http_tools.stop()

    def _holds(self, target: Target) -> bool:
        return self.session_id is not None and self.session_id == target.kept_session

    async def _serve_tools(self) -> JSONObject:
        if "acp" in self.capabilities.mcp:
            return tool_server.OVER_ACP
        try:
            module = await run_sync(importlib.import_module, f"{__package__}.http_tools")
        except ModuleNotFoundError as error:
            raise ACPAgentCapabilityError(
                "It can call `tools` only over HTTP, which needs the `mcp` extra. "
                "Install it with `pip install 'mcp>=2.4.1,<3'`."
            ) from error
        server: HTTPToolServer = await run_sync(
            module.HTTPToolServer, self.setup.tools, self.inbox.submit
        )
        self._http_tools = server
        self.scrubber.add(server.token)
        return server.start()

    async def _fork(self, params: JSONObject, cursor: str | None) -> None:
        if "fork" in self.capabilities.session:
            await self._open("session/fork", params | ({"cursorId": cursor} if cursor else {}))
            return
        with self._opening("session/fork", params):
            copy = None if cursor else await self.provider.copy_session(self.connection, params)
        if not copy:
            raise Obstructed("cannot_fork")
        await self._open("session/resume", params | {"sessionId": copy})

    @contextmanager
    def _opening(self, method: str, params: JSONObject) -> Iterator[None]:
        """Tell the errors that another target may get round from those that end the turn."""
        try:
            yield
        except RPCError as error:
            fault = self.provider.diagnose(error)
            if "sessionId" in params and (fault == "gone" or fault == "locked"):
                raise Obstructed(fault) from error
            if method == "session/fork" and fault == "other":  # such as a cursor that has expired
                raise Obstructed("cannot_fork") from error
            raise self._explain(error, "open the session", ACPSessionError) from error

    async def _open(self, method: str, params: JSONObject) -> None:
        self.settings.forget_values()
        with self._opening(method, params):
            result = await self.connection.request(method, params)
        is_reopened = method in ("session/resume", "session/load")
        session_id = params["sessionId"] if is_reopened else as_text(result.get("sessionId"))
        if not session_id:
            raise ACPSessionError(f"Its answer to {method} has no session id. Update the agent.")
        self.session_id = self.inbox.session_id = session_id
        self._is_session_open, self.turn = True, None
        self.settings.read(result)
        takes_title = not is_reopened and "title" in self.capabilities.session
        self._due_title = self.launch.session_title if takes_title else None

    async def _request(
        self, method: str, params: JSONObject, doing: str, kind: type[ACPError]
    ) -> JSONObject:
        try:
            return await self.connection.request(method, params)
        except RPCError as error:
            raise self._explain(error, doing, kind) from error

    def _explain(self, error: RPCError, doing: str, kind: type[ACPError]) -> ACPError:
        return explain(error, self.provider, doing, self.connection.stderr, kind)
