"""Where messages enter a running turn. Any thread may add one, and the turn's node takes them."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Literal, Protocol

from ..protocol.values import JSONObject
from .effects import Effects


@dataclass(eq=False)
class Steered:
    id: str
    text: str
    is_delivered: bool = False  # the model has it
    injection: Future[bool] | None = None  # whether the agent took it into the open prompt
    is_in_prompt: bool = False  # it went with the open prompt, which has shown no sign of life yet


class Source(Protocol):
    """The turn's side of an inlet."""

    is_async: bool

    @property
    def stamp(self) -> str | None:
        """That of the session's record, as the turn knows it."""

    @property
    def is_running(self) -> bool: ...

    async def keep(self, io: Effects, message: Steered) -> bool:
        """Store the message, unless the turn has moved to another process."""


class Inlet:
    """The messages for one answer. It outlasts the attempts that are cut short.

    Attributes:
        name: Tells it from the inlets of the binding's other answers.
        node: The name of the node that runs the turn.
        state: It is `stopped` from when a turn is cut short until the next one starts.
    """

    def __init__(self, name: str, thread_id: str, node: str, source: Source) -> None:
        self.name, self.thread_id, self.node, self.source = name, thread_id, node, source
        self.state: Literal["open", "stopped", "finished"] = "open"
        self.wake: Callable[[], None] = lambda: None
        self._lock = threading.Lock()
        self._messages: dict[str, Steered] = {}

    @property
    def is_running(self) -> bool:
        return self.state == "open" and self.source.is_running

    @property
    def messages(self) -> list[Steered]:
        with self._lock:
            return list(self._messages.values())

    @property
    def undelivered(self) -> list[Steered]:
        return [message for message in self.messages if not message.is_delivered]

    @property
    def in_brief(self) -> list[JSONObject]:
        return [{"id": message.id, "text": message.text} for message in self.messages]

    def add(self, message: Steered) -> bool:
        """Tell whether it came in time for the answer."""
        with self._lock:
            if self.state == "finished":
                return message.id in self._messages
            self._messages.setdefault(message.id, message)
        self.wake()
        return True

    def recall(self, stored: Iterable[Steered]) -> None:
        with self._lock:
            for message in stored:
                self._messages.setdefault(message.id, message).is_delivered |= message.is_delivered

    def drop(self, ids: Iterable[str]) -> None:
        with self._lock:
            for message_id in ids:
                self._messages.pop(message_id, None)

    def finish(self) -> bool:
        """Take no more, unless a message has yet to be delivered."""
        with self._lock:
            if all(message.is_delivered for message in self._messages.values()):
                self.state = "finished"
            return self.state == "finished"

    def stop(self) -> None:
        with self._lock:
            if self.state == "open":
                self.state = "stopped"
