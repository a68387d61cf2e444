"""Where in the user's graph an agent stands, which decides its session's key and its output."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Literal

from langchain_core.messages import BaseMessage

from ...compat.parent import Parent
from ...errors import ACPOutputError
from ...messages.content import safe_name
from ...protocol.values import digest
from ...runtime.effects import Effects
from ..state.schemas import comparable


@dataclass(frozen=True)
class Entry:
    """How the subgraph was entered."""

    kind: Literal["graph", "function", "tool"]
    callee: object  # what a parent would have added as its node
    task: list[BaseMessage] | None = None  # what to send, where that is not the state's messages
    tool_call_id: str | None = None


class Placement:
    """The root graph, a node, a call inside a node's function, or a tool.

    Attributes:
        parent: The graph that invokes ours, unless ours is the root.
        is_alone: Whether the user runs our graph itself, so that the state is ours.
        is_node: Whether we are the parent's node, rather than called from inside one.
        name: The name of the node, for events and errors. `speaker` is that name for messages.
        address: Tells the agent from the thread's others. It is the same in each turn and branch.
        key: The binding's key, unless `session_key` gives one.
        label: Tells this invocation from the others in the parent's task.
        position: The same by the order of starting, and only for a call inside a node.
    """

    def __init__(
        self, entry: Entry, parent: Parent | None, state: object, agent: str, name: str | None
    ) -> None:
        self.kind, self.parent = entry.kind, parent
        self.is_alone = parent is None and entry.kind == "graph"
        self.is_node = parent is not None and parent.runs_as_node(entry.callee)
        self.name = self.key = self.address = own_name = name or agent
        self.label, self.position = entry.tool_call_id, None
        if parent:
            self.key = parent.path
            self.name = parent.node if self.is_node else name or parent.node
            graphs = (part.partition(":")[0] for part in parent.path.split("|")[:-1])
            self.address = "|".join([*(g for g in graphs if not g.isdigit()), parent.node])
            self.address += "" if self.is_node else f"/{own_name}"
            if self.label:
                self.key += f"/{self.label}"
            elif not self.is_node:
                # Calls may start in another order when the task runs again. Input tells them apart.
                given = digest([own_name, comparable(state)])
                self.label = f"{given}#{parent.count_invocation(given)}"
                ordinal = parent.count_invocation(own_name)
                self.key += f"/{own_name}#{ordinal + 1}" if ordinal else f"/{own_name}"
                self.position = digest([parent.task_id, self.key])
            if parent.is_fan_out:
                self.key += f":{parent.task_id}"
        self.speaker = safe_name(self.name)

    @property
    def turn_id(self) -> str | None:
        """The same when the parent's task runs again, and different for every other invocation."""
        return digest([self.parent.task_id, self.label]) if self.parent else None

    @property
    def namespace(self) -> str:
        """Where the invocation's own checkpoints are."""
        place = self.parent and self.parent.checkpoints_of(self.label)[1]
        return str(place["configurable"]["checkpoint_ns"]) if place else ""

    @property
    def can_interrupt(self) -> bool:
        return self.parent is not None or self.kind == "graph"

    def check_keys(self, keys: Iterable[str], own_keys: Container[str]) -> None:
        """LangGraph would drop a write to a key that the state lacks, without a word."""
        if self.parent and (self.is_node or self.kind == "tool"):
            own_keys, owner = self.parent.keys, "the parent's state"
        elif self.is_alone:
            owner = "`state_schema`"
        else:
            return
        if missing := [key for key in keys if key not in own_keys]:
            raise ACPOutputError(
                f"It writes to the key {missing[0]!r}, which {owner} lacks. Add the key there, or "
                "change what `output` or the tool writes."
            )

    async def take_up_paused_label(self, io: Effects) -> None:
        """A resumed node may give its call other input, such as the time. It is that call still."""
        paused = self.parent and self.position and self.parent.paused_label(self.position)
        if self.parent and paused and paused != self.label:
            saver, config = self.parent.checkpoints_of(self.label)
            if await io.method(saver, "get_tuple", config) is None:
                self.label = paused
