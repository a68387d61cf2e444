"""One loan of a slot of the pool, and what becomes of the slot when the loan ends."""

import threading
import weakref
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Literal

from ..errors import ACPSessionError, RunLeft
from ..protocol.v1 import Target
from . import loop
from .effects import Effects
from .pool import PoolState
from .process import AgentProcess
from .queues import Claim
from .slot import Slot
from .spares import Reading

# What happens to the process between turns.
Rest = Literal["stay_warm", "release", "end"]


class Lease:
    """The slot that an invocation holds, if any.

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
        self._is_watching = self._is_left = False
        self._mutex = threading.RLock()  # tools run in threads, and any thread may end the loan

    @property
    def process(self) -> AgentProcess:
        assert self.slot and self.slot.process
        return self.slot.process

    async def take(
        self, io: Effects, target: Target, key: Hashable, reading: Reading | None = None
    ) -> Slot:
        """With a `reading`, the slot may be that of a spare."""
        self._claim = claim = self._pool.claim(target, key, reading, is_nested=self._is_nested)
        slot = await io.result(claim.slot)
        with self._mutex:
            if self._claim is None:
                raise RunLeft
            self.slot, self._claim, self.rest = slot, None, "end"
        parked = slot.process.turn if slot.was_parked and slot.process else None
        if parked and parked.owner != key:
            self.park()
            raise ACPSessionError(
                f"Its session {target.session_id} is in the middle of another node's turn, which "
                "waits for an answer. Answer that first."
            )
        return slot

    def take_parked(self, stamp: str) -> None:
        self.slot = self.slot or self._pool.take_parked(stamp)

    def park(self) -> None:
        with self._mutex:
            if slot := self.slot:
                self.slot = self.waits_for = None
                self._pool.mark(slot, "parked")

    def stop_when_left(self, run_ends: Sequence[Future[None]]) -> None:
        """A sync run that is left waits for the user's code to return. The agent stops at once."""
        if not self._is_watching:
            self._is_watching = True
            on_left = weakref.WeakMethod(self._on_left)  # a long run outlives many leases
            for end in run_ends:
                end.add_done_callback(lambda _: (method := on_left()) and method())

    @contextmanager
    def lending(self) -> Iterator[None]:
        self._count_borrowers(+1)
        try:
            if self._is_left:
                raise RunLeft
            yield
        finally:
            self._count_borrowers(-1)

    def let_go(self) -> Future[None] | None:
        """Stop the turn if it runs, and return the slot. The future tells when that is done."""
        with self._mutex:
            slot, self.slot = self.slot, None
            if slot is None:
                return None
            if self.rest == "end" or slot.process is None:
                return self._pool.discard(slot)
            if self.rest == "release" or slot.process.is_prompting:
                self._pool.mark(slot, "busy")
                return self._pool.rest(slot, release=self.rest == "release")
            self._pool.mark(slot, "idle")
            return None

    def let_go_after_failure(self) -> Future[None] | None:
        """End the process, unless it has the only copy of a conversation."""
        self.rest = "stay_warm" if (slot := self.slot) and slot.has_only_copy else "end"
        return self.let_go()

    def would_park(self, *, is_cancelled: bool) -> bool:
        # A caller may well leave the stream as soon as it sees the question.
        return self.waits_for == "person" or (self.waits_for == "tools" and not is_cancelled)

    def give_back(self, *, is_cancelled: bool) -> Future[None] | None:
        """The future tells when the turn has stopped."""
        with self._mutex:
            if claim := self._claim:
                self._claim = None
                self._pool.withdraw(claim)
            if self.would_park(is_cancelled=is_cancelled):
                self.park()
            return self.let_go()

    def _on_left(self) -> None:
        with self._mutex:
            self._is_left = True
            if self._borrowers and self.slot:
                loop.submit(self.slot.stop_turn("The run was left."))

    def _count_borrowers(self, change: int) -> None:
        with self._mutex:
            self._borrowers += change
            if slot := self.slot:
                self._pool.mark(slot, "lending" if self._borrowers else "busy")
