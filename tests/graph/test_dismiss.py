"""`Command(goto=END)`, which a chat UI sends to close a question without an answer."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END
from langgraph.types import Command

from langgraph_acp import steer
from tests.support.graphs import answer, say, thread
from tests.support.person import reply


@pytest.mark.parametrize("output_mode", ["last_message", "full_history"])
async def test_the_question_is_closed_and_the_thread_goes_on(node, scripted, output_mode):
    graph = node(checkpointer=InMemorySaver(), output_mode=output_mode)
    is_full = output_mode == "full_history"
    say(graph, "token-a")
    say(graph, "[[run rm a]]")

    if is_full:  # as a server passes it on
        state = await graph.ainvoke(Command(goto=[END]), graph.get_state(thread()).config)
    else:
        state = graph.invoke(Command(goto=END), thread())

    assert [m.type for m in state["messages"][2:]] == ["human", *["ai", "tool"] * is_full]
    assert "__interrupt__" not in state and not graph.get_state(thread()).tasks
    assert not steer(thread(), "Too late.")
    assert reply(graph, "approve") == state == graph.invoke(Command(goto=END), thread())
    assert answer(say(graph, "[[recall]]")) == "recall: token-a" and scripted.ran == []
