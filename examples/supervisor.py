"""A chat model that supervises coding agents, which it has as tools.

uv run examples/supervisor.py
uv run --with langchain-anthropic examples/supervisor.py --agent claude --model anthropic:MODEL

Needs langchain. Without `--model`, a script stands in for the supervisor's model.
"""

import argparse
import sys
import tempfile
from typing import Any, Self

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage

from langgraph_acp import ACPError, PermissionPolicy, PermissionRule, acp_tool

EDIT_ONLY = PermissionPolicy(
    rules=[PermissionRule("allow", kind=["read", "edit"], paths="**")], default="deny"
)


def main(agent: str, model: BaseChatModel, cwd: str, task: str) -> None:
    # Each call gets a fresh session, and a turn that fails comes back as the tool's error.
    coder = acp_tool(
        agent, name="coder", description="Changes the project.", cwd=cwd, permissions=EDIT_ONLY
    )
    reviewer = acp_tool(
        agent, name="reviewer", description="Reviews the project.", cwd=cwd, permissions="deny"
    )
    supervisor = create_agent(
        model,
        tools=[coder, reviewer],
        system_prompt="Have the coder do the task and the reviewer check it, then report. They do "
        "not see this conversation, so tell each all that it needs.",
    )

    print(f"Working in {cwd}")
    for state in supervisor.stream({"messages": [HumanMessage(task)]}, stream_mode="values"):
        state["messages"][-1].pretty_print()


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
    return ScriptedModel(messages=iter([*script, done]))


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
