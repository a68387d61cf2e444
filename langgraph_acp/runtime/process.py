"""One agent process, and the one session that it holds. It lives on the background loop."""

import asyncio
import importlib
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

import anyio
from anyio.to_thread import run_sync

from ..agents.environment import without_proxy
from ..agents.provider import ACPProvider, Launch, SessionSetup
from ..errors import (
    ACPAgentCapabilityError,
    ACPAuthError,
    ACPConnectionError,
    ACPError,
    ACPPromptError,
    ACPSessionError,
)
from ..protocol import tool_server
from ..protocol.scrubbing import Scrubber
from ..protocol.settings import Settings
from ..protocol.transcript import Transcript, replayed
from ..protocol.v1 import PROTOCOL_VERSION, Capabilities, Reply, RPCError, Target, initialize_params
from ..protocol.values import JSONObject, as_text, dig
from ..sandbox.agent import ConfinedAgent
from ..sessions.seen import id_prefix
from ..transport.connection import Connection
from . import loop
from .failures import Obstructed, explain
from .inbox import Inbox, StrayJudge
from .live_turn import LiveTurn, Mailbox, PromptEnded
from .requests import Change, as_plain_text, check_setup, next_change, session_params

if TYPE_CHECKING:
    from .http_tools import HTTPToolServer

_CANCEL_SECONDS = 3.0
_CLOSE_SECONDS = 2.0
_CLOSING_PAUSES = [0.02] * 25 + [0.25] * 60
# After the host has stalled, a single timer would fire before the waiting bytes were read.
_QUIET_TICKS = 10


@dataclass(frozen=True)
class Opened:
    how: Literal["warm", "started", "resumed", "forked"]
    history: list[JSONObject]


class AgentProcess:
    """A running agent, as its client sees it.

    Attributes:
        session_id: The session that it holds or last held.
        stamp: Names the newest prompt that the session was sent, as its record does.
        turn: That turn, until it has finished.
    """

    def __init__(
        self,
        provider: ACPProvider,
        setup: SessionSetup,
        launch: Launch,
        confined: ConfinedAgent | None,
    ) -> None:
        self.provider = provider
        self._confined = confined
        self.setup = setup
        self.launch = launch
        self.capabilities = Capabilities()
        self.settings = Settings()
        self.session_id: str | None = None
        self.session_folder: str | None = None
        self.thread_id: str | None = None  # of its newest turn
        self.stamp: str | None = None
        self.turn: LiveTurn | None = None
        self.is_prompting = False
        self._last_message_id: object = None
        self._is_session_open = False
        self._is_ahead = False  # the session was opened before anybody asked for it
        self._has_waited = False  # the session has been open with no turn at work
        self._due_title: str | None = None
        self._prompt_ended = asyncio.Event()
        self._own_servers: list[JSONObject] = []
        self._http_tools: HTTPToolServer | None = None
        self.scrubber = Scrubber(setup.secrets | launch.secrets)
        self.inbox = Inbox(
            self.settings, setup.tools, self.scrubber, provider.translator(launch), self.explain
        )

    @classmethod
    async def spawn(cls, provider: ACPProvider, setup: SessionSetup, launch: Launch) -> Self:
        launch = provider.make_readable(launch, setup)
        if setup.tools:
            launch = replace(launch, env=without_proxy(launch.env, tool_server.HOST))
        confined = await run_sync(ConfinedAgent, provider, setup, launch) if setup.sandbox else None
        process = cls(provider, setup, confined.launch if confined else launch, confined)
        usual = await run_sync(provider.session_folder, launch.env)
        if folder := confined.folder if confined else usual:
            process.session_folder = str(folder)
        transport = await (confined.connect() if confined else provider.connect(launch))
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
        is_current = self.stamp is not None and self.stamp == target.stamp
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
        if method := self.provider.auth_method:
            await self._authenticate(method)
        if self.setup.tools:
            self._own_servers = [await self._serve_tools()]

    async def open(self, target: Target) -> Opened:
        """Open the target's session, unless it is open and current.

        Raises:
            Obstructed: The session is gone or locked, or the agent lacks the method.
        """
        if self.is_warm_for(target):
            return Opened("warm", [])
        if self._is_ahead and target.action == "new":
            self._is_ahead = False
            return Opened("started", [])
        await self.release()
        offered = self.capabilities.session
        params = session_params(self.setup, self.launch, self.capabilities, self._own_servers)
        if target.action == "new":
            await self._open("session/new", params)
            return Opened("started", [])
        await self._bring_into_sandbox(target)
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
            if self.provider.is_remote and "resume" not in offered:
                await self._wait_for_replay()
        finally:
            self.inbox.replay = None
        return Opened("resumed", history)

    async def open_ahead(self) -> None:
        """Open a new session, for the next `open` of one to take."""
        await self.open(Target("new"))
        self._is_ahead = self._has_waited = True
        await self.configure(self.setup)

    def next_change(self, setup: SessionSetup) -> Change | None:
        try:
            return next_change(self.settings, self.provider, setup)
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

    def start_turn(
        self, stamp: str, owner: tuple[str, str], heard: JSONObject, judge: StrayJudge
    ) -> LiveTurn:
        """Begin a turn. `judge` decides the requests that come after it has ended."""
        read_call, earlier = self.provider.read_call, self._last_message_id
        transcript = Transcript(id_prefix(stamp), self.scrubber, read_call, earlier)
        self.stamp, self.turn = stamp, LiveTurn(owner, heard, transcript)
        self.thread_id, _ = owner
        self.inbox.judge_stray = judge
        return self.turn

    def finish_turn(self, turn: LiveTurn) -> None:
        """A warm session keeps no transcript."""
        self._last_message_id, self.turn = turn.transcript.last_message_id, None
        self._has_waited = True

    def has_dropped_session(self, reply: Reply) -> bool:
        """Whether it says so of a session that has waited. An adapter outlives its own program."""
        cause = reply.__cause__ if isinstance(reply, ACPError) else None
        is_gone = isinstance(cause, RPCError) and self.provider.diagnose(cause) == "gone"
        return is_gone and self._has_waited

    def take_strays(self) -> list[JSONObject]:
        """The updates that have come since the last turn."""
        return replayed(self.inbox.take_strays(), self.scrubber)

    def prompt(self, turn: LiveTurn, blocks: list[JSONObject]) -> None:
        """Send a prompt, from any thread. Its updates and its end arrive in the turn's mailbox."""
        turn.ending, self.is_prompting = None, True
        turn.transcript.begin_step()
        loop.call_soon(self._prompt, turn.mailbox, as_plain_text(blocks, self.provider, self.setup))

    def _prompt(self, turn: Mailbox, blocks: list[JSONObject]) -> None:
        def end(reply: Reply) -> None:
            reply = self.inbox.on_reply(reply)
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

    def steer(self, blocks: list[JSONObject]) -> Future[bool]:
        """Send a message into the open prompt, from any thread. Tells whether the agent took it."""
        is_taken: Future[bool] = Future()
        params = {
            "sessionId": self.session_id,
            "prompt": as_plain_text(blocks, self.provider, self.setup),
            "_meta": {"steering": {"idleBehavior": "promptRequired"}},  # else it would start a turn
        }

        def on_reply(reply: Reply) -> None:
            is_taken.set_result(dig(reply, "outcome") == "injected")

        loop.call_soon(self.connection.call, "_session/steering", params, on_reply)
        return is_taken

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
        self._is_session_open = self._is_ahead = False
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

    async def _authenticate(self, method: str) -> None:
        offered = self.capabilities.auth_methods
        if method not in offered:
            raise ACPAuthError(
                f"It has no `auth_method` {method!r}. "
                + (f"Choose from {list(offered)}." if offered else "It offers none, so name none.")
            )
        doing = f"authenticate with {method!r}"
        await self._request("authenticate", {"methodId": method}, doing, ACPAuthError)

    async def _serve_tools(self) -> JSONObject:
        if "acp" in self.capabilities.mcp:
            return tool_server.OVER_ACP
        if self.provider.is_remote:
            raise ACPAgentCapabilityError(
                "It can call `tools` only over HTTP, and they are served on this machine alone. "
                "Serve them at a `url` that it can reach, and name that in `mcp_servers`."
            )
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

    async def _wait_for_replay(self) -> None:
        """A server may send the history after its reply to the load, but not after the next."""
        if (mode := self.settings.get("mode")) and mode.current:
            method, params = mode.request(mode.current)
            with suppress(RPCError):
                await self.connection.request(method, params | {"sessionId": self.session_id})

    async def _bring_into_sandbox(self, target: Target) -> None:
        if self._confined and self.setup.sandbox and (session_id := target.session_id):
            is_brought = await run_sync(self._confined.bring, session_id, self.setup.sandbox)
            if is_brought and target.cursor and self.provider.resumes_before_forking:
                with suppress(Obstructed):
                    await self.open(Target("resume", session_id))
                await self.release()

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
            raise self.explain(error, "open the session", ACPSessionError) from error

    async def _open(self, method: str, params: JSONObject) -> None:
        self.settings.forget_values()
        with self._opening(method, params):
            result = await self._request_once_closed(method, params)
        is_reopened = method in ("session/resume", "session/load")
        session_id = params["sessionId"] if is_reopened else as_text(result.get("sessionId"))
        if not session_id:
            raise ACPSessionError(f"Its answer to {method} has no session id. Update the agent.")
        self.session_id = self.inbox.session_id = session_id
        self._is_session_open, self._has_waited, self.stamp, self.turn = True, False, None, None
        self.settings.read(result)
        if self._confined:
            await run_sync(self._confined.note_session, session_id)
        takes_title = not is_reopened and "title" in self.capabilities.session
        self._due_title = self.launch.session_title if takes_title else None

    async def _request_once_closed(self, method: str, params: JSONObject) -> JSONObject:
        """An agent may confirm `session/close` while it is still ending the session's servers."""
        for pause in _CLOSING_PAUSES:
            try:
                return await self.connection.request(method, params)
            except RPCError as error:
                if self.provider.diagnose(error) != "closing":
                    raise
            await asyncio.sleep(pause)
        raise Obstructed("locked")

    async def _request(
        self, method: str, params: JSONObject, doing: str, kind: type[ACPError]
    ) -> JSONObject:
        try:
            return await self.connection.request(method, params)
        except RPCError as error:
            raise self.explain(error, doing, kind) from error

    def explain(
        self, error: RPCError, doing: str = "answer", kind: type[ACPError] = ACPPromptError
    ) -> ACPError:
        # A translator may have made the error of words that nothing has scrubbed yet.
        error.args = (self.scrubber.text(str(error)),)
        error.data = self.scrubber.value(error.data)
        methods = [*map(self.scrubber.text, self.capabilities.auth_methods)]
        stderr = self.connection.stderr
        return explain(error, self.provider, doing, stderr, kind, self.launch.env, methods)
