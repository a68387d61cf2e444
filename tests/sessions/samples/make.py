"""Saves threads with a binding and an open question. usage: python -m tests.sessions.samples.make

Run it once for each new format. It writes only the samples that are missing, since an earlier
format's sample must never change.
"""

import dataclasses
import json
import operator
import tempfile
from pathlib import Path
from typing import Annotated

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, message_to_dict
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command, Send

from langgraph_acp import ACPNode, ACPPool, acp_subgraph, acp_tool
from langgraph_acp.sessions.stored import FORMAT
from tests.support.chats import prune
from tests.support.graphs import embed, say, thread
from tests.support.scripted import Scripted


def as_node(agent, saver, **options):
    return embed(acp_subgraph(agent, **options), saver)


def as_inner_call(agent, saver, **options):
    node = ACPNode(agent, session="reuse", permissions="ask", **options)
    return embed(lambda state: {"messages": node.invoke(state).messages[-1]}, saver)


def as_tool(agent, saver, **options):
    def model(state):
        task, number = state["messages"][-1].text, len(state["messages"])
        call = {"id": f"call-{number}", "name": "coder", "args": {"task": task}}
        return {"messages": AIMessage("", tool_calls=[call])}

    tools = ToolNode([acp_tool(agent, name="coder", session="reuse", **options)])
    builder = StateGraph(MessagesState).add_sequence([model, ("tools", tools)])
    return builder.add_edge(START, "model").compile(saver)


def as_send(agent, saver, **options):
    builder = StateGraph(MessagesState).add_node("agent", acp_subgraph(agent, **options))
    builder.add_conditional_edges(
        START, lambda s: [Send("agent", {"messages": s["messages"][-1:]})]
    )
    return builder.compile(saver)


class Labelled(MessagesState):
    labels: Annotated[list[str], operator.add]


@tool
def label(name: str, runtime: ToolRuntime) -> Command:
    """Label the ticket."""
    done = ToolMessage("Labelled", tool_call_id=runtime.tool_call_id)
    return Command(update={"labels": [name], "messages": [done]})


def with_tools(agent, saver, **options):
    builder = StateGraph(Labelled).add_node("agent", acp_subgraph(agent, tools=[label], **options))
    return builder.add_edge(START, "agent").compile(saver)


# "decided" is a node whose question was approved, in a run that failed before the agent had that.
# In "writes", a tool has updated the state before the question.
SHAPES = {
    "node": as_node,
    "inner-call": as_inner_call,
    "tool": as_tool,
    "send": as_send,
    "decided": as_node,
    "writes": with_tools,
}


def build(shape, scripted, pool, saver):
    return SHAPES[shape](scripted.provider, saver, pool=pool, cwd="/")


def path_of(number, shape):
    return Path(__file__).with_name(f"format-{number}-{shape}.json".replace("-node", ""))


def as_json(value):
    if isinstance(value, BaseMessage):
        return {"$message": message_to_dict(value)}
    if isinstance(value, Send):
        return {"$send": [value.node, value.arg]}
    if isinstance(value, Exception):
        return repr(value)
    return {"$interrupt": dataclasses.asdict(value)}


def make(shape):
    saver = InMemorySaver()
    with tempfile.TemporaryDirectory() as folder, ACPPool() as pool:
        graph = build(shape, scripted := Scripted(folder), pool, saver)
        say(graph, "token-a [[say hello]]")
        labelling = '[[call label {"name": "bug"}]] ' if shape == "writes" else ""
        say(graph, f"token-b {labelling}[[run deploy]] [[recall]]")
        if shape == "decided":
            pool.close()
            scripted.configure(crash_on={"start": 1})
            try:
                graph.invoke(Command(resume={"type": "approve"}), thread())
            except ConnectionError:
                pool.close()
        sessions = [json.loads(path.read_text()) for path in Path(folder).glob("*.session")]
    prune(saver)
    [session] = [session for session in sessions if session["steps"]]
    sample = {"session": session, "checkpoints": [saved._asdict() for saved in saver.list(None)]}
    path_of(FORMAT, shape).write_text(json.dumps(sample, indent=1, default=as_json) + "\n")


if __name__ == "__main__":
    for shape in SHAPES:
        if not path_of(FORMAT, shape).exists():
            make(shape)
