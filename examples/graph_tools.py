"""An agent that triages a bug report through the graph's own tools, which read and write its state.

uv run examples/graph_tools.py
uv run examples/graph_tools.py --agent claude --cwd ~/src/my-project "Login fails with a 500"
"""

import argparse
import sys
from typing import Any, Literal

from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command
from typing_extensions import TypedDict

from langgraph_acp import ACPError, acp_subgraph


class Ticket(TypedDict, total=False):
    report: str
    priority: str
    notes: str


@tool
def read_report(runtime: ToolRuntime[None, Ticket]) -> str:
    """Return the bug report."""
    return runtime.state["report"]


@tool
def set_priority(
    priority: Literal["urgent", "normal", "low"], runtime: ToolRuntime[None, Ticket]
) -> Command[str]:
    """File the ticket under a priority."""
    done = ToolMessage(f"Filed as {priority}.", tool_call_id=runtime.tool_call_id)
    return Command(update={"priority": priority, "messages": [done]})


def route(state: Ticket) -> None:
    queue = "the engineer on call" if state.get("priority") == "urgent" else "the backlog"
    print(f"Priority: {state.get('priority', 'not set')}. Sent to {queue}.")


def show(event: dict[str, Any]) -> None:
    match event["type"]:
        case "acp.session.starting":
            print(f"[starting {event['agent']}]", flush=True)
        case "acp.message.delta":
            print(event["text"], end="", flush=True)
        case "acp.tool.started" | "acp.tool.completed":
            print(f"\n[{event['title']}: {event['status']}]", flush=True)
        case "acp.retrying":
            print(f"\n[retrying: {event['cause']}]", flush=True)
        case "acp.prompt.completed":
            print(flush=True)


def main(agent: str, cwd: str, report: str) -> None:
    triage = acp_subgraph(
        agent,
        cwd=cwd,
        prompt="Get the bug with read_report, look for its cause here, then call set_priority.",
        tools=[read_report, set_priority],  # they run in this process, and need no approval
        permissions="deny",  # of its own tools, it may use only those that change nothing
        output="notes",
    )
    builder = StateGraph(Ticket)
    builder.add_node("triage", triage)
    builder.add_node("route", route)
    builder.add_edge(START, "triage")
    builder.add_edge("triage", "route")
    graph: Any = builder.compile()
    for _, event in graph.stream(Ticket(report=report), stream_mode="custom", subgraphs=True):
        show(event)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Triage a bug report.")
    parser.add_argument("report", nargs="?", default="Checkout charges the card twice.")
    parser.add_argument("--agent", default="demo")
    parser.add_argument("--cwd", default=".", help="the code to read")
    args = parser.parse_args()
    try:
        main(args.agent, args.cwd, args.report)
    except ACPError as error:
        sys.exit(str(error))
