"""One call of the subgraph: who makes it, with what state, and what it holds while it runs.

None of this is stored. A resumed run makes a new `Call`, and finds the rest in the checkpointer.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.runtime import Runtime, get_runtime
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ..errors import ACPPromptError
from ..protocol.values import JSONObject, digest
from ..runtime.pool import PoolState
from . import internals
from .effects import Awaiting, Blocking, Effects
from .messages.content import read_messages, safe_name
from .result import ACPResult
from .sessions.binding import Binding
from .sessions.lease import Lease
from .sessions.record import Record
from .spec import Spec, check_type
from .state import TurnState

_lender: ContextVar["Call | None"] = ContextVar("acp_lender", default=None)


@dataclass(frozen=True)
class Entry:
    """How the subgraph was entered."""

    kind: Literal["graph", "function", "tool"]
    callee: object  # what a parent would have added as its node
    task: list[BaseMessage] | None = None  # what to send, where that is not the state's messages
    tool_call_id: str | None = None
    tool_writes: list[Any] = dataclasses.field(default_factory=list)  # left here by a failed turn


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
        result: What `collect` leaves for the entry point, with `writes`.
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
        self.pool = PoolState.of(spec.options.get("pool"))
        self.lease = Lease(self.pool, is_nested=_lender.get() is not None)
        self.binding: Binding | None = None
        self.prepared: Prepared | None = None
        self.result: ACPResult | None = None
        self.writes: list[tuple[str, Any]] = []
        self.done: Future[None] = Future()
        self._lender = _lender.get()

    @property
    def identity(self) -> str | None:
        """The same when the parent's task runs again, and different for every other call."""
        return digest([self.parent.task_id, self.label]) if self.parent else None

    @property
    def speaker(self) -> str:
        return safe_name(self.node)

    @property
    def keeps_steps(self) -> bool:
        """Whether anyone will read the input and output of the agent's tool calls."""
        options = self.spec.options
        is_read = callable(options["output"]) or self.entry.kind == "function"
        return is_read or options["output_mode"] == "full_history"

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
            given = digest([self.spec.name, _comparable(self.input)])
            self.label = f"{given}#{parent.count_call(given)}"
            ordinal = parent.count_call(self.spec.name)
            self.place += f"/{self.spec.name}#{ordinal + 1}" if ordinal else f"/{self.spec.name}"
            self.position = digest([parent.task_id, self.place])
        if parent.is_fan_out:
            self.place += f":{parent.task_id}"


class Visit:
    """One run of one of our nodes."""

    def __init__(self, config: RunnableConfig, *, is_async: bool) -> None:
        self.config = config
        self.call: Call = config["configurable"][internals.CALL_KEY]
        self.spec = self.call.spec
        self.options = self.spec.options
        self.run = internals.Run(config, follows_parent="session_key" not in self.options)
        self.io: Effects = Awaiting() if is_async else Blocking(self.run.ends)
        self.runtime: Runtime[Any] = get_runtime()

    @property
    def can_pause(self) -> bool:
        can_return_interrupt = self.call.parent is not None or self.call.entry.kind == "graph"
        return self.run.has_checkpoints and can_return_interrupt

    def state(self) -> Any:
        """The state as the user's own functions expect it: the parent's, or else ours."""
        if not self.call.is_alone:
            return self.call.input
        values = internals.read_state(get_config(), list(self.spec.state_fields))
        schema = self.options.get("state_schema")
        if schema and (dataclasses.is_dataclass(schema) or issubclass(schema, BaseModel)):
            return schema(**{key: values[key] for key in field_names(schema) if key in values})
        return values

    def messages(self) -> list[BaseMessage]:
        if self.call.entry.task is not None:
            return self.call.entry.task
        call = self.call
        state = internals.read_state(self.config, ["messages"]) if call.is_alone else call.input
        try:
            return read_messages(as_mapping(state).get("messages") or [])
        except ACPPromptError:
            if "prompt" in self.options:  # then the state need not hold a conversation
                return []
            raise

    async def resolve(self, option: str) -> Any:
        value = self.options.get(option)
        if option not in self.spec.takes_runtime:
            return value
        value = await self.spec.call(option, self.io, self.state(), self.runtime)
        if value is not None:
            check_type(option, value)
        return value

    async def binding(self, turn: TurnState) -> Binding:
        """The turn's binding, locked for the rest of the call."""
        call = self.call
        if call.binding is None:
            call.binding = Binding(call, self.run, turn)
            await call.binding.lock(self.io)
        return call.binding


def _comparable(value: object) -> object:
    """A value as plain data, without the ids and addresses that differ from run to run."""
    if isinstance(value, BaseMessage):
        return [value.type, value.name, value.content]
    if isinstance(value, Mapping | BaseModel) or dataclasses.is_dataclass(value):
        return {str(key): _comparable(item) for key, item in as_mapping(value).items()}
    if isinstance(value, list | tuple):
        return [*map(_comparable, value)]
    return to_jsonable_python(value, bytes_mode="hex", fallback=lambda odd: type(odd).__name__)


def field_names(schema: type[Any]) -> list[str]:
    if issubclass(schema, BaseModel):
        return list(schema.model_fields)
    return [field.name for field in dataclasses.fields(schema)]


def as_mapping(state: object) -> Mapping[str, Any]:
    if isinstance(state, Mapping):
        return state
    if isinstance(state, BaseModel) or dataclasses.is_dataclass(state):
        return {name: getattr(state, name) for name in field_names(type(state))}
    return {"messages": state}  # as in `Send("agent", "Review this")`
