"""The callers that wait for a slot of the pool."""

import time
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import chain

from .agent_process import Target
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
