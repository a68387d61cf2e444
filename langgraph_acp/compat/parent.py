"""The graph that invokes ours: its task, its channels, and where our checkpoints are in it."""

from collections.abc import Mapping
from concurrent.futures import Future
from copy import copy
from dataclasses import replace
from functools import reduce
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.base import RunnableBindingBase
from langgraph.channels import BinaryOperatorAggregate, EphemeralValue, LastValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel
from langgraph.runtime import get_runtime
from langgraph.types import Overwrite

from ..protocol.values import dig, digest
from .loops import ambient, enclosing, notes_on
from .names import CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_SCRATCHPAD, PUSH, RunnableSeq
from .resume import shown_at
from .state import Writes


class Parent:
    """The graph that invokes ours, and the task in it that does so."""

    def __init__(self, config: RunnableConfig, tasks: list[tuple[Any, Any]]) -> None:
        self._config = config
        self._enclosing = tasks
        self._task, self._loop = tasks[0]
        with ambient(config, {}):
            info = get_runtime().execution_info
        assert info is not None
        self.node = info.checkpoint_ns.rpartition("|")[2].rpartition(":")[0]
        self.task_id, self._is_retry = info.task_id, info.node_attempt > 1
        self.is_fan_out: bool = self._task.path[0] == PUSH

    @classmethod
    def of(cls, config: RunnableConfig) -> "Parent | None":
        tasks = list(enclosing(config))
        return cls(config, tasks) if tasks else None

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
    def invocations_in_task(self) -> set[Future[None]]:
        return notes_on(self._loop).by_task[self.task_id]

    def runs_as_node(self, entry: object) -> bool:
        return entry is not None and _node_of(self._task) is entry

    def paused_label(self, position: str) -> str | None:
        """The label of the invocation at that position whose question the run resumes."""
        if self._is_retry:
            return None
        callers = (dig(shown.value, "acp", "caller") for shown in shown_at(self._enclosing[-1][1]))
        return next((caller[1] for caller in callers if caller and caller[0] == position), None)

    def count_invocation(self, name: str) -> int:
        """How many invocations of that name this attempt at the task has made before."""
        # LangGraph makes a new interrupt counter for each attempt.
        attempt = self._config["configurable"][CONFIG_KEY_SCRATCHPAD].interrupt_counter
        notes = notes_on(self._loop)
        with notes.lock:
            notes.ordinals[attempt, name] += 1
            return notes.ordinals[attempt, name] - 1

    def pin_namespace(self, label: str | None) -> dict[str, Any]:
        """Config under which an invocation finds its own checkpoints again.

        LangGraph numbers a task's subgraphs by start order, and goes on counting in a retry.
        """
        number, scratchpad = _number(label), self._config["configurable"][CONFIG_KEY_SCRATCHPAD]
        return {CONFIG_KEY_SCRATCHPAD: replace(scratchpad, subgraph_counter=lambda: number)}

    def checkpoints_of(self, label: str | None) -> tuple[BaseCheckpointSaver[Any], RunnableConfig]:
        """The saver, and the config under which it has that invocation's checkpoints."""
        outer = self._config["configurable"]
        namespace = outer["checkpoint_ns"] + (f"|{_number(label)}" if label else "")
        place = {"thread_id": str(outer["thread_id"]), "checkpoint_ns": namespace}
        return outer[CONFIG_KEY_CHECKPOINTER], {"configurable": place}

    def preview(self, writes: Writes) -> dict[str, Any]:
        """The values that the written keys will have."""
        channels = {key: self._loop.channels[key].copy() for key, _ in writes if key in self.keys}
        for channel in channels.values():
            if isinstance(channel, BinaryOperatorAggregate) and channel.is_available():
                channel.value = _apart(channel.value)
        for key, value in writes:
            if key in channels:
                channels[key].update([_apart(value)])
        return {key: channel.get() for key, channel in channels.items()}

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
                    update[key] = reduce(self._loop.channels[key].operator, map(_apart, several))
                    if self.preview([(key, update[key])]) != one_by_one:
                        return None
                except Exception:  # a reducer need not take a write as its first argument
                    return None
        return update


def _apart(value: Any) -> Any:
    """A copy that a reducer or a tool may change in place. Only plain containers are gone into."""

    def inner(item: Any) -> Any:
        if type(item) is dict:
            return {key: inner(each) for key, each in item.items()}
        if type(item) in (list, set, tuple):
            return type(item)(map(inner, item))
        return Overwrite(_apart(item.value)) if isinstance(item, Overwrite) else item

    return inner(copy(value))


def _node_of(task: Any) -> object:
    """The runnable whose output the task writes, bare of `with_retry` and the like."""
    is_sequence = isinstance(task.proc, RunnableSeq)
    steps = [step for step in task.proc.steps if step not in task.writers] if is_sequence else []
    node = steps[-1] if steps else None
    while isinstance(node, RunnableBindingBase):
        node = node.bound
    return node


def _number(label: str | None) -> int:
    # Far above the numbers that LangGraph gives to the task's other subgraphs.
    return int(digest(label)[:12], 16) + 1000 if label else 0
