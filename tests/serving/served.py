"""Graphs on the scripted agent, for a server to import. SERVED_FOLDER says where they work."""

import logging
import os
import time
from pathlib import Path

from blockbuster import BlockingError
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from pydantic import BaseModel

from langgraph_acp import (
    ACPChanges,
    ACPContext,
    ACPNode,
    PermissionPolicy,
    PermissionRule,
    PrivateCopy,
    TrackedFolder,
    acp_subgraph,
    acp_tool,
)
from tests.support.graphs import embed
from tests.support.scripted import Scripted
from tests.support.workspaces import shell_agent

FOLDER = Path(os.environ["SERVED_FOLDER"])
AGENT = Scripted(FOLDER / "scripted").provider
WITH_MODELS = Scripted(FOLDER / "scripted-models", options={"model": ["small", "large"]}).provider
HTTP_AGENT = Scripted(FOLDER / "scripted-http", mcp_acp=False, mcp_http=True).provider
WORK = FOLDER / "work"


def log_blocking_calls():
    """The server's detector only raises, so a call inside an `except` would go unseen."""
    initialise = BlockingError.__init__

    def initialise_and_log(self, call):
        logging.getLogger(__name__).error("Blocking call to %s", call, stack_info=True)
        initialise(self, call)

    BlockingError.__init__ = initialise_and_log


log_blocking_calls()


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


class Verdict(BaseModel):
    passed: bool


async def call_as_function(state):
    result = await ACPNode(AGENT, cwd=WORK)(state["messages"][-1].text)
    return {"messages": AIMessage(result.message)}


def delegate(state):
    call = {"name": "scripted", "args": {"task": state["messages"][-1].text}, "id": "call-1"}
    return {"messages": AIMessage("", tool_calls=[call])}


async def block_the_loop(state):
    time.sleep(0.01)


alone = acp_subgraph(AGENT)
steps = acp_subgraph(AGENT, cwd=WORK, output_mode="full_history")
configurable = acp_subgraph(WITH_MODELS, cwd=WORK, context_schema=ACPContext)
embedded = embed(acp_subgraph(AGENT, cwd=WORK), False)
embedded_steps = embed(acp_subgraph(AGENT, cwd=WORK, output_mode="full_history"), False)
equipped = acp_subgraph(
    AGENT,
    cwd=WORK,
    tools=[add],
    permissions=PermissionPolicy(
        [
            PermissionRule("deny", paths="**/.env"),
            PermissionRule("allow", kind="edit", paths="src/**"),
            PermissionRule("allow", command="git status"),
        ]
    ),
)
over_http = acp_subgraph(HTTP_AGENT, cwd=WORK, tools=[add])
typed = acp_subgraph(AGENT, cwd=WORK, response_format=Verdict)
function = embed(call_as_function, False)
supervisor = (
    StateGraph(MessagesState)
    .add_sequence([delegate, ("tools", ToolNode([acp_tool(AGENT, cwd=WORK)]))])
    .add_edge(START, "delegate")
    .compile()
)
blocks = embed(block_the_loop, False)


SHELL = shell_agent(FOLDER / "scripted")
tracked = acp_subgraph(SHELL, cwd=FOLDER / "project", workspace=TrackedFolder())
in_copy = ACPNode(SHELL, cwd=FOLDER / "project", workspace=PrivateCopy(), session="reuse")


async def work_and_apply(state):
    changes = ACPChanges.of((await in_copy(state)).changes.total.ref)
    async with changes.open() as folder:
        await changes.aapply(WORK)
        return {"messages": AIMessage(f"{sorted(changes.files)} in {folder.name}")}


copied = embed(work_and_apply, False)
