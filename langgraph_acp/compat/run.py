"""Where the root graph's run started, what it has yet to save, and when it ends."""

import asyncio
from concurrent.futures import Future
from copy import copy
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver

from ..protocol.values import dig, digest
from .loops import enclosing, notes_on
from .names import PUSH


class Run:
    """The root graph's run, as one of our nodes sees it.

    Its checkpoints are the root's. With `follows_parent`, they are those of a parent that was
    compiled with `checkpointer=True`, which has a history of its own.
    """

    def __init__(self, config: RunnableConfig, *, follows_parent: bool = False) -> None:
        self._config = config
        self._enclosing = list(enclosing(config))
        self._loops = [loop for _, loop in self._enclosing]
        self._root = self._keeper = self._loops[-1]
        parent = self._loops[:2][-1]
        if follows_parent and _has_own_history(parent):
            self._keeper = parent
        self.saver: BaseCheckpointSaver[Any] | None = self._loops[0].checkpointer

    def at_root(self) -> "Run":
        """The run with the root's checkpoints, whatever the graphs inside it do."""
        return self._kept_by(self._root)

    def subgraphs(self) -> list["Run"]:
        """The same for each graph around ours that has a history of its own, innermost first."""
        own = (loop for loop in self._loops[1:-1] if loop.checkpointer and _has_own_history(loop))
        return [self._kept_by(loop) for loop in own]

    def _kept_by(self, loop: Any) -> "Run":
        run = copy(self)
        run._keeper, run.saver = loop, loop.checkpointer
        return run

    @property
    def root_node(self) -> str:
        return str(self._enclosing[-1][0].name)

    @property
    def sends(self) -> list[str]:
        """The ids of the `Send` branches around our graph, outermost first."""
        return [task.id for task, _ in reversed(self._enclosing[1:]) if _is_branch(task)]

    @property
    def token(self) -> str:
        return notes_on(self._root).token

    @property
    def ends(self) -> list[Future[None]]:
        """Futures of which one is done as soon as a graph around us is left."""
        return [notes_on(loop).ended for loop in self._loops]

    @property
    def tasks_by_step(self) -> dict[object, str]:
        """The graphs' tasks around our own graph. A `@task` is in no step, and is left out."""
        return {
            (notes_on(loop).token, loop.checkpoint["id"]): task.id
            for task, loop in self._enclosing[1:]
            if task.path[-1] is not True
        }

    def shared(self, name: object) -> dict[object, Any]:
        """A mapping that all of this run's invocations see."""
        return notes_on(self._root).shared.setdefault(name, {})

    @property
    def has_checkpoints(self) -> bool:
        return all(loop.checkpointer for loop in self._loops)

    @property
    def saves_each_step(self) -> bool:
        return bool(self._root.durability != "exit")

    @property
    def namespace(self) -> str:
        return "|".join(self._keeper.checkpoint_ns)

    @property
    def checkpoint_id(self) -> str:
        return str(self._config["configurable"]["checkpoint_map"][self.namespace])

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
        run_id = self._config["configurable"].get("run_id")
        return digest(str(run_id)) if run_id else self.token

    def pending_saves(self) -> list[Future[Any]]:
        """The background writes of the checkpoints that the graphs around us stand on."""
        saving = (loop for loop in self._loops[1:] or self._loops if _has_saved(loop))
        saves = [loop._put_checkpoint_fut for loop in saving]
        return [_across_threads(save) for save in saves if not save.done()]


def _has_own_history(loop: Any) -> bool:
    return not any(":" in part for part in loop.checkpoint_ns)


def _is_branch(task: Any) -> bool:
    """A `@task` is none, and nor is the `Send` by which an agent runs one of its tool calls."""
    if task.path[0] != PUSH or task.path[-1] is True:
        return False
    given = task.input[0] if isinstance(task.input, list) and task.input else task.input
    given = dig(given, "tool_call") or given
    return not (isinstance(given, dict) and given.keys() >= {"id", "name", "args"})


def _has_saved(loop: Any) -> bool:
    is_new = loop.checkpoint["id"] != loop.checkpoint_id_saved
    return bool(is_new and loop.checkpointer and loop.durability != "exit")


def _across_threads(save: Future[Any] | asyncio.Future[Any]) -> Future[Any]:
    if isinstance(save, Future):
        return save
    done: Future[None] = Future()
    save.get_loop().call_soon_threadsafe(save.add_done_callback, lambda _: done.set_result(None))
    return done
