"""The graphs that langgraph.json serves: an agent alone, and a parent graph that embeds it.

uv run langgraph dev
ACP_AGENT=claude ACP_WORKSPACE=~/src/my-project uv run langgraph dev
"""

import os
from pathlib import Path

from langgraph.graph import END, START, MessagesState, StateGraph

from langgraph_acp import acp_subgraph

AGENT = os.environ.get("ACP_AGENT") or "demo"


def workspace(state: MessagesState) -> str | Path:
    """A folder outside this project, since the server restarts when a `.py` file in it changes.

    A sync resolver runs in a thread, so it may touch the disk. The server's event loop may not.
    """
    if chosen := os.environ.get("ACP_WORKSPACE"):
        return chosen
    scratch = Path.home() / "langgraph-acp-workspace"
    scratch.mkdir(exist_ok=True)
    return scratch


def review_if_changed(state: MessagesState) -> str:
    decisions = state["messages"][-1].response_metadata["acp"]["permissions"]
    return "reviewer" if any(made["decision"] == "approve" for made in decisions) else END


# The server brings the checkpointer. `full_history` stores every step, so a chat UI can show it.
agent = acp_subgraph(AGENT, cwd=workspace, output_mode="full_history")

reviewer = acp_subgraph(
    AGENT,
    cwd=workspace,
    prompt="Review the latest changes in this folder, and list any problems briefly.",
    permissions="deny",
    output_mode="full_history",
)

builder = StateGraph(MessagesState)
builder.add_node("implementer", agent)
builder.add_node("reviewer", reviewer)
builder.add_edge(START, "implementer")
builder.add_conditional_edges("implementer", review_if_changed, ["reviewer", END])
team = builder.compile()
