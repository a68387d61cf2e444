"""One invocation of the subgraph, and one run of a node within it.

None of this is stored. A resumed run makes a new invocation, which finds the rest in the saver.
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base.id import uuid6
from langgraph.runtime import Runtime, get_runtime

from ...compat.loops import INVOCATION_KEY
from ...compat.parent import Parent
from ...compat.resume import Resume
from ...compat.run import Run
from ...compat.state import OwnState, read_state
from ...errors import ACPOptionError, ACPPromptError, ACPSessionError
from ...messages.content import read_messages
from ...protocol.transcript import Event
from ...protocol.values import JSONObject
from ...runtime.effects import Awaiting, Blocking, Effects
from ...runtime.lease import Lease
from ...runtime.pool import PoolState
from ...sessions.turn_state import TurnState
from ..files.files import Files
from ..limits.budget import Budget
from ..options.checked import CheckedOptions, check_type
from ..state.schemas import as_mapping, in_schema
from ..state.update import Update
from ..steering.channel import Channel
from ..storage.binding import Address, Binding
from ..storage.turn_log import TurnLog
from .placement import Entry, Placement

_lender: ContextVar["Invocation | None"] = ContextVar("acp_lender", default=None)


class Invocation:
    """From an entry point's start until it returns, pauses or fails.

    Attributes:
        input: The state that it was given.
        task: The messages to send, where those are not the state's.
        lender: The invocation that waits for this one, since it runs in that one's tool or policy.
        started: A checkpoint id from the moment that it began, to compare others with.
        state: The subgraph's own state, once a node has run.
        asides: The live turn's reasoning and plans. Only the messages that they go with store them.
    """

    def __init__(
        self, checked: CheckedOptions, entry: Entry, state: object, config: RunnableConfig
    ) -> None:
        self.checked, self.config = checked, config
        given_id = config["configurable"].get("thread_id")
        self.thread_id = "" if given_id is None else str(given_id)
        self.input, self.task = state, entry.task
        name = checked.values.get("name")
        self.placement = Placement(entry, Parent.of(config), state, checked.agent_name, name)
        self.lender = _lender.get()
        self.pool = PoolState.of(checked.values.get("pool"))
        self.lease = Lease(self.pool, is_nested=self.lender is not None)
        self.files = Files()
        self.binding: Binding | None = None
        self.channel: Channel | None = None
        self._log: TurnLog | None = None
        self._budget: Budget | None = None
        self.state: OwnState | None = None
        self.asides: Mapping[str, list[Event]] = {}
        self.started = str(uuid6())
        self.has_taken_answer = False
        self.done: Future[None] = Future()

    async def lock_binding(self, io: Effects, run: Run, turn: TurnState) -> Binding:
        """The turn's binding, locked for the rest of the invocation."""
        if self.binding is None:
            if turn.agent not in (None, self.checked.agent_name):
                raise ACPOptionError(
                    f"The turn began with the agent {turn.agent!r}, and the `agent` function now "
                    "returns another. Have it return the same for the same state."
                )
            self.binding = Binding(
                self._address(turn, run.saver is not None), turn.id, run, self.pool
            )
            waiting = [each.binding.owner for each in self._lenders() if each.binding]
            await self.binding.lock(io, waiting)
        self.binding.run = run
        return self.binding

    def leave_turn(self) -> None:
        """Let go of what it has read for a finished turn, before it begins another."""
        if self.binding:
            self.binding.unlock()
        self.binding = self._log = self._budget = None

    def log(self, run: Run, turn: TurnState) -> TurnLog:
        self._log = self._log or TurnLog(run.saver, self.thread_id, turn.id)
        return self._log

    async def written_by_tools(self, io: Effects) -> Update:
        """In a turn that has failed."""
        own, parent = self.state, self.placement.parent
        if not (own and parent and (stored := own.get("acp_turn"))):
            return Update()
        turn = TurnState.load(stored)
        if turn.log:
            saver, _ = parent.checkpoints_of(self.placement.label)
            with suppress(ACPSessionError):  # which may be the very error
                turn = await TurnLog(saver, self.thread_id, turn.id).fill_in(io, turn)
        return Update.of_tools(turn, own.get("acp_writes"), *own.pending("acp_writes"))

    async def budget(self, io: Effects, run: Run, turn: TurnState) -> Budget | None:
        if self._budget is None and (limits := self.checked.values.get("limits")):
            self._budget = Budget(limits, run, self.thread_id, self.placement.address, turn.id)
            await self._budget.load(io)
        return self._budget

    def open_channel(self, name: str, binding: Binding, *, is_async: bool) -> Channel:
        """From here on, the turn can be steered."""
        node = self.placement.name
        self.channel = Channel(name, node, binding, self.pool, self.done, is_async=is_async)
        return self.channel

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
        if channel := self.channel:
            self.channel = None
            channel.close(is_parked=self.lease.would_park(is_cancelled=is_cancelled))
        self.files.close(self.lease.give_back(is_cancelled=is_cancelled))
        if self.binding:
            self.binding.unlock()
        if not self.done.done():
            self.done.set_result(None)

    def _address(self, turn: TurnState, has_saver: bool) -> Address:
        options, parent = self.checked.values, self.placement.parent
        thread_id = self.thread_id
        has_key, has_store = turn.session_key is not None, options.get("session_store") is not None
        is_findable = has_key or (bool(thread_id) and not (parent and parent.is_fan_out))
        is_remembered = has_key or has_saver or has_store
        key = turn.session_key or turn.default_key or self.placement.key
        return Address(
            thread_id,
            key=f"{key}/{turn.agent}" if turn.agent else key,
            is_one_off=options["session"] == "new" or not (is_findable and is_remembered),
            is_in_store=has_store and is_findable,
        )

    def _lenders(self) -> Iterator["Invocation"]:
        lender = self.lender
        while lender:
            yield lender
            lender = lender.lender


class NodeRun:
    """What one of our nodes can read and wait for while it runs."""

    def __init__(self, config: RunnableConfig, *, is_async: bool) -> None:
        self.config = config
        self.invocation: Invocation = config["configurable"][INVOCATION_KEY]
        self.invocation.state = self.own_state = OwnState(config)
        self.placement: Placement = self.invocation.placement
        self.lease: Lease = self.invocation.lease
        self.files: Files = self.invocation.files
        self.checked: CheckedOptions = self.invocation.checked
        self.options = self.checked.values
        self.run = Run(config, follows_parent="session_key" not in self.options)
        self.io: Effects = (Awaiting if is_async else Blocking)(self.run.ends)
        self.runtime: Runtime[Any] = get_runtime()
        self.session_event: str | None = None  # the last that it has announced, such as "resumed"

    @cached_property
    def resume(self) -> Resume:
        return Resume(self.config, self.run.name)

    @property
    def can_pause(self) -> bool:
        return self.run.has_checkpoints and self.placement.can_interrupt

    @property
    def writes_own_steps(self) -> bool:
        return self.placement.is_alone and self.checked.writes_steps

    def state(self) -> Any:
        """The state as the user's own functions expect it: the parent's, or else ours."""
        if not self.placement.is_alone:
            return self.invocation.input
        values = read_state(self.config, list(self.checked.state_fields))
        return in_schema(values, self.options.get("state_schema"))

    def messages(self) -> list[BaseMessage]:
        if self.invocation.task is not None:
            return self.invocation.task
        is_ours = self.placement.is_alone
        state = read_state(self.config, ["messages"]) if is_ours else self.invocation.input
        try:
            return read_messages(as_mapping(state).get("messages") or [])
        except ACPPromptError:
            if "prompt" in self.options:  # then the state need not hold a conversation
                return []
            raise

    async def choose_agent(self) -> None:
        """If `agent` is a function, call it, once in an invocation."""
        if self.checked.agent is None:
            agent = await self.checked.evaluate("agent", self.io, self.state(), self.runtime)
            self.invocation.checked = self.checked = self.checked.with_agent(agent)

    async def resolve(self, option: str) -> Any:
        if option not in self.checked.takes_two:
            return self.options.get(option)
        value = await self.checked.evaluate(option, self.io, self.state(), self.runtime)
        if value is not None:
            check_type(option, value)
        return value

    async def turn(self) -> TurnState:
        """The state's turn, with all that it has added up."""
        if not (stored := self.own_state.get("acp_turn")):
            raise ACPPromptError(
                "The run begins in the middle of a turn, but no turn is under way. Send the "
                "message as the graph's input, or update the state at a checkpoint within a turn."
            )
        turn = TurnState.load(stored)
        return await self.invocation.log(self.run, turn).fill_in(self.io, turn)

    async def paused(self, turn: TurnState) -> JSONObject:
        """The turn as the state holds it until it is finished."""
        return (await self.invocation.log(self.run, turn).take_out(self.io, turn)).dump()

    async def binding(self, turn: TurnState) -> Binding:
        return await self.invocation.lock_binding(self.io, self.run, turn)

    def announce(self, event: Event) -> None:
        """Send an event to the `custom` stream."""
        if event["type"].startswith("acp.session."):
            self.session_event = event["type"].removeprefix("acp.session.")
        source = {"agent": self.checked.agent_name, "node": self.placement.name}
        self.runtime.stream_writer(event | source)
