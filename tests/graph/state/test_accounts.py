"""What `stream_mode="updates"` tells a reader."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import SecretStr

from tests.support.graphs import facts, thread


def accounts(graph, given):
    stream = graph.stream(given, thread(), stream_mode="updates", subgraphs=True)
    updates = [item for _, update in stream for item in update.items()]
    return [(name, update["acp_step"]) for name, update in updates if "acp_step" in update]


def test_a_turn_reads_from_prompt_to_answer(placed, add):
    graph, task = placed(tools=[add]), '[[call add {"a": 1, "b": 2}]] [[run ls]] [[say Done.]]'

    told = accounts(graph, {"messages": task})
    told += accounts(graph, Command(resume={"type": "approve", "who": "Ada"}))

    state = graph.get_state(thread()).values
    session = {"session_id": facts(state)["session_id"], "session": "started", "turn": 1}
    assert told == [
        ("resolve_prompt", {"agent": "scripted", "sends": "the unseen messages"}),
        ("open_session", session | {"sent": [task]}),
        ("prompt", {"calls": ["add"]}),
        ("tools", {"tool": "add", "result": "3"}),
        ("prompt", {"question": "scripted asks to run:\nls"}),
        ("ask", {"decision": "approve", "about": 'Bash {"command": "ls"}', "who": "Ada"}),
        ("prompt", {"answer": "Done.", "stop_reason": "end_turn"}),
        ("collect", {"wrote": ["messages"]}),
    ]
    assert list(state) == ["messages"]
    assert dict(accounts(graph, {"messages": "Next"}))["open_session"]["session"] == "warm"


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_an_account_is_in_no_state_and_no_checkpoint(node, durability):
    graph = node(checkpointer=(saver := InMemorySaver()))

    for given in ({"messages": "[[run ls]]"}, Command(resume="approve")):
        states = graph.stream(given, thread(), stream_mode="values", durability=durability)
        assert "acp_step" not in str(list(states))
    saved = [(each.checkpoint["channel_values"], each.pending_writes) for each in saver.list(None)]
    assert "acp_turn" in str(saved) and "acp_step" not in str(saved)


def test_an_account_is_short_and_masked(node):
    secret = "hunter2-hunter2-hunter2"
    graph = node(prompt=f"{secret} [[big 9000]] {'x' * 9000}", env={"KEY": SecretStr(secret)})

    told = str(accounts(graph, {}))

    assert len(told) < 1500 and "more characters" in told and secret not in told
