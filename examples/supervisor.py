"""A chat model that supervises coding agents, which it has as tools.

uv run examples/supervisor.py
uv run --with langchain-anthropic examples/supervisor.py --agent claude --model anthropic:MODEL

Needs langchain. Without `--model`, a script stands in for the supervisor's model.
"""

import argparse
import re
import sys
import tempfile
from typing import Any, Self

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from langgraph_acp import ACPError, PermissionPolicy, PermissionRule, acp_tool

EDIT_ONLY = PermissionPolicy(
    rules=[PermissionRule("allow", kind=["read", "edit"], paths="**")], default="deny"
)


unfinished: dict[str, str] = {}


def write(who: str, text: str) -> None:
    """Print only whole lines, each with a name, since several agents may speak at once."""
    wrapped = re.sub(r"(.{80}\S*) ", r"\1\n", unfinished.get(who, "") + text)
    *lines, unfinished[who] = wrapped.split("\n")
    for line in filter(None, lines):
        print(f"{who}: {line}", flush=True)


def show(who: str, event: dict[str, Any]) -> None:
    match event["type"]:
        case "acp.session.starting":
            write(who, f"[starting {event['agent']}]\n")
        case "acp.message.delta":
            write(who, event["text"])
        case "acp.tool.started" | "acp.tool.completed":
            write(who, f"\n[{event['title']}: {event['status']}]\n")
        case "acp.retrying":
            write(who, f"\n[retrying: {event['cause']}]\n")
        case "acp.prompt.completed":
            write(who, "\n")


def main(agent: str, model: BaseChatModel, cwd: str, task: str) -> None:
    # Each call gets a fresh session, and a turn that fails comes back as the tool's error.
    coder = acp_tool(
        agent, name="coder", description="Changes the project.", cwd=cwd, permissions=EDIT_ONLY
    )
    reviewer = acp_tool(
        agent, name="reviewer", description="Reviews the project.", cwd=cwd, permissions="deny"
    )
    supervisor: Any = create_agent(
        model,
        tools=[coder, reviewer],
        system_prompt="Have the coder do the task and the reviewer check it, then report. They do "
        "not see this conversation, so tell each all that it needs.",
    )

    print(f"Working in {cwd}")
    start, modes = {"messages": [HumanMessage(task)]}, ["custom", "messages", "updates"]
    for part in supervisor.stream(start, stream_mode=modes, subgraphs=True):
        match part:
            case _, "custom", event:
                show(event["node"], event)
            case (), "messages", (token, {"langgraph_node": "model"}):
                write("supervisor", token.text)
            case (), "updates", {"model": {"messages": [message]}}:
                calls = (f"[{c['name']}: {c['args'].get('task')}]" for c in message.tool_calls)
                write("supervisor", "\n".join(["", *calls, ""]))
            case (), "updates", {"tools": {"messages": [ToolMessage(status="error") as failure]}}:
                write(str(failure.name), f"\n{failure.text}\n")


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, *tools: Any, **options: Any) -> Self:
        return self


def choose_model(name: str | None, task: str) -> BaseChatModel:
    if name:
        try:
            return init_chat_model(name)
        except (ImportError, ValueError) as error:
            sys.exit(f"Cannot use the model {name!r}: {error}")
    script = [
        AIMessage("", tool_calls=[{"id": tool, "name": tool, "args": {"task": text}}])
        for tool, text in [("coder", task), ("reviewer", f"Review the work on: {task}")]
    ]
    done = AIMessage("That is all. (This supervisor is scripted; pass --model for a real one.)")
    return ScriptedModel(messages=iter([*script, done]), disable_streaming=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Have a supervisor delegate a task to agents.")
    parser.add_argument("task", nargs="?", default="Write a slugify function to slugify.py")
    parser.add_argument("--agent", default="demo")
    parser.add_argument("--model", help="the supervisor's chat model, as PROVIDER:NAME")
    parser.add_argument("--cwd", help="the folder to change (default: a new, empty one)")
    args = parser.parse_args()
    model = choose_model(args.model, args.task)
    try:
        main(args.agent, model, args.cwd or tempfile.mkdtemp(prefix="supervisor-"), args.task)
    except ACPError as error:
        sys.exit(str(error))
