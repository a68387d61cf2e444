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
from collections.abc import Hashable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import Self

from ..errors import ACPError, ACPOptionError, ACPSessionError
from ..protocol.v1 import Target
from ..workspace import idle
from . import loop
from .inlet import Inlet
from .queues import Claim, Claims, KeyLocks
from .slot import Slot, SlotState
from .spares import Reading, Recipe, Spare, Wishes, share_of

_SWEEP_SECONDS = 0.25
# Agents give up on a tool after a minute, and the busy turns may be waiting for its thread.
_NESTED_PATIENCE_SECONDS = 5


@dataclass(frozen=True)
class PoolStats:
    """How many sessions are in each state, and how many callers wait for one."""

    busy: int
    parked: int
    idle: int
    closing: int
    waiting: int
    spare: int = 0  # those that are ready


class ACPPool:
    """Owns agents' processes: one for each session, kept warm between turns.

    At `max_sessions` it closes spares, then idle sessions, oldest first, then parked ones, and then
    makes callers wait. A closed session's next turn reopens it, if the agent can resume or load it.

    Args:
        max_sessions: How many agents may run at once. Only an agent that another's tool or policy
            calls may pass it: at once if every agent waits so, else after five seconds.
        idle_timeout: Seconds that a session stays warm after a turn.
        park_timeout: Seconds that a turn stays alive while it waits for a person.
        spares: How many agents to start ahead, for the options that last needed a fresh session.

    Example:
        ```python
        with ACPPool(max_sessions=4) as pool:
            acp_subgraph("demo", pool=pool).invoke({"messages": "Hello"})
        ```
    """

    def __init__(
        self,
        max_sessions: int = 16,
        idle_timeout: float = 300,
        park_timeout: float = 600,
        spares: int = 0,
    ) -> None:
        if not isinstance(max_sessions, int) or max_sessions < 1:
            raise ACPOptionError(f"`max_sessions` must be 1 or more, not {max_sessions!r}.")
        if not all(isinstance(s, int | float) and s >= 0 for s in (idle_timeout, park_timeout)):
            raise ACPOptionError("`idle_timeout` and `park_timeout` must be 0 or more seconds.")
        if not isinstance(spares, int) or not 0 <= spares <= max_sessions:
            raise ACPOptionError(
                f"`spares` must be from 0 to `max_sessions`, which is {max_sessions}, "
                f"not {spares!r}."
            )
        self.spares = spares
        self.max_sessions = max_sessions
        self.idle_timeout = idle_timeout
        self.park_timeout = park_timeout
        self._state = PoolState(self)
        _pools.add(self)

    def stats(self) -> PoolStats:
        """Count the sessions by state."""
        return self._state.stats()

    def close(self) -> None:
        """End every agent, and remove the idle private copies. The pool can be used again."""
        wait(self._state.close_all())
        idle.sweep()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class PoolState:
    """The side of a pool that nodes use. Every method is thread-safe, and none blocks."""

    def __init__(self, limits: ACPPool) -> None:
        self.locks = KeyLocks()
        self.records: dict[object, object] = {}  # bindings that have no checkpointer to live in
        # By binding. An inlet lasts while a turn has it, or a message in it has no answer.
        self.inlets = weakref.WeakValueDictionary[tuple[str, str], Inlet]()
        self.unanswered: dict[tuple[str, str], Inlet] = {}
        self._limits = limits
        self._mutex = threading.Lock()
        self._slots: list[Slot] = []
        self._claims = Claims()
        self._wishes = Wishes()
        self._hurried: list[Hashable] = []
        self._closings: dict[Slot, Future[None]] = {}
        self._is_sweeping = False

    @property
    def idle_timeout(self) -> float:
        return self._limits.idle_timeout

    @property
    def keeps_spares(self) -> bool:
        return self._limits.spares > 0

    @staticmethod
    def of(pool: ACPPool | None) -> "PoolState":
        return (pool or _default_pool)._state

    def claim(
        self, target: Target, key: Hashable, reading: Reading | None, *, is_nested: bool
    ) -> Claim:
        """Ask for the slot that holds the target's session, else a spare's, else a new one."""
        with self._mutex:
            claim = Claim(target, key, is_nested or key in self._hurried)
            self._claims.add(claim)
            if reading and (slot := self._spare_for(reading)):
                self._grant(claim, slot)
            self._assign()
        return claim

    def wish_for(self, recipe: Recipe, opened: Slot) -> None:
        """Keep a spare for a recipe with which that slot has just opened a fresh session."""
        with self._mutex:
            if opened.state != "closing":  # else the pool was closed meanwhile
                self._wishes.note(recipe, self._limits.spares)

    @contextmanager
    def hurrying(self, key: Hashable) -> Iterator[None]:
        """While a nested turn waits for a key, whoever holds that key counts as nested too."""
        with self._mutex:
            self._hurried.append(key)
            for claim in [claim for claim in self._claims if claim.key == key]:
                self._claims.remove(claim)
                claim.is_nested = True
                self._claims.add(claim)
            self._assign()
        try:
            yield
        finally:
            with self._mutex:
                self._hurried.remove(key)

    def withdraw(self, claim: Claim) -> None:
        """Stop waiting. If the claim was met after all, its slot goes back as it was."""
        with self._mutex:
            if not claim.slot.done():
                self._claims.remove(claim)
                return
        if not claim.slot.exception():
            slot = claim.slot.result()
            if slot.spare:
                self.discard(slot)
            else:
                self.mark(slot, "parked" if slot.was_parked else "idle")

    def take_parked(self, stamp: str) -> Slot | None:
        with self._mutex:
            for slot in self._slots:
                if slot.state == "parked" and slot.stamp == stamp and not self._has_expired(slot):
                    slot.state = "busy"
                    return slot
        return None

    def has_live_turn(self, inlet: Inlet) -> bool:
        with self._mutex:
            alive = (s for s in self._slots if s.state != "closing" and not self._has_expired(s))
            turns = (slot.process.turn for slot in alive if slot.process)
            return any(turn and turn.inlet is inlet for turn in turns)

    def mark(self, slot: Slot, state: SlotState) -> None:
        with self._mutex:
            if slot.state != "closing":
                slot.state, slot.since = state, time.monotonic()
                if self._has_expired(slot):
                    self._close(slot)
                self._assign()

    def rest(self, slot: Slot, *, release: bool) -> Future[None]:
        """Stop the slot's turn if it runs, let go of the session if asked, and keep the process."""

        async def settle() -> None:
            try:
                await slot.rest(release=release)
            finally:
                self.mark(slot, "idle")

        return loop.submit(settle())

    def discard(self, slot: Slot) -> Future[None] | None:
        with self._mutex:
            return self._close(slot)

    def end_sessions(self, thread_id: str) -> list[Future[None]]:
        with self._mutex:
            slots = [slot for slot in self._slots if slot.thread_id == thread_id]
            if any(slot.state in ("busy", "lending") for slot in slots):
                raise ACPSessionError("An agent of the thread is at work. Let its run end first.")
            return [ending for slot in slots if (ending := self._close(slot))]

    def close_all(self) -> list[Future[None]]:
        with self._mutex:
            for claim in list(self._claims):
                self._claims.remove(claim)
                error = ACPError("The pool was closed while it waited. Run the graph again.")
                claim.slot.set_exception(error)
            self._wishes = Wishes()
            for slot in self._slots:
                self._close(slot)
            return list(self._closings.values())

    def stats(self) -> PoolStats:
        with self._mutex:
            states = Counter(slot.state for slot in self._slots)
            busy = states["busy"] + states["lending"]
            ready = sum(spare.is_ready for spare in self._spares().values())
            return PoolStats(
                busy, states["parked"], states["idle"], states["closing"], len(self._claims), ready
            )

    def _assign(self) -> None:
        """Its work grows with the slots, and not with the claims, of which there may be many."""
        if not self._claims and len(self._slots) <= self._limits.max_sessions:
            return
        for slot in self._slots:
            for claim in self._claims.for_session(slot.session_id) if slot.is_resting else ():
                if slot.is_resting and self._holder(claim.target) is slot:
                    self._hand_over(claim, slot)
        unplaced = self._fill_free_places()
        lacking = len(self._slots) - len(self._closings) + unplaced - self._limits.max_sessions
        if lacking > 0:
            resting = [slot for slot in self._slots if slot.is_resting]
            resting.sort(key=lambda slot: (slot.state == "parked", slot.since))
            for slot in [*reversed(self._spares()), *resting][:lacking]:
                self._close(slot)
        if self._slots and not self._is_sweeping:
            self._is_sweeping = True
            loop.submit(self._sweep())

    def _spares(self) -> dict[Slot, Spare]:
        """Oldest first."""
        return {slot: slot.spare for slot in self._slots if slot.state == "spare" and slot.spare}

    def _spare_for(self, now: Reading) -> Slot | None:
        """The oldest that fits. Those that the disk or the host's variables have outdated go."""
        fitting = []
        for slot, spare in self._spares().items():
            if spare.reading and spare.reading.recipe.is_like(now.recipe):
                if spare.reading.of_process == now.of_process and not self._has_expired(slot):
                    fitting.append(slot)
                else:
                    self._close(slot)
        return next(iter(fitting), None)

    def _tend_spares(self) -> None:
        """Start one more, or make room for a wish that has none. They take only free places."""
        self._wishes.expire(self._limits.idle_timeout)
        for slot, spare in self._spares().items():
            if spare.is_ready and slot.process and not slot.process.connection.is_open:
                self._wishes.drop(spare.wish)  # the next would end too
            if spare.wish not in self._wishes:
                self._close(slot)
        held = self._spares()
        spares = list(held.values())
        if not (wish := self._wishes.neediest(spares)):
            return
        if len(spares) < self._limits.spares and len(self._slots) < self._limits.max_sessions:
            self._slots.append(slot := Slot(None))
            slot.state, slot.spare = "spare", Spare(wish)
            loop.submit(self._prepare(slot, slot.spare))
        elif not share_of(wish, spares) and not self._closings:
            extra = [slot for slot, spare in held.items() if share_of(spare.wish, spares) > 1]
            if extra:
                self._close(extra[-1])

    async def _prepare(self, slot: Slot, spare: Spare) -> None:
        if not await slot.prepare(spare):
            with self._mutex:
                if slot.state == "spare":
                    self._wishes.drop(spare.wish)  # until a node opens such a session again
                    self._close(slot)

    def _hand_over(self, claim: Claim, slot: Slot) -> None:
        if self._has_expired(slot):
            self._close(slot)
        else:
            self._grant(claim, slot)

    def _fill_free_places(self) -> int:
        """Make slots for the claims that need one, and count those left, up to a full pool."""
        while claim := next(self._homeless(), None):
            if not self._has_room_for(claim):
                return len([*islice(self._homeless(), self._limits.max_sessions)])
            self._slots.append(slot := Slot(claim.target.kept_session))
            self._grant(claim, slot)
        return 0

    def _homeless(self) -> Iterator[Claim]:
        held = {slot.session_id for slot in self._slots}
        for claim in self._claims:
            if claim.target.kept_session not in held or not self._holder(claim.target):
                yield claim

    def _holder(self, target: Target) -> Slot | None:
        if (session_id := target.kept_session) is None:
            return None
        holders = [slot for slot in self._slots if slot.session_id == session_id]
        # A simple agent may give every process's session the same id.
        exact = (slot for slot in holders if slot.stamp == target.stamp)
        return next(chain(exact, (slot for slot in holders if not slot.has_only_copy)), None)

    def _has_room_for(self, claim: Claim) -> bool:
        taken = len(self._slots)
        if taken >= self._limits.max_sessions and claim.is_nested:
            lending = sum(slot.state == "lending" for slot in self._slots)
            if lending == taken or time.monotonic() - claim.since > _NESTED_PATIENCE_SECONDS:
                taken -= lending
        return taken < self._limits.max_sessions

    def _has_expired(self, slot: Slot) -> bool:
        if not (slot.is_resting or (slot.state == "spare" and slot.spare and slot.spare.is_ready)):
            return False
        limit = self._limits.park_timeout if slot.state == "parked" else self._limits.idle_timeout
        is_alive = slot.process is not None and slot.process.connection.is_open
        return not is_alive or time.monotonic() - slot.since >= limit

    def _grant(self, claim: Claim, slot: Slot) -> None:
        self._claims.remove(claim)
        slot.was_parked, slot.state = slot.state == "parked", "busy"
        claim.slot.set_result(slot)

    def _close(self, slot: Slot) -> Future[None] | None:
        async def close() -> None:
            try:
                await slot.close()
            finally:
                with self._mutex:
                    del self._closings[slot]
                    self._slots.remove(slot)
                    self._assign()

        if slot.state != "closing":
            slot.state = "closing"
            self._closings[slot] = loop.submit(close())
        return self._closings.get(slot)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            with self._mutex:
                self._tend_spares()
                for slot in filter(self._has_expired, self._slots):
                    self._close(slot)
                self._assign()
                if not self._slots and not self._wishes:
                    self._is_sweeping = False
                    return


_pools: weakref.WeakSet[ACPPool] = weakref.WeakSet()
_default_pool = ACPPool()


@atexit.register
def _close_pools() -> None:
    wait([closing for pool in list(_pools) for closing in pool._state.close_all()])
    idle.sweep()


def end_sessions(thread_id: str) -> list[Future[None]]:
    """End the agents that rest with one of the thread's sessions, in every pool."""
    return [ending for pool in list(_pools) for ending in pool._state.end_sessions(thread_id)]


def running_inlets(thread_id: str, pool: ACPPool | None) -> list[list[Inlet]]:
    """For that pool or for each, the inlets of the thread's running turns."""

    def running(state: PoolState) -> list[Inlet]:
        inlets = (ref() for ref in state.inlets.valuerefs())  # a copy, as other threads add more
        return [each for each in inlets if each and each.thread_id == thread_id and each.is_running]

    return [running(each._state) for each in ([pool] if pool else list(_pools))]


def _start_new_pools() -> object:
    parents = [pool._state for pool in _pools]
    for pool in _pools:
        pool._state = PoolState(pool)
    return parents


loop.after_fork(_start_new_pools)
