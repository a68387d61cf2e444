"""A binding's record. `docs/stored-formats.md` describes each field."""

from dataclasses import dataclass, field
from typing import Any, Self

from ..protocol.values import JSONObject
from .stored import Stored, upgrade_record

TOO_LONG = "*"


@dataclass(frozen=True, kw_only=True)
class Record(Stored):
    channel = "binding"

    # The session
    thread: str  # a hash: copying a thread rewrites its id wherever it stands
    agent: str
    cwd: str
    source: str | None = None  # the user's folder, if `cwd` is a copy of it
    session_id: str
    home: str | None = None  # the folder in which the agent keeps it
    saved: int | None = None  # with `portable`, the newest save of the binding's sessions
    is_stored: bool = False  # the agent has finished a turn in this very session
    is_adopted: bool = False  # the conversation began outside the thread
    has_gaps: bool = False  # the agent is known not to have stored one of its turns
    role: str | None = None  # tells unnamed agents that one node calls apart
    wanted: str | None = None  # what the `session_id` option last said
    stored_as: str | None = None  # what the `session_store` was last known to say
    # The conversation
    turn: int = 0  # how many have finished
    heard: JSONObject | None = None  # the last input that reached the agent
    cursor: str | None = None
    system: str | None = None
    cost: float = 0.0
    tokens: JSONObject | None = None  # the session's running total, if the agent reports one
    # The newest turn
    stamp: str = ""
    turn_id: str = ""
    files: str | None = None  # its id among the snapshots
    request: str = ""
    namespace: str = ""
    is_finished: bool = False
    steering: str | None = None  # names the ledger of the messages that were sent into it
    overtaken: list[str] = field(default_factory=list)  # this step's turns that were cut short
    questions: list[JSONObject] = field(default_factory=list)
    # Where the graph stood at this write
    run: str = ""
    origin: str = ""
    is_origin_unsaved: bool = False  # under durability="exit"
    # While the turn is unfinished
    holder: str | None = None
    is_paused: bool = False
    scopes: list[str] = field(default_factory=list)
    refused: str | None = None  # the message that the model refused, or `TOO_LONG`
    overflows: int = 0  # how often in a row the model found a prompt too long
    has_acted: bool = False  # it had called a tool by the time of that refusal
    stopped: list[str] = field(default_factory=list)  # earlier sendings that were cut short

    from_format_1 = staticmethod(upgrade_record)

    @property
    def earlier_turns(self) -> int:
        """How many came before the newest."""
        return self.turn - 1 if self.is_finished else self.turn

    @property
    def was_heard(self) -> bool:
        """Whether the newest turn reached the agent, in any attempt."""
        return self.heard is not None and self.heard["turn"] > self.earlier_turns

    def changed(self, **fields: Any) -> Self:
        """Like `dataclasses.replace`, which takes five times as long with this many fields."""
        record = object.__new__(type(self))
        vars(record).update(vars(self), **fields)
        return record

    def finished(self) -> Self:
        return self.changed(
            turn=self.turn + 1,
            is_finished=True,
            is_stored=True,
            holder=None,
            is_paused=False,
            stopped=[],
            overflows=0,
            has_acted=False,
            scopes=[],
        )
