"""Real agents that did not store a turn, or whose model refused one."""

import pytest
from langchain_core.messages import HumanMessage, RemoveMessage

from langgraph_acp import ACPPromptError, acp_subgraph
from tests.support.chats import names
from tests.support.graphs import answer, embed, facts, say, thread


@pytest.fixture
def graph(agent, lab, pool, workdir):
    return embed(acp_subgraph(lab.use(agent), pool=pool, cwd=workdir))


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_turn_that_was_not_stored_is_told_again(graph, lab, pool):
    session_id = facts(say(graph, "token-a [[say ok]]"))["session_id"]
    pool.close()
    [file] = lab.home.rglob(f"*{session_id}.jsonl")
    stored = file.read_bytes()
    assert facts(say(graph, "token-b [[say ok]]"))["session_id"] == session_id
    pool.close()
    file.write_bytes(stored)  # as a full disk would have left it

    assert names(answer(say(graph, "[[recall]]"))) == ["a", "b"]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_the_thread_goes_on_without_a_message_that_was_too_long(graph):
    say(graph, "token-a [[say ok]]")
    with pytest.raises(ACPPromptError, match=r"[Rr]emove.*`messages`"):
        graph.invoke({"messages": HumanMessage("token-b [[too-long]]", id="b")}, thread())

    messages = [RemoveMessage("b"), HumanMessage("token-c [[recall]]")]

    assert names(answer(graph.invoke({"messages": messages}, thread()))) == ["a", "c"]


@pytest.mark.parametrize("agent", ["gemini"])
def test_a_first_turn_that_the_loop_guard_took_back_is_told_again(graph, pool):
    say(graph, f"token-a [[say {'x' * 20_000}]]")
    pool.close()

    assert names(answer(say(graph, "token-b [[recall]]"))) == ["a", "b"]
