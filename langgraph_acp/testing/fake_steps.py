"""What a `FakeAgent` can do in a turn, besides saying text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from ..errors import ACPOptionError


@dataclass(frozen=True)
class CallTool:
    """Call one of the graph's `tools`. Its result goes to `FakeAgent.tool_results`."""

    name: str
    args: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class AskPermission:
    """Ask to run a command, or to write a file. Nothing is run or written either way."""

    command: str | None = None
    _: KW_ONLY
    path: str | None = None
    text: str = ""

    def __post_init__(self) -> None:
        if (self.command is None) == (self.path is None):
            raise ACPOptionError("AskPermission takes either a `command` or a `path`.")


@dataclass(frozen=True)
class Fail:
    """Fail the turn with `ACPPromptError`, which a `RetryPolicy` retries if `is_transient`."""

    message: str = "The fake agent failed"
    _: KW_ONLY
    is_transient: bool = False


Step = str | CallTool | AskPermission | Fail
Turn = Step | Sequence[Step] | Callable[[str], Step | Sequence[Step]]


def steps_of(turn: Any) -> list[Step]:
    steps = list(turn) if isinstance(turn, list | tuple) else [turn]
    if wrong := [step for step in steps if not isinstance(step, Step)]:
        raise ACPOptionError(
            f"A FakeAgent cannot do {wrong[0]!r}. Give it text, CallTool, AskPermission or Fail."
        )
    return steps
