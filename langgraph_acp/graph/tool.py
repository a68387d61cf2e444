"""`acp_tool`: an agent as another agent's tool."""

import json
from typing import TYPE_CHECKING, Any, Unpack

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage
from pydantic_core import to_jsonable_python

from ..agents.provider import ACPProvider
from ..errors import ACPError
from .call import Entry
from .compiled import ACPGraph
from .effects import Awaiting, Blocking, Effects, run_blocking
from .messages.answer import result_of
from .messages.content import safe_name
from .options import ACPOptions
from .spec import Spec
from .subgraph import build
from .update import Update

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

_DESCRIPTION = (
    "Hand a task to the coding agent {name}, and get its final answer. It does not see this "
    "conversation, so put all that it needs in the task."
)


def acp_tool(
    agent: str | ACPProvider, *, description: str | None = None, **options: Unpack[ACPOptions]
) -> "BaseTool":
    """Build a tool that hands a `task` to an agent, in a fresh session unless `session="reuse"`.

    A turn that fails comes back as an error `ToolMessage`. The options' resolvers see the calling
    graph's state, and the agent's questions pause that graph.

    Args:
        agent: A registered name, such as `"dsh"`, or a provider.
        description: Tells the calling model when to use the tool.
        **options: See `ACPOptions`. `name` names the tool, and keys a reused session.

    Returns:
        A tool with the one argument `task`, for `create_agent` or a `ToolNode`.

    Raises:
        ACPAgentNotFoundError: No agent has that name.
        ACPOptionError: An option is unknown, or its value cannot be used.

    Example:
        ```python
        acp_tool("demo").invoke({"task": "Review this change"})
        ```
    """
    # Slow to import, and most graphs have no tools.
    from langchain_core.tools import StructuredTool
    from langgraph.prebuilt import ToolRuntime

    spec = Spec(agent, options, {"session": "new"})
    name = safe_name(spec.name)
    if spec.options["session"] == "reuse":
        spec.options.setdefault("session_key", name)
    graph = build(spec)

    def run(task: str, runtime: ToolRuntime[Any, Any] = None) -> Any:  # type: ignore[assignment]
        return run_blocking(_delegate(graph, Blocking(), task, runtime))

    async def arun(task: str, runtime: ToolRuntime[Any, Any] = None) -> Any:  # type: ignore[assignment]
        return await _delegate(graph, Awaiting(), task, runtime)

    described = description or _DESCRIPTION.format(name=spec.name)
    return StructuredTool.from_function(run, arun, name, described, handle_tool_error=True)


async def _delegate(graph: ACPGraph, io: Effects, task: str, runtime: Any) -> Any:
    from langchain_core.tools import ToolException

    if not task.strip():
        raise ToolException("The task is empty. Say what the agent is to do.")
    call_id, name = runtime.tool_call_id if runtime else None, safe_name(graph.spec.name)
    messages: list[BaseMessage] = [HumanMessage(task)]
    state = runtime.state if runtime else {"messages": messages}
    call = await graph.new_call(io, Entry("tool", None, messages, call_id), state, None)
    try:
        result = result_of(call, await graph.run_turn(io, call, None))
    except ACPError as error:
        written = Update(call.update.writes + call.unsaved_writes)
        if not (call.parent and call_id and written):
            raise ToolException(str(error)) from error
        # What its tools wrote before the failure has happened all the same.
        failure = ToolMessage(str(error), tool_call_id=call_id, name=name, status="error")
        return [failure, *written.as_commands(call.parent)]
    content: Any = result.messages[-1].content or result.message or "(no answer)"
    if graph.spec.response_format:
        content = json.dumps(to_jsonable_python(result.structured_response), ensure_ascii=False)
    elif result.stop_reason != "end_turn":
        content = f"{result.message}\n(It stopped short: {result.stop_reason}.)"
    if not (call.parent and call_id and call.update):
        return content
    message = ToolMessage(content, tool_call_id=call_id, name=name)
    return [message, *call.update.as_commands(call.parent)]
