"""Refuses a LangGraph whose private parts are not where we look for them.

A name that had moved would otherwise show late or never: in a forgotten thread, or a guard that is
off. So all of them are checked before the first call does anything.
"""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from types import CodeType

from langgraph.version import __version__

from ..errors import ACPError

SUPPORTED = ">=1.3.6,<1.4"  # as in pyproject.toml

# What each class must have, or set on its instances.
_NAMES = {
    "pregel._loop.PregelLoop": (
        "_addressed_checkpoint_superseded _has_persisted_parent _initial_checkpoint_config "
        "_put_checkpoint_fut channels checkpoint checkpoint_config checkpoint_id_saved "
        "checkpoint_metadata checkpoint_ns checkpoint_pending_writes checkpointer config "
        "durability input nodes put_writes"
    ),
    "pregel._loop.SyncPregelLoop": "stack submit",
    "pregel._loop.AsyncPregelLoop": "stack submit",
    "pregel._executor.AsyncBackgroundExecutor": "loop",
    "pregel._runner.PregelRunner": "schedule_task",
    "pregel._read.PregelNode": "error_handler_node subgraphs",
    "pregel._messages.StreamMessagesHandler": "_find_and_emit_messages metadata seen",
    "_internal._runnable.RunnableSeq": "steps",
    "_internal._scratchpad.PregelScratchpad": (
        "get_null_resume interrupt_counter resume subgraph_counter"
    ),
    "types.PregelExecutableTask": "id input name path proc writers",
    "types.Command": "_update_as_tuples",
}


def unsupported(cause: str) -> ACPError:
    return ACPError(
        f"LangGraph {__version__} is not supported: {cause}. Nothing was sent or approved. "
        f"Run `pip install 'langgraph{SUPPORTED}'`."
    )


@cache
def check_langgraph() -> None:
    lowest, beyond = map(_numbers, SUPPORTED.split(","))
    if not lowest <= _numbers(__version__) < beyond:
        raise unsupported("this release relies on private parts of another version")
    for path, names in _NAMES.items():
        module, _, name = f"langgraph.{path}".rpartition(".")
        try:
            known = set(_names_in(getattr(import_module(module), name)))
        except (ImportError, AttributeError):
            raise unsupported(f"it has no {path}") from None
        if missing := sorted(set(names.split()) - known):
            raise unsupported(f"its {name} has no `{missing[0]}`")


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def _names_in(owner: type) -> Iterator[str]:
    """Those of its members, and those that its methods use."""
    for name, member in vars(owner).items():
        yield name
        if isinstance(code := getattr(member, "__code__", None), CodeType):
            yield from (
                *code.co_names,
                *code.co_varnames[: code.co_argcount + code.co_kwonlyargcount],
            )
