"""`acp_subgraph`: wires the nodes, and compiles them."""

from collections.abc import Callable, Coroutine
from typing import Any, Unpack

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from ..agents.provider import ACPProvider
from ..errors import ACPError
from . import internals
from .compiled import ACPGraph
from .effects import run_blocking
from .nodes.ask import ask
from .nodes.collect import collect
from .nodes.open_session import open_session
from .nodes.prompt import prompt
from .nodes.resolve_prompt import resolve_prompt
from .nodes.tools import tools
from .options import ACPOptions
from .spec import Spec
from .state import PrivateState, typed_dict, without_managed
from .visit import Visit

Body = Callable[[Visit, Any], Coroutine[Any, Any, Any]]


def acp_subgraph(
    agent: str | ACPProvider, **options: Unpack[ACPOptions]
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """Build a graph that runs one turn of an ACP agent, to embed as a node or to serve alone.

    Building starts no process and does no I/O.

    Args:
        agent: A registered name, such as `"claude"`, or a provider.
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
    return build(Spec(agent, options))


def build(spec: Spec) -> ACPGraph:
    builder: StateGraph[Any, Any, Any, Any] = StateGraph(
        typed_dict("State", spec.state_fields, total=False),
        context_schema=spec.options.get("context_schema"),
        input_schema=typed_dict("Input", without_managed(spec.input_fields), total=False),
        output_schema=typed_dict("Output", without_managed(spec.state_fields), total=False),
    )
    after_prompt: dict[str, Any] = {"collect": None, "ask": None, "open_session": "turn lost"}
    waits: list[Body] = [ask]
    if spec.toolbox:
        after_prompt["tools"] = None
        waits.append(tools)
    for body in (resolve_prompt, open_session, prompt, collect, *waits):
        destinations = after_prompt if body is prompt else None
        builder.add_node(
            body.__name__, _Node(body), input_schema=PrivateState, destinations=destinations
        )
    builder.add_edge(START, "resolve_prompt")
    builder.add_edge("resolve_prompt", "open_session")
    builder.add_edge("open_session", "prompt")
    for body in waits:
        builder.add_edge(body.__name__, "prompt")
    builder.add_edge("collect", END)
    compiled = builder.compile(
        spec.options.get("checkpointer"), store=spec.options.get("store"), name=spec.name
    )
    return ACPGraph(
        **internals.attributes(compiled) | {"stream_channels": compiled.output_channels}, spec=spec
    )


class _Node(Runnable[Any, Any]):
    """Runs a node's one body for both `invoke` and `ainvoke`."""

    def __init__(self, body: Body) -> None:
        self.name = body.__name__
        self._body = body

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return run_blocking(self._run(Visit(config or {}, is_async=False), input))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self._run(Visit(config or {}, is_async=True), input)

    async def _run(self, visit: Visit, state: Any) -> Any:
        call = visit.call
        try:
            return await self._body(visit, state)
        except ACPError as error:
            error.locate(visit.spec.agent_name, call.node)
            call.update = visit.tools_update()
            if not call.lease.waits_for and (ended := call.lease.let_go_after_failure()):
                await visit.io.wait(ended)
            raise
        finally:
            if call.done.done():  # the run was torn down without waiting for this node
                call.close(is_cancelled=True)
