"""The graphs that langgraph.json serves, and a route that steers their running turns.

uv run langgraph dev --n-jobs-per-worker 10
ACP_AGENT=claude ACP_WORKSPACE=~/src/my-project uv run langgraph dev --n-jobs-per-worker 10
"""

import os
import uuid
from pathlib import Path

from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from langgraph_acp import (
    ACPContext,
    ACPError,
    ACPOptions,
    Bubblewrap,
    PrivateCopy,
    TrackedFolder,
    acp_subgraph,
    asteer,
)

AGENT = os.environ.get("ACP_AGENT") or "demo"


def folder(state: MessagesState) -> str | Path:
    """A folder outside this project, since the server restarts when a `.py` file in it changes.

    A sync resolver runs in a thread, so it may touch the disk. The server's event loop may not.
    """
    if chosen := os.environ.get("ACP_WORKSPACE"):
        return chosen
    scratch = Path.home() / "langgraph-acp-workspace"
    scratch.mkdir(exist_ok=True)
    return scratch


# The server brings the checkpointer. `full_history` stores every step, so a chat UI can show it.
SHARED: ACPOptions = {"cwd": folder, "output_mode": "full_history", "context_schema": ACPContext}

agent = acp_subgraph(AGENT, name="agent", workspace=TrackedFolder(), **SHARED)

sandboxed = acp_subgraph(
    AGENT, name="sandboxed", workspace=PrivateCopy(), sandbox=Bubblewrap(), portable=True, **SHARED
)


def remove_placeholder(state: MessagesState) -> dict:
    old = (message.id for message in state["messages"] if message.id.startswith("placeholder-"))
    return {"messages": [*map(RemoveMessage, old)]}


def add_placeholder(state: MessagesState) -> dict:
    """agent-chat-ui shows a question only below an AI message.

    An embedded agent's own messages reach this graph when its turn ends, so an empty one stands in.
    """
    placeholder = AIMessage("", id=f"placeholder-{uuid.uuid4()}")
    return {"messages": [*remove_placeholder(state)["messages"], placeholder]}


def review_if_changed(state: MessagesState) -> str:
    changes = state["messages"][-1].response_metadata["acp"]["changes"]
    return "reviewer" if changes["files"] else END


reviewer = acp_subgraph(
    AGENT,
    prompt="Review the latest changes in this folder, and list any problems briefly.",
    permissions="deny",
    **SHARED,
)

builder = StateGraph(MessagesState, context_schema=ACPContext)
builder.add_sequence([add_placeholder, ("implementer", agent), remove_placeholder])
builder.add_node("reviewer", reviewer)
builder.add_edge(START, "add_placeholder")
builder.add_conditional_edges("remove_placeholder", review_if_changed, ["reviewer", END])
team = builder.compile(name="team")


async def steer_thread(request: Request) -> JSONResponse:
    """Send the body's `text` into the thread's turn. If `steered` is false, none is running."""
    try:
        text = (await request.json())["text"]
    except (ValueError, KeyError, TypeError):
        return JSONResponse({"detail": 'Send JSON such as {"text": "Use pytest."}.'}, 422)
    try:
        return JSONResponse({"steered": await asteer({"configurable": request.path_params}, text)})
    except ACPError as error:
        return JSONResponse({"detail": str(error)}, 422)


app = Starlette(routes=[Route("/threads/{thread_id}/steer", steer_thread, methods=["POST"])])
