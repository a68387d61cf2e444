"""A call's hold on a slot of the pool, and what becomes of the slot when the call ends."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Literal

from ..runtime.agent_process import AgentProcess, Target
from ..runtime.pool import Claim, PoolState
from ..runtime.slot import Slot
from .effects import Effects

# What happens to the process between turns.
Rest = Literal["stay_warm", "release", "end"]


class Lease:
    """
    Attributes:
        waits_for: Who the live turn waits for, while no node follows it.
    """

    def __init__(self, pool: PoolState, *, is_nested: bool) -> None:
        self.slot: Slot | None = None
        self.rest: Rest = "end"
        self.waits_for: Literal["person", "tools"] | None = None
        self._pool = pool
        self._is_nested = is_nested
        self._claim: Claim | None = None
        self._borrowers = 0
        self._mutex = threading.Lock()

    @property
    def process(self) -> AgentProcess:
        assert self.slot and self.slot.process
        return self.slot.process

    async def take(self, io: Effects, target: Target) -> Slot:
        self._claim = self._pool.claim(target, is_nested=self._is_nested)
        self.slot = await io.result(self._claim.slot)
        self._claim, self.rest = None, "end"
        return self.slot

    def take_parked(self, stamp: str) -> None:
        self.slot = self.slot or self._pool.take_parked(stamp)

    def park(self) -> None:
        if slot := self.slot:
            self.slot = self.waits_for = None
            self._pool.mark(slot, "parked")

    @contextmanager
    def lending(self) -> Iterator[None]:
        self._count_borrowers(+1)
        try:
            yield
        finally:
            self._count_borrowers(-1)

    def let_go(self) -> Future[None] | None:
        """Stop the turn if it runs, and return the slot. The future tells when that is done."""
        slot, self.slot = self.slot, None
        if slot is None:
            return None
        if self.rest == "end" or slot.process is None:
            return self._pool.discard(slot)
        if self.rest == "release" or slot.process.is_prompting:
            return self._pool.rest(slot, release=self.rest == "release")
        self._pool.mark(slot, "idle")
        return None

    def let_go_after_failure(self) -> Future[None] | None:
        """End the process, unless it has the only copy of a conversation."""
        process = self.slot.process if self.slot else None
        is_precious = (
            process and process.turn and process.connection.is_open and not process.can_reopen
        )
        self.rest = "stay_warm" if is_precious else "end"
        return self.let_go()

    def give_back(self, *, is_cancelled: bool) -> None:
        if claim := self._claim:
            self._claim = None
            if slot := self._pool.withdraw(claim):
                self._pool.mark(slot, "parked" if slot.was_parked else "idle")
        # A caller may well leave the stream as soon as it sees the question.
        if self.waits_for == "person" or (self.waits_for == "tools" and not is_cancelled):
            self.park()
        self.let_go()

    def _count_borrowers(self, change: int) -> None:
        with self._mutex:
            self._borrowers += change
            if slot := self.slot:
                self._pool.mark(slot, "lending" if self._borrowers else "busy")
