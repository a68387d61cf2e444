"""What a turn or one of its tools asks of the graph, and the forms in which callers take that."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Self

from langgraph.types import Command, Overwrite

from ...compat.parent import Parent
from ...compat.state import is_overwrite, plain_writes
from ...errors import ACPOutputError
from ...sessions.turn_state import TurnState

_GOTO = "__goto__"  # stands for a key in `acp_writes`


@dataclass
class Update:
    """Writes to the state, in order, and where the parent goes next.

    Attributes:
        handoff: A `Command` to an outer graph. LangGraph takes nothing else from its node.
    """

    writes: list[tuple[str, Any]] = field(default_factory=list)
    goto: list[Any] = field(default_factory=list)
    handoff: Command[Any] | None = None

    def __bool__(self) -> bool:
        return bool(self.writes or self.goto or self.handoff)

    @property
    def keys(self) -> list[str]:
        return [key for key, _ in self.writes]

    @classmethod
    def of(cls, command: Command[Any]) -> Self:
        writes = [(key, value) for key, value in plain_writes(command)]
        goto = command.goto or ()
        return cls(writes, list(goto) if isinstance(goto, list | tuple) else [goto])

    @classmethod
    def of_tools(cls, turn: TurnState, *newer: Iterable[Sequence[Any]] | None) -> Self:
        """What the turn has taken in, and then values of `acp_writes`."""
        return cls.load(chain(turn.writes, *filter(None, newer)))

    @classmethod
    def load(cls, dumped: Iterable[Sequence[Any]]) -> Self:
        update = cls()
        for key, value in dumped:
            if key == _GOTO:
                update.goto += value
            else:
                update.writes.append((key, value))
        return update

    def dump(self) -> list[list[Any]]:
        return [*map(list, self.writes), *([[_GOTO, self.goto]] if self.goto else ())]

    def then(self, later: "Update") -> "Update":
        if self and later.handoff:
            raise ACPOutputError(
                "`output` hands off to an outer graph, which would drop what the turn's tools "
                f"wrote ({', '.join(dict.fromkeys(self.keys)) or 'a `goto`'}). Have `output` "
                "return a state update, and hand off from the next node."
            )
        return Update(self.writes + later.writes, self.goto + later.goto, later.handoff)

    def as_commands(self, parent: Parent) -> list[Command[Any]]:
        """As a tool returns it. One `Command` of a tool holds one write to each key."""
        if self.handoff:
            return [self.handoff]
        values = self._by_key(parent)
        commands: list[Command[Any]] = [
            Command(update={key: value}) for key, several in values.items() for value in several
        ]
        return [*commands, Command(goto=self.goto)] if self.goto else commands

    def as_output(self, parent: Parent, *, is_node: bool) -> dict[str, Any] | Command[Any]:
        """As a node returns it: a dict, unless it needs a `Command`."""
        if self.handoff:
            return self.handoff
        values = self._by_key(parent)
        # A caller inside a node may well index the result, so there a dict is worth some work.
        has_several = any(len(several) > 1 for several in values.values())
        combined = None if is_node and has_several else parent.combined(values)
        if combined is None:
            pairs = [(key, value) for key, several in values.items() for value in several]
            return Command(update=pairs, goto=self.goto)
        return Command(update=combined, goto=self.goto) if self.goto else combined

    def _by_key(self, parent: Parent) -> dict[str, list[Any]]:
        """The values for each key, and only the last where it has no reducer."""
        values: dict[str, list[Any]] = {}
        for key, value in self.writes:
            if parent.keeps_one_write(key):
                values[key] = [value]
            else:
                values.setdefault(key, []).append(value)
        for key, several in values.items():
            # Within one step, LangGraph ignores the writes that follow an `Overwrite`.
            if len(several) > 1 and any(map(is_overwrite, several)):
                values[key] = [Overwrite(parent.preview([(key, value) for value in several])[key])]
        return values
