"""A live turn: the mailbox between the background loop and the node that follows the agent."""

import marshal
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from ..errors import ACPError
from ..protocol.connection import Reply
from ..protocol.values import JSONObject

MAX_TURN_BYTES = 256 * 2**20
# Parsed updates take five times the room of their frames, so a longer run is packed until read.
_UNPACKED_UPDATES = 20_000


@dataclass(eq=False)
class Request:
    """Something that the agent waits for. Cancelling `reply` withdraws it."""

    kind: Literal["permission", "elicitation", "tool"]
    params: JSONObject
    reply: Future[JSONObject] = field(default_factory=Future)

    @property
    def is_open(self) -> bool:
        return not self.reply.done()

    def answer(self, result: JSONObject) -> bool:
        """Reply, and tell whether the agent was still waiting."""
        try:
            self.reply.set_result(result)
        except InvalidStateError:
            return False
        return True


@dataclass(frozen=True)
class PromptEnded:
    reply: Reply


Mail = list[JSONObject] | Request | PromptEnded  # a list is a run of session updates


class Turn:
    """One prompt and its follow-ups.

    Attributes:
        stamp: Names this sending of the prompt, here and in the binding's record.
        owner: The binding that it runs for.
        progress: What the node that follows the turn keeps from one graph step to the next.
    """

    def __init__(self, stamp: str, owner: object) -> None:
        self.stamp = stamp
        self.owner = owner
        self.progress: object = None
        self.size = 0
        self._lock = threading.Lock()
        self._mail: deque[Mail | bytes] = deque()
        self._is_aborted = False
        self._arrival: Future[None] | None = None

    def post(self, mail: Mail) -> None:
        with self._lock:
            if self._is_aborted:
                return
            if isinstance(mail, list) and self._mail and isinstance(run := self._mail[-1], list):
                run += mail
                if len(run) > _UNPACKED_UPDATES:
                    with suppress(ValueError):  # nested too deeply
                        self._mail[-1] = marshal.dumps(run)
            else:
                self._mail.append(mail)

    def abort(self, error: ACPError) -> None:
        """End the turn with this error, in place of all that is unread or still to come."""
        with self._lock:
            if not self._is_aborted:
                self._mail, self._is_aborted = deque([PromptEnded(error)]), True
        self.wake()

    def wake(self) -> None:
        """Tell the reader of what has been posted. Once for each read spares it many wake-ups."""
        with self._lock:
            if not self._mail:
                return
            arrival, self._arrival = self._arrival, None
        if arrival:
            arrival.set_result(None)

    def take(self) -> Iterator[Mail]:
        """Remove and yield what has come so far."""
        for _ in range(len(self._mail)):
            with self._lock:
                if not self._mail:
                    return
                mail = self._mail.popleft()
            yield marshal.loads(mail) if isinstance(mail, bytes) else mail

    def arrival(self) -> Future[None]:
        """A future that is done once there is mail."""
        arrival: Future[None] = Future()
        with self._lock:
            self._arrival = arrival
        self.wake()
        return arrival
