"""Small graphs and shorthands that many tests share."""

from typing import Annotated, TypedDict

from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import _messages_delta_reducer


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(_messages_delta_reducer, snapshot_frequency=1000)]


def embed(node, checkpointer=None, *, name="agent", state=MessagesState, **node_options):
    """A parent graph whose only node is `node`. `checkpointer=False` leaves it without one."""
    builder = StateGraph(state)
    builder.add_node(name, node, **node_options)
    builder.add_edge(START, name)
    return builder.compile(InMemorySaver() if checkpointer is None else checkpointer or None)


def thread(thread_id="1", **config):
    return {"configurable": {"thread_id": thread_id}, **config}


def say(graph, text, thread_id="1", **options):
    """Send one message, and return the state."""
    return graph.invoke({"messages": [("user", text)]}, thread(thread_id), **options)


def answer(state):
    return state["messages"][-1].text


def facts(state):
    return state["messages"][-1].response_metadata["acp"]


def question(state):
    """The one pending interrupt."""
    [interrupt] = state["__interrupt__"]
    return interrupt
