"""Queues of turns, one for each binding, served in the order of arrival."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from concurrent.futures import Future


class KeyLocks:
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
