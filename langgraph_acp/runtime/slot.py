"""A place in the pool, and the process that fills it."""

import asyncio
import time
from typing import Literal

import anyio

from ..agents.provider import ACPProvider, SessionSetup
from ..errors import ACPError, ACPTimeoutError
from .agent_process import AgentProcess, Opened, Target

# `lending` is busy, but waiting for the graph's own code, which may want a slot too.
SlotState = Literal["busy", "lending", "parked", "idle", "closing"]


class Slot:
    """The pool sets `state` and `since`. The async methods run on the background loop."""

    def __init__(self, session_id: str | None) -> None:
        self.state: SlotState = "busy"
        self.since = time.monotonic()
        self.was_parked = False  # when it was last handed out
        self.session_id = session_id
        self.process: AgentProcess | None = None
        self._lock = asyncio.Lock()
        self._opening: anyio.CancelScope | None = None

    @property
    def stamp(self) -> str | None:
        turn = self.process.turn if self.process else None
        return turn.stamp if turn else None

    @property
    def is_resting(self) -> bool:
        return self.state in ("idle", "parked")

    @property
    def has_only_copy(self) -> bool:
        """Whether ending the process would lose a conversation."""
        process = self.process
        return bool(
            process and process.turn and process.connection.is_open and not process.can_reopen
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

    async def open(
        self, provider: ACPProvider, setup: SessionSetup, target: Target, seconds: float | None
    ) -> Opened:
        async with self._lock:
            with anyio.move_on_after(seconds) as self._opening:
                if self.state != "closing":
                    process = await self._process_for(provider, setup, target)
                    opened = await process.open(target)
                    self.session_id = process.session_id
                    await process.configure(setup)
                    return opened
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
            process.turn.abort(ACPError(f"{reason} Run the graph again to continue."))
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

    async def _process_for(
        self, provider: ACPProvider, setup: SessionSetup, target: Target
    ) -> AgentProcess:
        # Shielded, so that no process is ever half started or half ended with nobody holding it.
        with anyio.CancelScope(shield=True):
            if self.process:
                await self.process.cancel()
                if self.process.can_serve(provider, setup, target):
                    self.process.setup = setup
                    return self.process
                await self.process.close()
            self.process = process = await AgentProcess.spawn(provider, setup)
        await process.initialize()
        return process
