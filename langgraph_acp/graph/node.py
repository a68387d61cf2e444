"""`ACPNode`: one turn of an agent as a function call."""

from typing import Any, Unpack

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig

from ..agents.provider import ACPProvider
from .call import Entry
from .effects import Awaiting, Blocking, Effects, run_blocking
from .messages.answer import result_of
from .messages.content import prompt_messages
from .options import ACPOptions
from .result import ACPResult
from .spec import Spec
from .subgraph import build


class ACPNode(Runnable[Any, ACPResult]):
    """Calls an agent like a function, inside a graph or outside one.

    It runs the graph of `acp_subgraph`, with the defaults `session="new"` and
    `permissions="deny"`. Added to a graph as a node, it returns the state update instead.

    Args:
        agent: A registered name, such as `"codex"`, or a provider.
        **options: See `ACPOptions`.

    Example:
        ```python
        result = await ACPNode(agent="demo")("Review this change")
        print(result.message)
        ```
    """

    def __init__(self, agent: str | ACPProvider, **options: Unpack[ACPOptions]) -> None:
        self._graph = build(Spec(agent, options, {"session": "new", "permissions": "deny"}))
        self.name = self._graph.spec.name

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
        entry = Entry("function", self, task)
        call = await self._graph.new_call(io, entry, {} if state is None else state, config)
        turn = await self._graph.run_turn(io, call, config)
        outcome: Any = call.output() if call.is_node else result_of(call, turn)
        return outcome  # type: ignore[no-any-return]
