"""Decides which agents run, which stay warm, and who waits.

All decisions are made in `_assign`, under one mutex and with no I/O, by whichever thread changed
something. The work that follows from them runs on the background loop.
"""

import asyncio
import atexit
import threading
import time
import weakref
from collections import Counter
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Self

from ..errors import ACPError, ACPOptionError
from . import loop
from .agent_process import Target
from .key_locks import KeyLocks
from .slot import Slot, SlotState

_SWEEP_SECONDS = 0.25


@dataclass(frozen=True)
class PoolStats:
    """How many sessions are in each state, and how many callers wait for one."""

    busy: int
    parked: int
    idle: int
    closing: int
    waiting: int


@dataclass(eq=False)
class Claim:
    target: Target
    is_nested: bool  # made on behalf of a turn that holds a slot itself
    slot: Future[Slot] = field(default_factory=Future)


class ACPPool:
    """Owns agents' processes: one for each session, kept warm between turns.

    At `max_sessions` it closes idle sessions, oldest first, then parked ones, and then makes
    callers wait. A closed session loses nothing: its next turn reopens it.

    Args:
        max_sessions: How many agents may run at once. It is passed only where every one of them
            waits for a tool that needs an agent itself.
        idle_timeout: Seconds that a session stays warm after a turn.
        park_timeout: Seconds that a turn stays alive while it waits for a person.

    Example:
        ```python
        with ACPPool(max_sessions=4) as pool:
            acp_subgraph("demo", pool=pool).invoke({"messages": "Hello"})
        ```
    """

    def __init__(
        self, max_sessions: int = 16, idle_timeout: float = 300, park_timeout: float = 600
    ) -> None:
        if not isinstance(max_sessions, int) or max_sessions < 1:
            raise ACPOptionError(f"`max_sessions` must be 1 or more, not {max_sessions!r}.")
        if not all(isinstance(s, int | float) and s >= 0 for s in (idle_timeout, park_timeout)):
            raise ACPOptionError("`idle_timeout` and `park_timeout` must be 0 or more seconds.")
        self.max_sessions = max_sessions
        self.idle_timeout = idle_timeout
        self.park_timeout = park_timeout
        self._state = PoolState(self)
        _pools.add(self)

    def stats(self) -> PoolStats:
        """Count the sessions by state."""
        return self._state.stats()

    def close(self) -> None:
        """End every agent and wait for that. The pool can be used again afterwards."""
        wait(self._state.close_all())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class PoolState:
    """The side of a pool that nodes use. Every method is thread-safe, and none blocks."""

    def __init__(self, limits: ACPPool) -> None:
        self.locks = KeyLocks()
        self.records: dict[object, object] = {}  # bindings that have no checkpointer to live in
        self._limits = limits
        self._mutex = threading.Lock()
        self._slots: list[Slot] = []
        self._claims: list[Claim] = []
        self._closings: dict[Slot, Future[None]] = {}
        self._is_sweeping = False

    @staticmethod
    def of(pool: ACPPool | None) -> "PoolState":
        return (pool or _default_pool)._state

    def claim(self, target: Target, *, is_nested: bool) -> Claim:
        """Ask for the slot that holds the target's session, else for a new one."""
        claim = Claim(target, is_nested)
        with self._mutex:
            self._claims.append(claim)
            self._assign()
        return claim

    def withdraw(self, claim: Claim) -> Slot | None:
        """Stop waiting. Returns the slot if the claim was met after all."""
        with self._mutex:
            if claim in self._claims:
                self._claims.remove(claim)
                return None
        return None if claim.slot.exception() else claim.slot.result()

    def take_parked(self, stamp: str) -> Slot | None:
        with self._mutex:
            self._assign()
            for slot in self._slots:
                if slot.state == "parked" and slot.stamp == stamp:
                    slot.state = "busy"
                    return slot
        return None

    def mark(self, slot: Slot, state: SlotState) -> None:
        with self._mutex:
            if slot.state != "closing":
                slot.state, slot.since = state, time.monotonic()
                self._assign()

    def rest(self, slot: Slot, *, release: bool) -> Future[None]:
        """Stop the slot's turn if it runs, let go of the session if asked, and keep the process."""

        async def settle() -> None:
            if process := slot.process:
                await process.cancel()
                if release:
                    await process.release()
            self.mark(slot, "idle")

        return loop.submit(settle())

    def discard(self, slot: Slot) -> Future[None]:
        with self._mutex:
            return self._close(slot)

    def close_all(self) -> list[Future[None]]:
        with self._mutex:
            while self._claims:
                error = ACPError("The pool was closed while it waited. Run the graph again.")
                self._claims.pop().slot.set_exception(error)
            return [self._close(slot) for slot in self._slots]

    def stats(self) -> PoolStats:
        with self._mutex:
            states = Counter(slot.state for slot in self._slots)
            busy = states["busy"] + states["lending"]
            return PoolStats(
                busy, states["parked"], states["idle"], states["closing"], len(self._claims)
            )

    def _assign(self) -> None:
        for slot in filter(self._has_expired, self._slots):
            self._close(slot)
        unplaced = 0
        for claim in sorted(self._claims, key=lambda claim: not claim.is_nested):
            if holder := self._holder(claim.target):
                if holder.state in ("idle", "parked"):
                    self._grant(claim, holder)
            elif unplaced == 0 and self._has_room_for(claim):
                self._slots.append(slot := Slot(claim.target.kept_session))
                self._grant(claim, slot)
            else:
                unplaced += 1
        resting = [slot for slot in self._slots if slot.state in ("idle", "parked")]
        resting.sort(key=lambda slot: (slot.state == "parked", slot.since))
        lacking = len(self._slots) - len(self._closings) + unplaced - self._limits.max_sessions
        for slot in resting[: max(0, lacking)]:
            self._close(slot)
        if self._slots and not self._is_sweeping:
            self._is_sweeping = True
            loop.submit(self._sweep())

    def _holder(self, target: Target) -> Slot | None:
        if (session_id := target.kept_session) is None:
            return None
        # A simple agent may give every process's session the same id.
        holders = (slot for slot in self._slots if slot.session_id == session_id)
        return max(holders, key=lambda slot: slot.stamp == target.stamp, default=None)

    def _has_room_for(self, claim: Claim) -> bool:
        is_stuck = claim.is_nested and all(slot.state == "lending" for slot in self._slots)
        return len(self._slots) < self._limits.max_sessions or is_stuck

    def _has_expired(self, slot: Slot) -> bool:
        if slot.state not in ("idle", "parked"):
            return False
        limit = self._limits.idle_timeout if slot.state == "idle" else self._limits.park_timeout
        is_alive = slot.process is not None and slot.process.connection.is_open
        return not is_alive or time.monotonic() - slot.since >= limit

    def _grant(self, claim: Claim, slot: Slot) -> None:
        self._claims.remove(claim)
        slot.was_parked, slot.state = slot.state == "parked", "busy"
        claim.slot.set_result(slot)

    def _close(self, slot: Slot) -> Future[None]:
        async def close() -> None:
            try:
                await slot.close()
            finally:
                with self._mutex:
                    del self._closings[slot]
                    if slot in self._slots:
                        self._slots.remove(slot)
                    self._assign()

        if slot not in self._closings:
            slot.state = "closing"
            self._closings[slot] = loop.submit(close())
        return self._closings[slot]

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            with self._mutex:
                self._assign()
                if not self._slots:
                    self._is_sweeping = False
                    return


_pools: weakref.WeakSet[ACPPool] = weakref.WeakSet()


_default_pool = ACPPool()


@atexit.register
def _close_pools() -> None:
    wait([closing for pool in list(_pools) for closing in pool._state.close_all()])


def _start_new_pools() -> object:
    parents = [pool._state for pool in _pools]
    for pool in _pools:
        pool._state = PoolState(pool)
    return parents


loop.after_fork(_start_new_pools)
