"""What `compat/state.py` relies on, tried in a plain graph. Each test fails when that moves."""

from dataclasses import dataclass

from langchain_core.messages import AIMessage
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command

from langgraph_acp.compat.parent import Parent
from langgraph_acp.compat.state import attributes, plain_writes, read_state, tool_node_input
from tests.support.graphs import embed, say
from tests.support.probes import seen_by


def test_state_is_read_and_previewed_through_the_channels():
    def look(config):
        preview = Parent.of(config).preview([("messages", [AIMessage("more")])])
        return preview, read_state(config, ["messages"])

    texts = [[message.text for message in state["messages"]] for state in seen_by(look)]
    assert texts == [["hi", "more"], ["hi"]]


def test_a_graph_is_made_again_from_its_attributes():
    graph = embed(lambda state: {"messages": "ok"})

    assert len(say(type(graph)(**attributes(graph)), "hi")["messages"]) == 2


def test_a_commands_update_is_read_as_pairs():
    @dataclass
    class Update:
        count: int

    assert list(plain_writes(Command(update=Update(1)))) == [("count", 1)]


def test_a_tool_node_takes_one_call_with_a_state():
    def peek(runtime: ToolRuntime):
        """Read the state."""
        return runtime.state["word"]

    call = {"type": "tool_call", "id": "a", "name": "peek", "args": {}}
    given = tool_node_input(call, {"word": "here"})

    assert seen_by(lambda _: ToolNode([peek]).invoke(given))["messages"][0].text == "here"
