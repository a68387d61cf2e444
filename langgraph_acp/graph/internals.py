"""Every use of LangGraph's private names. `tests/test_internals.py` fails when one moves.

Nearly all of it comes from one hook: a task's config leads to the loop that runs the task, and
that loop's config to the task and loop around it, up to the root.
"""

import asyncio
import inspect
import threading
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal._config import ensure_config
from langgraph._internal._constants import (
    CONFIG_KEY_CALL,
    CONFIG_KEY_CHECKPOINTER,
    CONFIG_KEY_READ,
    CONFIG_KEY_RESUME_MAP,
    CONFIG_KEY_RUNTIME,
    CONFIG_KEY_SCRATCHPAD,
    CONFIG_KEY_STREAM_MESSAGES_V2,
    INTERRUPT,
    NULL_TASK_ID,
    PUSH,
    RESUME,
)
from langgraph.channels import BinaryOperatorAggregate, EphemeralValue, LastValue
from langgraph.channels.binop import _get_overwrite
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.config import get_config
from langgraph.pregel import Pregel
from langgraph.pregel._messages import StreamMessagesHandler
from langgraph.types import Command

from ..protocol.values import dig, digest
from .effects import RunLeft

# LangGraph leaves keys with this prefix out of the configs that it streams.
CALL_KEY = "__pregel_acp_call"

Writes = Sequence[Sequence[Any]]  # pairs of a state key and a value


@dataclass
class _Notes:
    """What we keep on a loop for as long as it runs."""

    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    ended: Future[None] = field(default_factory=Future)
    ordinals: Counter[object] = field(default_factory=Counter)
    calls: defaultdict[str, set[Future[None]]] = field(default_factory=lambda: defaultdict(set))
    lock: threading.Lock = field(default_factory=threading.Lock)


def _notes(loop: Any) -> _Notes:
    if "acp_notes" not in vars(loop):
        notes = _Notes()
        if vars(loop).setdefault("acp_notes", notes) is notes:
            # The newest callback runs first: before the loop waits for its tasks to return.
            loop.stack.callback(notes.ended.set_result, None)
    kept: _Notes = loop.acp_notes
    return kept


def _enclosing(config: RunnableConfig) -> Iterator[tuple[Any, Any]]:
    """Each task around a config, with its loop, from the inside out."""
    while call := config.get("configurable", {}).get(CONFIG_KEY_CALL):
        while not isinstance(call, partial):  # a node's `timeout` puts a guard around it
            call = inspect.getclosurevars(call).nonlocals["call"]
        loop = call.keywords["schedule_task"].__self__
        # A call that was left behind may outlast both the task and the loop.
        if (task := call.args[0]()) is None or not loop.stack._exit_callbacks:
            raise RunLeft
        yield task, loop
        config = loop.config


def _node_of(task: Any) -> object:
    """The runnable whose output the task writes, bare of `with_retry` and the like."""
    steps = [step for step in getattr(task.proc, "steps", ()) if step not in task.writers]
    node = steps[-1] if steps else None
    while isinstance(node, RunnableBindingBase):
        node = node.bound
    return node


@contextmanager
def without_checkpoints() -> Iterator[None]:
    """Have a graph that is called in the block run anew, not return an earlier attempt's result."""
    config = var_child_runnable_config.get()
    token = var_child_runnable_config.set(
        config
        and {**config, "configurable": {**config["configurable"], CONFIG_KEY_CHECKPOINTER: None}}
    )
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


def merged_config(*configs: RunnableConfig | None) -> RunnableConfig:
    """The config that a graph would run with, given the ambient one."""
    return ensure_config(*configs)


def attributes(graph: Pregel[Any, Any, Any, Any]) -> dict[str, Any]:
    """What `copy()` passes to a graph's constructor."""
    return {key: value for key, value in vars(graph).items() if key != "__orig_class__"}


def plain_writes(command: Command[Any]) -> Writes:
    return command._update_as_tuples()


def tool_node_input(call: ToolCall, state: object) -> dict[str, Any]:
    return {"__type": "tool_call_with_context", "tool_call": call, "state": state}


def read_state(config: RunnableConfig, keys: list[str]) -> dict[str, Any]:
    values: dict[str, Any] = config["configurable"][CONFIG_KEY_READ](keys)
    return values


def streams_protocol_events(config: RunnableConfig) -> bool:
    return bool(config["configurable"].get(CONFIG_KEY_STREAM_MESSAGES_V2))


def mark_as_streamed(config: RunnableConfig, message_ids: Sequence[str]) -> None:
    """Keep `stream_mode="messages"` from sending whole what an earlier run sent as tokens."""
    manager: Any = config["callbacks"]
    for handler in manager.handlers:
        # A stream that leaves out this node, as one without `subgraphs=True` may, had no tokens.
        if isinstance(handler, StreamMessagesHandler) and manager.parent_run_id in handler.metadata:
            handler.seen.update(message_ids)


class Parent:
    """The graph from which we are called, and the task in it that calls."""

    def __init__(self, config: RunnableConfig, enclosing: list[tuple[Any, Any]]) -> None:
        self._config = config
        self._enclosing = enclosing
        self._task, self._loop = enclosing[0]
        self.node: str = self._task.name
        self.task_id: str = self._task.id
        self.is_fan_out: bool = self._task.path[0] == PUSH

    @classmethod
    def of(cls, config: RunnableConfig) -> "Parent | None":
        enclosing = list(_enclosing(config))
        return cls(config, enclosing) if enclosing else None

    @property
    def keys(self) -> Mapping[str, object]:
        channels: Mapping[str, object] = self._loop.channels
        return channels

    @property
    def path(self) -> str:
        """The node's name within its graph's namespace, the same in every retry of that graph."""
        parts: list[str | None] = list(self._loop.checkpoint_ns)
        for (_, inner), (task, _) in zip(self._enclosing, self._enclosing[1:], strict=False):
            # A number after a graph that is itself the node can only count attempts.
            if isinstance(_node_of(task), Pregel) and inner.checkpoint_ns[-1].isdigit():
                parts[len(inner.checkpoint_ns) - 1] = None
        return "|".join([*filter(None, parts), self.node])

    @property
    def calls_in_task(self) -> set[Future[None]]:
        return _notes(self._loop).calls[self.task_id]

    def runs_as_node(self, entry: object) -> bool:
        return entry is not None and _node_of(self._task) is entry

    def paused_label(self, position: str) -> str | None:
        """The label of the call at that position in the task whose question the run resumes."""
        if self._config["configurable"][CONFIG_KEY_RUNTIME].execution_info.node_attempt > 1:
            return None
        callers = (dig(shown.value, "acp", "caller") for shown in _shown(self._enclosing[-1][1]))
        return next((caller[1] for caller in callers if caller and caller[0] == position), None)

    def count_call(self, name: str) -> int:
        """How many calls of that name this attempt at the task has made before."""
        # LangGraph makes a new interrupt counter for each attempt.
        attempt = self._config["configurable"][CONFIG_KEY_SCRATCHPAD].interrupt_counter
        notes = _notes(self._loop)
        with notes.lock:
            notes.ordinals[attempt, name] += 1
            return notes.ordinals[attempt, name] - 1

    def pin_namespace(self, call: str | None) -> dict[str, Any]:
        """Config under which a call finds its own checkpoints again.

        LangGraph numbers a task's subgraphs by start order, and goes on counting in a retry.
        """
        number, scratchpad = _number(call), self._config["configurable"][CONFIG_KEY_SCRATCHPAD]
        return {CONFIG_KEY_SCRATCHPAD: replace(scratchpad, subgraph_counter=lambda: number)}

    def checkpoints_of(self, call: str | None) -> tuple[BaseCheckpointSaver[Any], RunnableConfig]:
        """The saver, and the config under which it has that call's checkpoints."""
        outer = self._config["configurable"]
        namespace = outer["checkpoint_ns"] + (f"|{_number(call)}" if call else "")
        place = {"thread_id": str(outer["thread_id"]), "checkpoint_ns": namespace}
        return outer[CONFIG_KEY_CHECKPOINTER], {"configurable": place}

    def preview(self, writes: Writes) -> dict[str, Any]:
        """The values that the written keys will have."""
        channels = {key: self._loop.channels[key].copy() for key, _ in writes if key in self.keys}
        for channel in channels.values():
            if isinstance(channel, BinaryOperatorAggregate) and channel.is_available():
                channel.value = copy(channel.value)  # a reducer may work in place
        for key, value in writes:
            if key in channels:
                channels[key].update([copy(value)])
        return {key: channel.get() for key, channel in channels.items()}

    def resets(self, value: object) -> bool:
        return _get_overwrite(value)[0]

    def keeps_one_write(self, key: str) -> bool:
        return key not in self.keys or isinstance(self.keys[key], LastValue | EphemeralValue)

    def combined(self, values: Mapping[str, list[Any]]) -> dict[str, Any] | None:
        """One write to each key that does what the several would, if its reducer allows that."""
        update = {}
        for key, several in values.items():
            update[key] = several[0]
            if len(several) > 1:
                one_by_one = self.preview([(key, value) for value in several])
                try:
                    update[key] = reduce(
                        self._loop.channels[key].operator, several[1:], copy(several[0])
                    )
                    if self.preview([(key, update[key])]) != one_by_one:
                        return None
                except Exception:  # a reducer need not take a write as its first argument
                    return None
        return update


class Run:
    """The root graph's run, as one of our nodes sees it.

    Its checkpoints are the root's. With `follows_parent`, they are those of a parent that was
    compiled with `checkpointer=True`, which has a history of its own.
    """

    def __init__(self, config: RunnableConfig, *, follows_parent: bool = False) -> None:
        self._enclosing = list(_enclosing(config))
        self._loops = [loop for _, loop in self._enclosing]
        self._root = self._keeper = self._loops[-1]
        parent = self._loops[:2][-1]
        if follows_parent and not any(":" in part for part in parent.checkpoint_ns):
            self._keeper = parent
        self.saver: BaseCheckpointSaver[Any] | None = self._loops[0].checkpointer

    @property
    def token(self) -> str:
        return _notes(self._root).token

    @property
    def ends(self) -> list[Future[None]]:
        """Futures of which one is done as soon as a graph around us is left."""
        return [_notes(loop).ended for loop in self._loops]

    @property
    def has_checkpoints(self) -> bool:
        return all(loop.checkpointer for loop in self._loops)

    @property
    def handles_errors(self) -> bool:
        """Whether a node around us has an `error_handler`, which would take our exception."""
        nodes = (loop.nodes.get(task.name) for task, loop in self._enclosing)
        return any(node and node.error_handler_node for node in nodes)

    @property
    def saves_each_step(self) -> bool:
        return bool(self._root.durability != "exit")

    @property
    def namespace(self) -> str:
        return "|".join(self._keeper.checkpoint_ns)

    @property
    def checkpoint_id(self) -> str:
        return str(self._keeper.checkpoint["id"])

    @property
    def start_id(self) -> str | None:
        """The saved checkpoint that the run started from."""
        if not self._keeper._has_persisted_parent:
            return None
        return str(self._keeper._initial_checkpoint_config["configurable"]["checkpoint_id"])

    @property
    def started_in_the_past(self) -> bool:
        return any(loop._addressed_checkpoint_superseded for loop in (self._root, self._keeper))

    @property
    def is_at_start(self) -> bool:
        """Whether the run has taken no input and finished no step."""
        is_fork = self._keeper.checkpoint_metadata.get("source") == "fork"
        return is_fork or self.checkpoint_id == self.start_id

    @property
    def name(self) -> str:
        """Like `token`, but the same when LangGraph Server tries the run again."""
        run_id = self._root.config["configurable"].get("run_id")
        return digest(str(run_id)) if run_id else self.token

    def pending_saves(self) -> list[Future[Any]]:
        """The background writes of the checkpoints that the graphs around us stand on."""
        saves = [
            getattr(loop, "_put_checkpoint_fut", None) for loop in self._loops[1:] or self._loops
        ]
        return [_across_threads(save) for save in saves if save and not save.done()]

    def offer_answer(self, question_id: str, *, asked_in: str) -> None:
        """Make the next `interrupt()` return the answer to this question, or else pause.

        What LangGraph would return may be a stored answer to an earlier question, or one meant
        for another attempt's. An answer counts only if this run brought it, and the question is
        the one that the root's checkpoint shows. A bare one is older than any question that its
        own run has raised, though a retry of that run finds the question shown.
        """
        ids = [shown.id for shown in _shown(self._root) if _question_id(shown) == question_id]
        if (by_id := self._resume_by_id) is not None:
            answers = [by_id[i] for i in ids if i in by_id]
        else:
            is_for_it = ids and self._resume is not None and asked_in != self.name
            answers = [self._resume] if is_for_it else []
        self.drop_foreign_answer()
        _set_answers(answers[:1])

    def withdraw_answer(self) -> None:
        """Make the next `interrupt()` pause, under the id that it had before."""
        _set_answers([])

    def drop_foreign_answer(self) -> None:
        """Keep from `interrupt()` a bare answer that is old, or is to one of our questions."""
        is_bare = self._resume is not None and self._resume_by_id is None
        is_ours = is_bare and any(map(_question_id, _shown(self._root)))
        if is_ours or not is_bare:
            get_config()["configurable"][CONFIG_KEY_SCRATCHPAD].get_null_resume(True)
        if is_ours:
            self._root.stack.callback(self._erase_answer, self.checkpoint_id)

    def _erase_answer(self, checkpoint_id: str) -> None:
        """Left on the root's checkpoint, it would answer the graph's own next `interrupt()`."""
        if self.checkpoint_id == checkpoint_id:
            self._root.put_writes(NULL_TASK_ID, [(RESUME, None)])

    @property
    def _resume(self) -> Any:
        return self._root.input.resume if isinstance(self._root.input, Command) else None

    @property
    def _resume_by_id(self) -> Any:
        return self._root.config["configurable"].get(CONFIG_KEY_RESUME_MAP)


def _shown(root: Any) -> list[Any]:
    writes = list(root.checkpoint_pending_writes)
    finished = {task for task, channel, _ in writes if not channel.startswith("__")}
    return [
        interrupt
        for task, channel, value in writes
        if channel == INTERRUPT and task not in finished
        for interrupt in (value if isinstance(value, Sequence) else [value])
    ]


def _set_answers(answers: list[Any]) -> None:
    configurable = get_config()["configurable"]
    configurable[CONFIG_KEY_SCRATCHPAD] = replace(
        configurable[CONFIG_KEY_SCRATCHPAD], resume=answers, get_null_resume=lambda _: None
    )


def _number(call: str | None) -> int:
    # Far above the numbers that LangGraph gives to the task's other subgraphs.
    return int(digest(call)[:12], 16) + 1000 if call else 0


def _question_id(interrupt: Any) -> object:
    return dig(interrupt.value, "acp", "question")


def _across_threads(save: Future[Any] | asyncio.Future[Any]) -> Future[Any]:
    if isinstance(save, Future):
        return save
    done: Future[None] = Future()
    save.get_loop().call_soon_threadsafe(save.add_done_callback, lambda _: done.set_result(None))
    return done
