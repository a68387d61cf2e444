"""Which of an agent's words are its answer, and what else an answer may hold."""

import itertools

import pytest
from langchain_core.messages import HumanMessage
from langgraph.graph import MessagesState
from langgraph.pregel._retry import _TimedAttemptScope
from langgraph.types import TimeoutPolicy

from langgraph_acp import ACPNode, acp_subgraph, acp_tool
from tests.support.graphs import embed, say, thread
from tests.support.updates import chunk, own_call, update
from tests.support.waiting import DEADLINE


class Review(MessagesState):
    review: str


def said(content, **fields):
    return update("agent_message_chunk", content=content, **fields)


def test_only_the_last_message_is_the_answer(scripted, pool):
    pieces = [("Let me see.", "a"), ("APPR", "b"), ("OVED", "b")]
    prompt = "".join(said({"type": "text", "text": text}, messageId=key) for text, key in pieces)
    result = ACPNode(scripted.provider, pool=pool).invoke(prompt)
    assert [message.text for message in result.messages] == ["Let me see.", "APPROVED"]
    assert result.message == acp_tool(scripted.provider, pool=pool).invoke(prompt) == "APPROVED"


def test_every_medium_is_a_standard_block_that_another_agent_gets(scripted, pool):
    scripted.configure(audio=True, embeddedContext=True)
    pdf = {"uri": "file:///a.pdf", "blob": "aGk=", "mimeType": "application/pdf"}
    media = [
        {"type": "audio", "data": "aGk=", "mimeType": "audio/wav"},
        {"type": "resource", "resource": {"uri": "file:///a.md", "text": "# A"}},
        {"type": "resource", "resource": pdf},
        {"type": "resource_link", "uri": "file:///b.csv", "name": "B", "mimeType": "text/csv"},
    ]
    graph = embed(acp_subgraph(scripted.provider, pool=pool))
    message = say(graph, "".join(map(said, media)))["messages"][-1]
    assert message.content_blocks == [
        {"type": "audio", "base64": "aGk=", "mime_type": "audio/wav"},
        {"type": "text-plain", "text": "# A", "mime_type": "text/plain", "title": "file:///a.md"},
        {"type": "file", "base64": "aGk=", "mime_type": "application/pdf"}
        | {"extras": {"filename": "a.pdf"}},
        {"type": "file", "url": "file:///b.csv", "mime_type": "text/csv"}
        | {"extras": {"filename": "B"}},
    ]
    passed_on = [message.model_copy(update={"id": "a"}), HumanMessage("?")]
    graph.invoke({"messages": passed_on}, thread(2))
    sent = [block["type"] for block in scripted.frames("session/prompt")[-1]["params"]["prompt"]]
    assert [kind for kind in sent if kind != "text"] == [block["type"] for block in media]


def test_an_answer_with_a_nul_is_saved(scripted, pool, saver):
    graph = embed(acp_subgraph(scripted.provider, pool=pool, output="review"), saver, state=Review)
    say(graph, chunk("a\0b"))
    assert graph.get_state(thread()).values["review"] == "a\ufffdb"


def test_any_call_id_becomes_one_that_model_apis_take(scripted, pool):
    given = ["short_1", "x" * 53, "x" * 54, "functions.read:0"]
    result = ACPNode(scripted.provider, pool=pool).invoke("".join(map(own_call, given)))
    ids = [message.tool_call_id for message in result.messages if message.type == "tool"]
    assert ids == [call["id"] for call in result.tool_calls] and len(set(ids)) == 4
    assert ids[0] == "short_1" and all(len(id_) <= 40 and id_.isidentifier() for id_ in ids)


@pytest.mark.parametrize("entry", ["subgraph", "node", "tool"])
async def test_any_update_is_a_heartbeat(scripted, pool, entry, monkeypatch):
    """The agent goes on from a thought only once LangGraph has had one more heartbeat."""
    beats, touch = itertools.count(), _TimedAttemptScope.touch
    monkeypatch.setattr(
        _TimedAttemptScope, "touch", lambda scope: touch(scope) or scripted.open_gate(next(beats))
    )

    async def through_a_tool(state):
        await acp_tool(scripted.provider, pool=pool).ainvoke(state["messages"][-1].text)

    kinds = {"subgraph": acp_subgraph, "node": ACPNode}
    node = kinds[entry](scripted.provider, pool=pool) if entry in kinds else through_a_tool
    graph = embed(node, timeout=TimeoutPolicy(idle_timeout=DEADLINE, refresh_on="heartbeat"))
    thoughts = "".join(f"[[think hm]] [[wait {beat}]]" for beat in range(25))
    await graph.ainvoke({"messages": f"{thoughts} [[mark end]] [[say a]]"}, thread())
    assert scripted.reached("end")


def test_an_id_that_is_not_even_equal_to_itself_loses_no_image(scripted, pool):
    image = {"type": "image", "data": "aGk=", "mimeType": "image/png"}
    prompt = said({"type": "text", "text": "Look."}, messageId=float("nan")) + said(image)
    [message] = ACPNode(scripted.provider, pool=pool).invoke(prompt).messages
    assert [block["type"] for block in message.content_blocks] == ["text", "image"]
