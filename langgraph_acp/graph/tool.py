"""`acp_tool`: an agent as another agent's tool."""

import json
from typing import TYPE_CHECKING, Any, Unpack

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage
from pydantic_core import to_jsonable_python

from ..errors import ACPError, AnswerRefusedError
from ..messages import notes
from ..messages.content import safe_name
from ..protocol.values import text_block
from ..runtime.effects import Awaiting, Blocking, Effects, run_blocking
from .compiled import ACPGraph
from .invocation.placement import Entry
from .options.checked import CheckedOptions
from .options.keywords import ACPOptions, Agent
from .subgraph import build
from .turn.output import TurnOutput

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

_DESCRIPTION = (
    "Hand a task to the coding agent {name}, and get its final answer. It does not see this "
    "conversation, so put all that it needs in the task."
)


def acp_tool(
    agent: Agent,
    *,
    description: str | None = None,
    handle_errors: bool = True,
    **options: Unpack[ACPOptions],
) -> "BaseTool":
    """Build a tool that hands a `task` to an agent, in a fresh session unless `session="reuse"`.

    A turn that fails comes back as an error `ToolMessage`. The options' resolvers see the calling
    graph's state, and the agent's questions pause that graph.

    Args:
        agent: A registered name, such as `"dsh"`, a provider, or a function of the state that
            returns either.
        description: Tells the calling model when to use the tool.
        handle_errors: With `False`, a turn that fails raises, as retry middleware needs.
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

    checked = CheckedOptions(agent, options, {"session": "new"})
    name = safe_name(checked.name)
    if checked.values["session"] == "reuse":
        checked.values.setdefault("session_key", name)
    graph = build(checked)

    def run(task: str, runtime: ToolRuntime[Any, Any] = None) -> Any:  # type: ignore[assignment]
        return run_blocking(_delegate(graph, Blocking(), task, runtime, handle_errors))

    async def arun(task: str, runtime: ToolRuntime[Any, Any] = None) -> Any:  # type: ignore[assignment]
        return await _delegate(graph, Awaiting(), task, runtime, handle_errors)

    described = description or _DESCRIPTION.format(name=checked.name)
    return StructuredTool.from_function(run, arun, name, described, handle_tool_error=True)


async def _delegate(
    graph: ACPGraph, io: Effects, task: str, runtime: Any, handle_errors: bool
) -> Any:
    from langchain_core.tools import ToolException

    if not task.strip():
        raise ToolException("The task is empty. Say what the agent is to do.")
    call_id, name = runtime.tool_call_id if runtime else None, safe_name(graph.checked.name)
    messages: list[BaseMessage] = [HumanMessage(task)]
    state = runtime.state if runtime else {"messages": messages}
    invocation = await graph.begin(io, Entry("tool", None, messages, call_id), state, None)
    parent = invocation.placement.parent if call_id else None
    try:
        finished = await graph.run_turn(io, invocation, None)
    except ACPError as error:
        if not handle_errors or isinstance(error, AnswerRefusedError):
            raise
        written = await invocation.written_by_tools(io)
        if not (parent and written):
            raise ToolException(str(error)) from error
        # What its tools wrote before the failure has happened all the same.
        failure = ToolMessage(str(error), tool_call_id=call_id, name=name, status="error")
        return [failure, *written.as_commands(parent)]
    result = TurnOutput(invocation.checked, invocation.placement, finished.turn).result()
    content: Any = result.messages[-1].content or result.message or "(no answer)"
    if graph.checked.response_format:
        content = json.dumps(to_jsonable_python(result.structured_response), ensure_ascii=False)
    elif result.stop_reason != "end_turn":
        content = f"{result.message}\n(It stopped short: {result.stop_reason}.)"
    ref = None if result.changes is None else result.changes.ref
    if listed := ref and notes.changed_files(ref):
        content = content + listed if isinstance(content, str) else [*content, text_block(listed)]
    commands = finished.update.as_commands(parent) if parent and finished.update else []
    if not (commands or (call_id and ref)):
        return content
    artifact = ref and {"acp": {"changes": ref}}
    message = ToolMessage(content, tool_call_id=call_id, name=name, artifact=artifact)
    return [message, *commands] if commands else message
