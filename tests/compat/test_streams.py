"""The four ways to run, and what each stream carries."""

import json

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_acp import acp_subgraph
from langgraph_acp.compat.streams import mark_as_streamed, streams_protocol_events
from tests.support.graphs import answer, embed, say, thread
from tests.support.probes import Probe


@pytest.fixture(params=["stream", "astream"])
def streamed(request):
    async def run(graph, text, **options):
        chunks = getattr(graph, request.param)({"messages": text}, thread(), **options)
        return list(chunks) if request.param == "stream" else [chunk async for chunk in chunks]

    return run


@pytest.mark.parametrize("is_embedded", [True, False])
async def test_tokens_come_once_under_the_answers_id(scripted, pool, streamed, is_embedded):
    node = acp_subgraph(scripted.provider, pool=pool, checkpointer=InMemorySaver(), name="agent")
    graph = embed(node) if is_embedded else node
    parts = await streamed(graph, "[[stream 3]]", stream_mode="messages", subgraphs=True)
    message = graph.get_state(thread()).values["messages"][-1]
    assert [(chunk.text, chunk.id, chunk.name) for _, (chunk, _) in parts] == [
        (text, message.id, "agent") for text in ("c0 ", "c1 ", "c2 ")
    ]


def test_a_token_arrives_while_the_turn_still_runs(scripted, pool):
    graph = acp_subgraph(scripted.provider, pool=pool)
    texts = []
    for chunk, _ in graph.stream(
        {"messages": "[[say a]] [[wait go]] [[say b]]"}, stream_mode="messages"
    ):
        texts.append(chunk.text)
        scripted.open_gate("go")
    assert texts == ["a", "b"]


async def test_without_subgraphs_the_whole_answer_comes_once(scripted, pool, streamed):
    graph = embed(acp_subgraph(scripted.provider, pool=pool))
    parts = await streamed(graph, "[[stream 3]]", stream_mode=["messages", "custom"])
    assert [(mode, data[0].text) for mode, data in parts] == [("messages", "c0 c1 c2 ")]


async def test_custom_events_are_plain_and_in_order(scripted, pool, streamed):
    plan = {"sessionUpdate": "plan", "entries": []}
    usage = {"sessionUpdate": "usage_update", "used": 1, "size": 2}
    updates = "".join(
        f"[[update {json.dumps(u)}]]" for u in (plan, usage, {"sessionUpdate": "new"})
    )
    graph = acp_subgraph(scripted.provider, permissions="allow", pool=pool)
    events = await streamed(
        graph, f"[[think hm]] {updates} [[run ls]] [[say done]]", stream_mode="custom"
    )
    assert json.loads(json.dumps(events)) == events
    assert [e["type"].removeprefix("acp.") for e in events if e["type"] != "acp.tool.updated"] == [
        *("session.starting", "session.started"),
        *("thought.delta", "plan.updated", "usage.updated", "raw"),
        *("tool.started", "permission.requested", "permission.resolved", "tool.completed"),
        *("message.delta", "prompt.completed"),
    ]


async def test_replayed_history_is_an_event_and_no_part_of_the_answer(scripted, pool, streamed):
    scripted.configure(resume=False, load=True)
    graph = acp_subgraph(scripted.provider, pool=pool, checkpointer=InMemorySaver())
    say(graph, "[[say long ago]]")
    pool.close()
    parts = await streamed(graph, "[[say today]]", stream_mode=["custom", "messages"])
    events = {event["type"]: event for mode, event in parts if mode == "custom"}
    assert "long ago" in json.dumps(events["acp.history.replayed"])
    assert "acp.session.resumed" in events
    assert [data[0].text for mode, data in parts if mode == "messages"] == ["today"]
    assert answer(graph.get_state(thread()).values) == "today"


async def test_astream_events_gives_tokens_and_the_parent_only_the_answer(scripted, pool):
    graph = embed(acp_subgraph(scripted.provider, pool=pool))
    events = [event async for event in graph.astream_events({"messages": "[[stream 2]]"}, thread())]
    tokens = [e["data"]["chunk"].text for e in events if e["event"] == "on_chat_model_stream"]
    assert tokens == ["c0 ", "c1 "]
    assert [m.text for m in events[-1]["data"]["output"]["messages"]] == ["[[stream 2]]", "c0 c1 "]


async def test_the_second_version_of_the_output_works_too(scripted, pool):
    node = acp_subgraph(scripted.provider, pool=pool)
    for graph in (node, embed(node)):
        assert (
            answer((await graph.ainvoke({"messages": "hi"}, thread(), version="v2")).value) == "ok"
        )


def test_a_message_that_is_marked_as_streamed_is_not_sent_again():
    def node(state, config):
        mark_as_streamed(config, ["old"])
        return {"messages": [AIMessage("a", id="old"), AIMessage("b", id="new")]}

    chunks = embed(node).stream({"messages": []}, thread(), stream_mode="messages")

    assert [message.id for message, _ in chunks] == ["new"]


@pytest.mark.filterwarnings("ignore:.*(beta|experimental|deprecated)")
def test_a_protocol_stream_is_told_from_a_plain_one():
    graph = embed(probe := Probe(streams_protocol_events))

    list(graph.stream({"messages": "hi"}, thread(), stream_mode="messages"))
    list(graph.stream_events({"messages": "hi"}, thread(), version="v3"))

    assert probe.seen == [False, True]
