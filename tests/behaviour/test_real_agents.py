"""The main job, on real Claude and Codex."""

import json

import psutil
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_acp import ACPAuthError, ACPNode, acp_subgraph
from tests.support.graphs import answer, embed, facts, say, thread

pytestmark = pytest.mark.parametrize("agent", ["claude", "codex"])


def test_a_thread_remembers_warm_and_cold_and_another_knows_nothing(lab, pool, workdir, agent):
    graph = embed(acp_subgraph(lab.use(agent), cwd=workdir, pool=pool))
    first = say(graph, "token-a [[say noted]]")
    assert answer(first) == "noted"
    assert answer(say(graph, "token-b [[recall]]")) == "recall: token-a token-b"
    pool.close()
    third = say(graph, "[[recall]]")
    assert answer(third) == "recall: token-a token-b"
    assert (facts(third)["session_id"], facts(third)["turn"]) == (facts(first)["session_id"], 3)
    assert answer(say(graph, "[[recall]]", "other")) == "recall:"


def test_two_nodes_in_one_thread_do_not_share(lab, pool, workdir, agent):
    builder = StateGraph(MessagesState)
    for name in ("left", "right"):
        prompt = f"token-{name} [[recall]]"
        builder.add_node(name, acp_subgraph(lab.use(agent), prompt=prompt, cwd=workdir, pool=pool))
    builder.add_edge(START, "left").add_edge("left", "right")
    graph = builder.compile(InMemorySaver())
    say(graph, "go")
    left, right = say(graph, "go")["messages"][-2:]
    assert (left.name, left.text) == ("left", "recall: token-left token-left")
    assert (right.name, right.text) == ("right", "recall: token-right token-right")


@pytest.mark.parametrize(("permissions", "written"), [("allow", ["made"]), ("deny", [])])
def test_a_file_is_written_only_if_allowed(lab, pool, workdir, agent, permissions, written):
    node = acp_subgraph(lab.use(agent), permissions=permissions, cwd=workdir, pool=pool)
    assert answer(say(embed(node), "[[insist touch made]]")).startswith("result:")
    assert [path.name for path in workdir.iterdir()] == written


async def test_it_streams_tokens_under_the_id_of_the_answer(lab, pool, workdir, agent):
    graph = embed(acp_subgraph(lab.use(agent), cwd=workdir, pool=pool))
    stream = graph.astream(
        {"messages": "[[stream 5 0.01]]"}, thread(), stream_mode="messages", subgraphs=True
    )
    chunks = [chunk async for _, (chunk, _) in stream]
    message = (await graph.aget_state(thread())).values["messages"][-1]
    assert len(chunks) > 1
    assert "".join(chunk.text for chunk in chunks) == message.text == "c0 c1 c2 c3 c4 "
    assert {chunk.id for chunk in chunks} == {message.id}


async def test_one_call_returns_a_result(lab, pool, workdir, agent):
    result = await ACPNode(agent=lab.use(agent), cwd=workdir, pool=pool)("Review this change")
    assert (result.message, result.agent, result.stop_reason) == ("ok", agent, "end_turn")
    assert "Review this change" in json.dumps(lab.model.requests)


@pytest.mark.usefixtures("own_watchdog")
def test_no_sign_in_says_how_to_sign_in(lab, pool, workdir, monkeypatch, agent):
    lab.use(agent)
    key = {"claude": "ANTHROPIC_API_KEY", "codex": "OPENAI_API_KEY"}[agent]
    monkeypatch.delenv(key)
    (lab.home / ".codex" / "config.toml").unlink(missing_ok=True)
    graph = embed(acp_subgraph(agent, cwd=workdir, pool=pool))
    before = set(psutil.Process().children(recursive=True))
    with pytest.raises(ACPAuthError, match=key):
        say(graph, "hello")
    assert set(psutil.Process().children(recursive=True)) <= before
    assert [m.text for m in graph.get_state(thread()).values["messages"]] == ["hello"]
