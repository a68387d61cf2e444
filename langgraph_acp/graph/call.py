"""One call of the subgraph: who makes it, with what state, and what it holds while it runs.

None of this is stored. A resumed run makes a new `Call`, and finds the rest in the checkpointer.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from ..errors import ACPOutputError
from ..protocol.values import JSONObject, digest
from ..runtime.pool import PoolState
from . import internals
from .effects import Effects
from .messages.content import safe_name
from .sessions.binding import Binding
from .sessions.lease import Lease
from .sessions.record import Record
from .spec import Spec
from .state import TurnState
from .update import Update
from .user_state import comparable

_lender: ContextVar["Call | None"] = ContextVar("acp_lender", default=None)


@dataclass(frozen=True)
class Entry:
    """How the subgraph was entered."""

    kind: Literal["graph", "function", "tool"]
    callee: object  # what a parent would have added as its node
    task: list[BaseMessage] | None = None  # what to send, where that is not the state's messages
    tool_call_id: str | None = None


@dataclass(frozen=True)
class Prepared:
    """A prompt that is ready to go, and the record to write before it does."""

    record: Record
    blocks: list[JSONObject]
    heard: JSONObject  # for the record, once the agent shows that it has the prompt


class Call:
    """One call of the subgraph.

    Attributes:
        parent: The graph that calls, unless ours is the root.
        is_alone: Whether the caller runs our graph itself, so that the state is ours.
        is_node: Whether we are that graph's node, rather than called from inside one.
        place: The default key of the binding.
        prepared: What `open_session` leaves for `prompt`.
        finished: The turn, which `collect` leaves for the entry point.
        update: All that the turn writes. After a failure, what its tools wrote.
        unsaved_writes: What the tools of the current step wrote, which no state shows yet.
    """

    def __init__(self, spec: Spec, entry: Entry, state: object, config: RunnableConfig) -> None:
        self.spec = spec
        self.entry = entry
        self.input = state
        self.recursion_limit = config["recursion_limit"]
        self.configurable = config["configurable"]
        thread_id = self.configurable.get("thread_id")
        self.thread_id = None if thread_id is None else str(thread_id)
        self.parent = parent = internals.Parent.of(config)
        self.is_alone = parent is None and entry.kind == "graph"
        self.is_node = parent is not None and parent.runs_as_node(entry.callee)
        self.node = self.place = spec.name
        self.label: str | None = None  # tells it from the other calls in the parent's task
        self.position: str | None = None  # likewise, but by the order of starting
        if parent:
            self._find_place(parent)
        self.speaker = safe_name(self.node)
        self.pool = PoolState.of(spec.options.get("pool"))
        self.lease = Lease(self.pool, is_nested=_lender.get() is not None)
        self.binding: Binding | None = None
        self.prepared: Prepared | None = None
        self.finished: TurnState | None = None
        self.update = Update()
        self.unsaved_writes: list[tuple[str, Any]] = []
        self.done: Future[None] = Future()
        self._lender = _lender.get()

    @property
    def identity(self) -> str | None:
        """The same when the parent's task runs again, and different for every other call."""
        return digest([self.parent.task_id, self.label]) if self.parent else None

    @property
    def keeps_steps(self) -> bool:
        """Whether anyone will read the input and output of the agent's tool calls."""
        options = self.spec.options
        is_read = callable(options["output"]) or self.entry.kind == "function"
        return is_read or options["output_mode"] == "full_history"

    def check_keys(self, keys: Iterable[str]) -> None:
        """LangGraph would drop a write to a key that the state lacks, without a word."""
        if self.parent and (self.is_node or self.entry.kind == "tool"):
            known, owner = self.parent.keys, "the parent's state"
        elif self.is_alone:
            known, owner = self.spec.state_fields, "`state_schema`"
        else:
            return
        if missing := [key for key in keys if key not in known]:
            raise ACPOutputError(
                f"It writes to the key {missing[0]!r}, which {owner} lacks. Add the key there, or "
                "change what `output` or the tool writes."
            )

    def output(self) -> dict[str, Any] | Command[Any]:
        """What the turn wrote, for a parent."""
        assert self.parent is not None
        return self.update.as_output(self.parent, is_node=self.is_node)

    def lenders(self) -> Iterator["Call"]:
        """The calls that wait for this one, since it runs in their tool or policy."""
        call = self._lender
        while call:
            yield call
            call = call._lender

    @contextmanager
    def lending(self) -> Iterator[None]:
        """Run the user's code, which may call an agent itself."""
        token = _lender.set(self)
        try:
            with self.lease.lending():
                yield
        finally:
            _lender.reset(token)

    def close(self, *, is_cancelled: bool) -> None:
        """Give back all that it holds. It never blocks, and may be called again."""
        self.lease.give_back(is_cancelled=is_cancelled)
        if self.binding:
            self.binding.unlock()
        if not self.done.done():
            self.done.set_result(None)

    async def take_up_paused_call(self, io: Effects) -> None:
        """A resumed node may give its call other input, such as the time. It is that call still."""
        paused = self.parent and self.position and self.parent.paused_label(self.position)
        if self.parent and paused and paused != self.label:
            saver, config = self.parent.checkpoints_of(self.label)
            if await io.method(saver, "get_tuple", config) is None:
                self.label = paused

    def _find_place(self, parent: internals.Parent) -> None:
        self.place = parent.path
        self.node = parent.node if self.is_node else self.spec.options.get("name") or parent.node
        if self.entry.tool_call_id:
            self.label = self.entry.tool_call_id
            self.place += f"/{self.label}"
        elif not self.is_node:
            # Calls may start in another order when the task runs again, so input tells them apart.
            given = digest([self.spec.name, comparable(self.input)])
            self.label = f"{given}#{parent.count_call(given)}"
            ordinal = parent.count_call(self.spec.name)
            self.place += f"/{self.spec.name}#{ordinal + 1}" if ordinal else f"/{self.spec.name}"
            self.position = digest([parent.task_id, self.place])
        if parent.is_fan_out:
            self.place += f":{parent.task_id}"
