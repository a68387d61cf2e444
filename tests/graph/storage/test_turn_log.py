import gc
import json
import operator
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command

from langgraph_acp import ACPSessionError, acp_tool
from tests.support.chats import prune, stored_bytes
from tests.support.graphs import answer, embed, facts, say, thread
from tests.support.person import APPROVE, REJECT, decisions, reply


def restart(pool):
    pool.close()
    gc.collect()  # so that the log is no longer in memory


@pytest.mark.parametrize("verdict", [APPROVE, REJECT | {"message": "[[say No.]]"}])
def test_a_turn_stores_in_step_with_its_questions(node, verdict):
    def stored(count):
        graph = embed(node(output_mode="full_history"), saver := InMemorySaver())
        say(graph, "".join(f"[[run {number} {'x' * 300}]]" for number in range(count)))
        for _ in range(count):
            state = reply(graph, verdict)
        assert len(facts(state)["permissions"]) == len(facts(state)["tool_calls"]) == count
        return stored_bytes(saver)

    assert stored(24) < 4.2 * stored(6)


class Notes(MessagesState):
    notes: Annotated[list, operator.add]


def note(text: str, runtime: ToolRuntime):
    """Add a note, numbered by those before it."""
    done = ToolMessage("Noted.", tool_call_id=runtime.tool_call_id)
    return Command(update={"messages": [done], "notes": [f"{len(runtime.state['notes'])} {text}"]})


def noting(text):
    return f"[[call note {json.dumps({'text': text})}]]"


def test_a_turn_stores_in_step_with_what_its_tools_write(node):
    def stored(count):
        graph = embed(node(tools=[note]), saver := InMemorySaver(), state=Notes)
        assert len(say(graph, noting("x" * 3000) * count)["notes"]) == count
        return stored_bytes(saver)

    assert stored(24) < 4.2 * stored(6)


def test_tools_writes_outlast_restarts_and_pruning(node, pool):
    graph = embed(node(tools=[note]), saver := InMemorySaver(), state=Notes)
    say(graph, f"{noting('a')} {noting('b')} [[run ls]]")
    restart(pool)
    prune(saver, "1")

    assert reply(graph, REJECT | {"message": noting("c")})["notes"] == ["0 a", "1 b", "2 c"]


def test_tools_writes_are_kept_once_when_an_agent_that_is_a_tool_fails(scripted, pool):
    task = f"{noting('a')} {noting('b')} {noting('c')} [[exit 3 out of memory]]"
    call = {"id": "1", "name": "scripted", "args": {"task": task}}
    graph = embed(ToolNode([acp_tool(scripted.provider, tools=[note], pool=pool)]), state=Notes)

    state = graph.invoke({"messages": [AIMessage("", tool_calls=[call])]}, thread())

    assert (state["notes"], state["messages"][-1].status) == (["0 a", "1 b", "2 c"], "error")


def test_a_turn_is_whole_after_restarts_and_pruning(node, pool):
    graph = embed(node(), saver := InMemorySaver())
    say(graph, "[[run a]] [[run b]] [[run c]]")
    for verdict in (APPROVE, APPROVE, REJECT):
        restart(pool)
        prune(saver, "1")
        state = reply(graph, verdict)

    assert [made for made, _ in decisions(state)] == ["approve", "approve", "reject"]
    assert [call["title"] for call in facts(state)["tool_calls"]][:2] == ["a", "b"]


def test_a_lost_log_is_an_error_and_a_new_message_goes_on(node, pool):
    graph = embed(node(), saver := InMemorySaver())
    say(graph, "[[run a]] [[run b]]")
    reply(graph, APPROVE)
    restart(pool)
    for key in [key for key in saver.writes if key[1].startswith("acp-ledger")]:
        del saver.writes[key]

    with pytest.raises(ACPSessionError, match="Send a new message"):
        graph.invoke(None, thread())

    assert answer(say(graph, "[[say on]]")) == "on"
