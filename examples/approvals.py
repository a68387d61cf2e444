"""Approve an agent's changes in a terminal, one at a time, with the diff shown.

uv run examples/approvals.py
uv run examples/approvals.py --agent claude --cwd ~/src/my-project "Fix the failing test"
"""

import argparse
import sys
import tempfile
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langgraph_acp import ACPError, acp_subgraph


def decide(question: dict[str, Any]) -> dict[str, Any]:
    if question["type"] != "tool_approval":  # a form to fill in
        return {"action": "decline"}
    print(f"\n{question['description']}\n")  # the command, or a unified diff
    try:
        reply = input("Allow it? [y]es, [a]ll of this kind, [n]o, or say why not: ").strip()
    except EOFError:
        reply = "no"
    match reply.lower():
        case "y" | "yes":
            return {"type": "approve"}
        case "a" | "all":
            return {"type": "approve", "scope": "turn"}
        case "n" | "no" | "":
            return {"type": "reject"}
        case _:
            return {"type": "reject", "message": reply}


def main(agent: str, cwd: str, task: str) -> None:
    # Asking is the default. Each question is an interrupt, so the graph needs a checkpointer.
    graph = acp_subgraph(agent, cwd=cwd, checkpointer=InMemorySaver())
    thread: RunnableConfig = {"configurable": {"thread_id": "approvals"}}

    print(f"Working in {cwd}")
    state = graph.invoke({"messages": task}, thread)
    while questions := state.get("__interrupt__"):
        answers = {question.id: decide(question.value) for question in questions}
        state = graph.invoke(Command(resume=answers), thread)
    print(f"\n{state['messages'][-1].text}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Run a task, and approve each change.")
    parser.add_argument("task", nargs="?", default='Write "Hello, world!" to hello.txt')
    parser.add_argument("--agent", default="demo")
    parser.add_argument("--cwd", help="the folder to change (default: a new, empty one)")
    args = parser.parse_args()
    try:
        main(args.agent, args.cwd or tempfile.mkdtemp(prefix="approvals-"), args.task)
    except ACPError as error:
        sys.exit(str(error))
