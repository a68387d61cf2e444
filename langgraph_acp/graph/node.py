"""`ACPNode`: one turn of an agent as a function call."""

from copy import copy
from typing import Any, Unpack, cast

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig

from ..messages.content import prompt_messages
from ..runtime.effects import Awaiting, Blocking, Effects, run_blocking
from .fallbacks import FallsBack
from .invocation.placement import Entry
from .options.checked import Attempt, CheckedOptions
from .options.keywords import ACPOptions, Agent
from .result import ACPResult
from .subgraph import build
from .turn.output import TurnOutput


class ACPNode(FallsBack, Runnable[Any, ACPResult]):
    """Calls an agent like a function, inside a graph or outside one.

    It runs the graph of `acp_subgraph`, with the defaults `session="new"` and
    `permissions="deny"`. Added to a graph as a node, it returns the state update instead.

    Args:
        agent: A registered name, such as `"codex"`, a provider, or a function of the state
            that returns either.
        **options: See `ACPOptions`.

    Example:
        ```python
        result = await ACPNode(agent="demo")("Review this change")
        print(result.message)
        ```
    """

    def __init__(self, agent: Agent, **options: Unpack[ACPOptions]) -> None:
        self._graph = build(
            CheckedOptions(agent, options, {"session": "new", "permissions": "deny"})
        )
        self.name = self._graph.checked.name

    def as_attempt(self, attempt: Attempt) -> "ACPNode":
        placed = copy(self)
        vars(placed).update(_graph=self._graph.as_attempt(attempt))
        return placed

    async def __call__(self, state: Any = None, config: RunnableConfig | None = None) -> ACPResult:
        """Run one turn.

        Args:
            state: Text, content blocks or messages; or a state, for the options' resolvers.
            config: Needed for a thread id or callbacks outside a graph.

        Returns:
            The turn's result.

        Raises:
            ACPError: The turn failed.
        """
        return await self._run(Awaiting(), state, config)

    async def ainvoke(
        self, input: Any = None, config: RunnableConfig | None = None, **kwargs: Any
    ) -> ACPResult:
        """Run one turn, as a call does."""
        return await self(input, config)

    def invoke(
        self, input: Any = None, config: RunnableConfig | None = None, **kwargs: Any
    ) -> ACPResult:
        """Run one turn as a call does, but block until it ends."""
        return run_blocking(self._run(Blocking(), input, config))

    async def _run(self, io: Effects, state: Any, config: RunnableConfig | None) -> ACPResult:
        task = None
        if isinstance(state, str | list | tuple | BaseMessage):
            task = prompt_messages(state)
            state = {"messages": task}
        entry, state = Entry("function", self, task), {} if state is None else state
        invocation = await self._graph.begin(io, entry, state, config)
        finished = await self._graph.run_turn(io, invocation, config)
        placement = invocation.placement
        if placement.parent and placement.is_node:
            return cast(ACPResult, finished.update.as_output(placement.parent, is_node=True))
        return TurnOutput(invocation.checked, placement, finished.turn).result()
