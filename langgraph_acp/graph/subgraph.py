"""`acp_subgraph`: wires the nodes, and compiles them."""

from collections.abc import Callable, Coroutine, Hashable
from contextlib import suppress
from typing import Any, Unpack

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from ..compat.state import attributes
from ..errors import ACPError, ACPWorkspaceError
from ..messages.response_format import typed_dict
from ..runtime.effects import run_blocking
from .compiled import ACPGraph
from .invocation.invocation import NodeRun
from .nodes import after_prompt, ask, collect, open_session, prompt, resolve_prompt, tools
from .options.checked import CheckedOptions
from .options.keywords import ACPOptions, Agent
from .state.accounts import ACCOUNT
from .state.schemas import PrivateState, outer_fields
from .turn.partial import partial_result

Body = Callable[[NodeRun, Any], Coroutine[Any, Any, Any]]


def acp_subgraph(
    agent: Agent, **options: Unpack[ACPOptions]
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """Build a graph that runs one turn of an ACP agent, to embed as a node or to serve alone.

    Building starts no process and does no I/O.

    Args:
        agent: A registered name, such as `"claude"`, a provider, or a function of the state
            that returns either.
        **options: See `ACPOptions`.

    Returns:
        The compiled graph: `resolve_prompt`, `open_session`, `prompt` and `collect`, with `ask`
        for a person's answers and `tools` for the graph's own tools.

    Raises:
        ACPAgentNotFoundError: No agent has that name.
        ACPOptionError: An option is unknown, or its value cannot be used.

    Example:
        ```python
        builder = StateGraph(MessagesState)
        builder.add_node("reviewer", acp_subgraph("demo"))
        builder.add_edge(START, "reviewer")
        builder.compile().invoke({"messages": "Review this change"})
        ```
    """
    return build(CheckedOptions(agent, options))


def build(checked: CheckedOptions) -> ACPGraph:
    builder: StateGraph[Any, Any, Any, Any] = StateGraph(
        typed_dict("State", checked.state_fields, total=False),
        context_schema=checked.values.get("context_schema"),
        input_schema=typed_dict("Input", outer_fields(checked.input_fields), total=False),
        output_schema=typed_dict("Output", outer_fields(checked.state_fields), total=False),
    )
    waits: list[Body] = [ask, tools] if checked.toolbox else [ask]
    for body in (resolve_prompt, open_session, prompt, collect, *waits):
        builder.add_node(body.__name__, _Node(body), input_schema=PrivateState)
    builder.add_edge(START, "resolve_prompt")
    builder.add_edge("resolve_prompt", "open_session")
    builder.add_edge("open_session", "prompt")
    ways: dict[Hashable, str] = {body.__name__: body.__name__ for body in (collect, *waits)}
    # An edge, since `update_state` follows edges, and would leave out a `Command(goto=)`.
    builder.add_conditional_edges("prompt", _Route(), ways | {"turn lost": "open_session"})
    for body in waits:
        builder.add_edge(body.__name__, "prompt")
    builder.add_edge("collect", END)
    compiled = builder.compile(
        checked.values.get("checkpointer"), store=checked.values.get("store"), name=checked.name
    )
    streamed = [*compiled.output_channels, ACCOUNT]
    return ACPGraph(**attributes(compiled) | {"stream_channels": streamed}, checked=checked)


class _Route(Runnable[Any, Any]):
    """Runs `after_prompt` with no thread and no run in the trace, as a plain function would get."""

    name = "after_prompt"

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return after_prompt(input)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return after_prompt(input)


class _Node(Runnable[Any, Any]):
    """Runs a node's one body for both `invoke` and `ainvoke`."""

    def __init__(self, body: Body) -> None:
        self.name = body.__name__
        self._body = body

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return run_blocking(self._run(NodeRun(config or {}, is_async=False), input))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self._run(NodeRun(config or {}, is_async=True), input)

    async def _run(self, node: NodeRun, state: Any) -> Any:
        try:
            await node.choose_agent()
            return await self._body(node, state)
        except ACPError as error:
            is_ours, changes = error.agent is None, None
            error.locate(node.checked.agent_name, node.placement.name)
            if not node.lease.waits_for and (ended := node.lease.let_go_after_failure()):
                await node.io.wait(ended)
            with suppress(ACPWorkspaceError):  # then the folder's next use records the turn
                changes = await node.files.give_back(node.io)
            if is_ours:
                error.partial = await partial_result(node, error.partial, changes)
            raise
        except GraphInterrupt:  # what changes while a person is asked is a person's
            await node.files.give_back(node.io)
            raise
        finally:
            if node.invocation.done.done():  # the run was torn down without waiting for this node
                node.invocation.close(is_cancelled=True)
