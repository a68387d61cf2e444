"""A turn while its agent has it, and the mailbox that carries what the agent sends to its node.

A live turn lasts from one graph step to the next, but is never stored.
"""

import marshal
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Literal

from ..errors import ACPError
from ..protocol.tool_calls import ToolCall
from ..protocol.transcript import Event, Transcript
from ..protocol.v1 import Reply
from ..protocol.values import JSONObject, as_object
from .inlet import Inlet

MAX_TURN_BYTES = 256 * 2**20
# Parsed updates take five times the room of their frames, so a longer run is packed until read.
_UNPACKED_UPDATES = 20_000
_EVENTS_HELD = 4096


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


class Mailbox:
    """Any thread may post, and one reads."""

    def __init__(self) -> None:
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

    def nudge(self) -> None:
        """Wake the reader for something that is not mail."""
        self.post([])
        self.wake()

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


@dataclass(eq=False)
class HeldRequest:
    """A request for permission or for input, which has no reply yet."""

    request: Request
    call: ToolCall | None = None  # as it stood when the request came
    real: ToolCall | None = None  # the same with no secret masked, which is what rules judge
    question_id: str | None = None


@dataclass
class LiveTurn:
    """One prompt and its follow-ups.

    Attributes:
        owner: The thread and the key of the binding that it runs for.
        heard: What that binding's record is to say once the prompt has reached the agent.
        pause: Names the graph step that may take the turn up again.
        unjudged, for_person: The requests that wait for the policy, and for a person.
        approved: For each running call that a person approved, the id of the question.
        new_calls, running_calls: The agent's calls to the graph's tools.
        excess: The calls past the limit of `tool_calls`, and how far each has come.
        ending: How the newest prompt ended, once it has.
    """

    owner: tuple[str, str]
    heard: JSONObject
    transcript: Transcript
    mailbox: Mailbox = field(default_factory=Mailbox)
    pause: str | None = None
    unjudged: list[HeldRequest] = field(default_factory=list)
    for_person: list[HeldRequest] = field(default_factory=list)
    approved: dict[str, str] = field(default_factory=dict)
    new_calls: list[Request] = field(default_factory=list)
    running_calls: dict[str, Request] = field(default_factory=dict)
    journal_numbers: Iterator[int] = field(default_factory=lambda: count(1))
    inlet: Inlet | None = None
    logged: object = None  # the turn's log, held so that the next step need not read it
    excess: dict[str, Literal["announced", "refused", "ended"]] = field(default_factory=dict)
    prompt_numbers: Iterator[int] = field(default_factory=count)
    counted_cost: float = 0.0
    ending: Reply | None = None
    has_acted: bool = False
    is_unstored: bool = False
    seconds: float = 0.0

    def read_mail(self) -> Iterator[list[Event]]:
        """Fold in what has come, and yield its events in one batch or more."""
        events: list[Event] = []
        for mail in self.mailbox.take():
            if isinstance(mail, PromptEnded):
                self.ending = mail.reply
                events += self.transcript.flush()
            elif isinstance(mail, Request):
                events += self._hold(mail)
            else:
                events += self.transcript.feed(mail)
            if len(events) > _EVENTS_HELD:
                yield events
                events = []
        yield events

    def _hold(self, request: Request) -> list[Event]:
        transcript = self.transcript
        transcript.is_heard = transcript.has_content = True
        if request.kind == "permission":
            call_id, events = transcript.note_request(as_object(request.params.get("toolCall")))
            calls = transcript.call(call_id), transcript.real_call(call_id)
            self.unjudged.append(HeldRequest(request, *calls))
            return events
        if request.kind == "tool":
            self.new_calls.append(request)
        else:
            self.unjudged.append(HeldRequest(request))
        return transcript.break_off()
