"""The way in: a task's config leads to the loop that runs the task, and that loop's config to the
task and loop around it, up to the root.
"""

import inspect
import secrets
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config

from ..errors import RunLeft
from .names import CONFIG_KEY_CALL, CONFIG_KEY_CHECKPOINTER, ensure_config
from .version import check_langgraph

# LangGraph leaves keys with this prefix out of the configs that it streams.
INVOCATION_KEY = "__pregel_acp_call"


@dataclass
class _Notes:
    """What we keep on a loop for as long as it runs."""

    token: str = field(default_factory=lambda: secrets.token_hex(16))
    ended: Future[None] = field(default_factory=Future)
    ordinals: Counter[object] = field(default_factory=Counter)
    by_task: defaultdict[str, set[Future[None]]] = field(default_factory=lambda: defaultdict(set))
    shared: dict[object, dict[object, Any]] = field(default_factory=dict)
    shown: list[Any] | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


def notes_on(loop: Any) -> _Notes:
    if "acp_notes" not in vars(loop):
        notes = _Notes()
        if vars(loop).setdefault("acp_notes", notes) is notes:
            # The newest callback runs first: before the loop waits for its tasks to return.
            loop.stack.callback(notes.ended.set_result, None)
    kept: _Notes = loop.acp_notes
    return kept


def enclosing(config: RunnableConfig) -> Iterator[tuple[Any, Any]]:
    """Each task around a config, with its loop, from the inside out."""
    while call := config.get("configurable", {}).get(CONFIG_KEY_CALL):
        while not isinstance(call, partial):  # a node's `timeout` puts a guard around it
            call = inspect.getclosurevars(call).nonlocals["call"]
        loop = call.keywords["schedule_task"].__self__
        # An invocation that was left behind may outlast both the task and the loop.
        if (task := call.args[0]()) is None or not loop.stack._exit_callbacks:
            raise RunLeft
        yield task, loop
        config = loop.config


@contextmanager
def ambient(config: RunnableConfig | None, changes: dict[str, Any]) -> Iterator[None]:
    token = var_child_runnable_config.set(
        config and {**config, "configurable": {**config["configurable"], **changes}}
    )
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


def without_checkpoints() -> AbstractContextManager[None]:
    """Have a graph that is called in the block run anew, not return an earlier attempt's result."""
    return ambient(var_child_runnable_config.get(), {CONFIG_KEY_CHECKPOINTER: None})


def merged_config(*configs: RunnableConfig | None) -> RunnableConfig:
    """The config that a graph would run with, given the ambient one."""
    check_langgraph()
    return ensure_config(*configs)
