"""A place in the pool, and the process that fills it."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Literal

import anyio
from anyio.to_thread import run_sync

from ..agents.provider import ACPProvider, Launch, SessionSetup
from ..errors import ACPError, ACPTimeoutError
from ..protocol.v1 import Target
from ..transport.stdio import naming_shortages
from . import loop
from .process import AgentProcess, Opened
from .spares import Reading, Spare

logger = logging.getLogger("langgraph_acp")

# `lending` is busy, but waiting for the graph's own code, which may want a slot too.
SlotState = Literal["busy", "lending", "parked", "idle", "spare", "closing"]
_locks: defaultdict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
_fetched: set[object] = set()


class Slot:
    """The pool sets `state` and `since`. The async methods run on the background loop."""

    def __init__(self, session_id: str | None) -> None:
        self.state: SlotState = "busy"
        self.since = time.monotonic()
        self.was_parked = False  # when it was last handed out
        self.session_id = session_id
        self.process: AgentProcess | None = None
        self.fixed: object = None  # `fixed_at_start`, as it was for that process
        self.spare: Spare | None = None  # until it is first opened
        self._lock = asyncio.Lock()
        self._opening: anyio.CancelScope | None = None

    @property
    def stamp(self) -> str | None:
        return self.process.stamp if self.process else None

    @property
    def thread_id(self) -> str | None:
        return self.process.thread_id if self.process else None

    @property
    def is_resting(self) -> bool:
        return self.state in ("idle", "parked")

    @property
    def has_only_copy(self) -> bool:
        """Whether ending the process would lose a conversation."""
        process = self.process
        return bool(
            process and process.stamp and process.connection.is_open and not process.can_reopen
        )

    def reuse(self, provider: ACPProvider, setup: SessionSetup, target: Target) -> bool:
        """Take up the session as it stands, if it needs nothing of the agent."""
        process = self.process
        if not process or process.is_prompting or not process.can_serve(provider, setup, target):
            return False
        if not process.is_warm_for(target) or process.next_change(setup):
            return False
        process.setup = setup
        return True

    async def prepare(self, spare: Spare) -> bool:
        """Start a spare, and tell whether it is ready. A node may take the slot meanwhile."""
        recipe = spare.wish.recipe
        async with self._lock:
            with anyio.move_on_after(recipe.startup_seconds) as self._opening:
                try:
                    if self.state == "closing":
                        return False
                    spare.reading = reading = await run_sync(Reading.take, recipe)
                    if reading:
                        self.fixed = reading.fixed
                        process = await self._start(recipe.provider, recipe.setup, reading.launch)
                        if reading.of_session is not None:
                            await process.open_ahead()
                        spare.reading = await run_sync(reading.as_far_as_it_held)
                        spare.is_ready = True
                except Exception as error:  # a node that needs the agent will meet it, and raise
                    logger.info("A spare of %r did not start: %s", recipe.provider.name, error)
        return spare.is_ready

    async def open(
        self,
        provider: ACPProvider,
        setup: SessionSetup,
        target: Target,
        seconds: float | None,
        restore: Callable[[AgentProcess], Awaitable[None]] | None = None,
        reading: Reading | None = None,
    ) -> Opened:
        """`restore` puts the session's files in place, for a process that has to read them.

        `reading` is the one that the slot was claimed with.
        """
        async with self._lock:
            with anyio.move_on_after(seconds) as self._opening:
                while self.state != "closing":
                    spare = await self._take_up_spare(reading)
                    process = spare or await self._process_for(provider, setup, target)
                    if restore and not process.is_warm_for(target):
                        await restore(process)
                    opened = await process.open(target)
                    self.session_id = process.session_id
                    try:
                        await process.configure(setup)
                        return opened
                    except ACPError as error:
                        if not process.has_dropped_session(error):
                            raise
                    with anyio.CancelScope(shield=True):
                        await process.close()
            if self.state == "closing":
                raise ACPError("The pool was closed while it started. Run the graph again.")
            raise ACPTimeoutError(
                f"It did not open a session within the startup timeout of {seconds:g} s. Check "
                "that it speaks ACP and waits for no sign-in, or raise `ACPTimeouts(startup=)`.",
                stderr=self.process.connection.stderr if self.process else "",
            )

    async def stop_turn(self, reason: str) -> None:
        """Cancel the open prompt. Whatever the agent then replies is no answer."""
        if (process := self.process) and process.turn and process.is_prompting:
            process.turn.mailbox.abort(ACPError(f"{reason} Run the graph again to continue."))
            await process.cancel()

    async def rest(self, *, release: bool) -> None:
        await self.stop_turn("Its turn was cancelled.")
        if self.process and release:
            await self.process.release()

    async def close(self) -> None:
        """End the process. It stays in `process`, since a node may still be reading from it."""
        if self._opening:
            self._opening.cancel()
        async with self._lock:
            await self.stop_turn("The pool was closed during its turn.")
            if self.process:
                await self.process.close()

    async def _take_up_spare(self, now: Reading | None) -> AgentProcess | None:
        spare, self.spare, process = self.spare, None, self.process
        if not (spare and spare.reading and process):
            return None
        if not (now and spare.is_ready and process.connection.is_open):
            with anyio.CancelScope(shield=True):
                await process.close()
            return None
        if spare.reading.of_session != now.of_session:
            await process.release()
        return process if process.connection.is_open else None

    async def _process_for(
        self, provider: ACPProvider, setup: SessionSetup, target: Target
    ) -> AgentProcess:
        fixed = await run_sync(provider.fixed_at_start, setup)
        # Shielded, so that no process is ever half started or half ended with nobody holding it.
        with anyio.CancelScope(shield=True):
            if self.process:
                await self.process.cancel()
                if fixed == self.fixed and self.process.can_serve(provider, setup, target):
                    self.process.setup = setup
                    return self.process
                await self.process.close()
        self.fixed = fixed
        with naming_shortages():
            launch = await run_sync(provider.launch, setup)
        return await self._start(provider, setup, launch)

    async def _start(
        self, provider: ACPProvider, setup: SessionSetup, launch: Launch
    ) -> AgentProcess:
        with naming_shortages():
            async with one_download(launch):
                with anyio.CancelScope(shield=True):
                    self.process = process = await AgentProcess.spawn(provider, setup, launch)
                await process.initialize()
        return process


@asynccontextmanager
async def one_download(launch: Launch) -> AsyncIterator[None]:
    """Lets one start fetch the agent's program while the others wait. They would share a cache."""
    # The rest of the command is the agent's own arguments.
    key = (*launch.command[:3], launch.env.get("HOME"))
    if launch.downloads:
        async with _locks[key]:
            if key not in _fetched:
                yield
                _fetched.add(key)
                return
    yield


loop.after_fork(_locks.clear)
