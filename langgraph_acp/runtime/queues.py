"""Those who wait: for a slot of the pool, or for their turn on a binding's key."""

import threading
import time
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import chain

from ..protocol.v1 import Target
from .slot import Slot


@dataclass(eq=False)
class Claim:
    target: Target
    key: Hashable  # the one whose lock the caller holds
    is_nested: bool  # a turn that holds a slot waits for it
    slot: Future[Slot] = field(default_factory=Future)
    since: float = field(default_factory=time.monotonic)


class Claims:
    """In the order of service: nested ones first, then by arrival."""

    def __init__(self) -> None:
        # A plain dict is slow to find its first key once many have left from the front.
        self._nested: OrderedDict[Claim, None] = OrderedDict()
        self._others: OrderedDict[Claim, None] = OrderedDict()
        self._by_session: dict[str | None, list[Claim]] = {}

    def __len__(self) -> int:
        return len(self._nested) + len(self._others)

    def __iter__(self) -> Iterator[Claim]:
        return chain(self._nested, self._others)

    def add(self, claim: Claim) -> None:
        (self._nested if claim.is_nested else self._others)[claim] = None
        if session_id := claim.target.kept_session:
            self._by_session.setdefault(session_id, []).append(claim)

    def remove(self, claim: Claim) -> None:
        del (self._nested if claim.is_nested else self._others)[claim]
        if session_id := claim.target.kept_session:
            self._by_session[session_id].remove(claim)
            if not self._by_session[session_id]:
                del self._by_session[session_id]

    def for_session(self, session_id: str | None) -> list[Claim]:
        return list(self._by_session.get(session_id, ()))


class KeyLocks:
    """A queue for each key, served in the order of arrival."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._queues: dict[Hashable, OrderedDict[Future[None], None]] = {}

    def join(self, key: Hashable) -> Future[None]:
        """Return a ticket, which is done when it is first in the queue."""
        ticket: Future[None] = Future()
        with self._mutex:
            queue = self._queues.setdefault(key, OrderedDict())
            queue[ticket] = None
            if len(queue) == 1:
                ticket.set_result(None)
        return ticket

    def leave(self, key: Hashable, ticket: Future[None]) -> None:
        with self._mutex:
            queue = self._queues[key]
            del queue[ticket]
            if not queue:
                del self._queues[key]
            elif not (first := next(iter(queue))).done():
                first.set_result(None)
