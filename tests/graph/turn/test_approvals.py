"""Between a question and its answer: the turn is parked, or lost and taken up again."""

import json

import pytest
from langgraph.types import RetryPolicy

from langgraph_acp import ACPPool
from tests.support.graphs import answer, embed, say, thread
from tests.support.person import APPROVE, APPROVE_TURN, asks, decisions, reply, shown
from tests.support.waiting import eventually


def test_a_parked_turn_takes_the_answer_where_it_stands(graph, scripted, pool):
    say(graph, "[[run ls]]")
    assert pool.stats().parked == 1

    assert answer(reply(graph, APPROVE)) == "ran: ls"
    assert (len(scripted.pids), len(scripted.prompts)) == (1, 1)


def test_after_park_timeout_the_agent_ends_and_the_answer_still_counts_once(node, scripted):
    with ACPPool(park_timeout=0.2) as pool:
        graph = embed(node(pool=pool))
        say(graph, "[[run ls]] [[run ls]]")
        eventually(lambda: not scripted.alive())

        assert shown(reply(graph, APPROVE)) == "ls"

    assert scripted.ran == ["ls"]
    assert "approved" in scripted.prompts[1] and '"ls"' in scripted.prompts[1]


def test_an_agent_that_died_while_parked_is_resumed(graph, scripted, pool):
    say(graph, "[[run ls]]")
    scripted.kill()
    eventually(lambda: not pool.stats().parked)

    state = reply(graph, APPROVE)

    assert (scripted.ran, decisions(state)) == (["ls"], [("approve", "person")])


def command(text, **more):
    return {"kind": "execute", "title": text, "rawInput": {"command": text, **more}}


def edit(new_text):
    diff = {"type": "diff", "path": "/w/a", "newText": new_text}
    return {"kind": "edit", "title": "Edit", "content": [diff]}


def mcp(name, **arguments):
    return {"name": name, "rawInput": arguments}


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        (command("ls", description="List"), command("ls", description="See"), True),
        (edit("x"), edit("x"), True),
        (command("ls"), command("ls; rm x"), False),
        (command("ls", cwd="/a"), command("ls", cwd="/b"), False),
        (edit("x"), edit("y"), False),
        (mcp("get", id=1), mcp("drop", id=1), False),
        (mcp("post", id=1, description="a"), mcp("post", id=1, description="b"), False),
        ({}, {}, False),
    ],
)
def test_a_late_approval_covers_only_the_same_call(graph, scripted, pool, first, second, is_same):
    say(graph, asks(toolCallId="first", **first))
    pool.close()
    [stored] = scripted.folder.glob("*.session")
    session = json.loads(stored.read_text())
    session["steps"][0]["rest"] = json.dumps({"toolCallId": "second", **second})
    stored.write_text(json.dumps(session))  # as a model may, it asks differently the second time

    state = reply(graph, APPROVE)

    assert (scripted.ran, "__interrupt__" in state) == (["second"] * is_same, not is_same)


def test_an_approval_of_a_withdrawn_request_reaches_the_agent_as_a_note(graph, scripted):
    say(graph, "[[run& ls]] [[wait impatience]] [[abandon]]")
    scripted.open_gate("impatience")
    eventually(lambda: any("result" in frame for frame in scripted.frames()))

    state = reply(graph, APPROVE)

    assert "approved" in scripted.prompts[1]
    assert (answer(state), scripted.ran) == ("ok", [])


def test_new_input_cancels_the_turn_with_its_question_and_scope(placed, scripted, meanwhile):
    graph = placed()
    say(graph, "token-a [[edit a]] [[run rm x]]")
    reply(graph, APPROVE_TURN)
    meanwhile()

    assert shown(say(graph, "[[edit b]] [[recall]]")) == "edit b"
    assert answer(reply(graph, APPROVE)) == "recall: token-a"
    assert scripted.ran == ["edit a", "edit b"]
    assert "session/cancel" in scripted.methods and "not approved" in scripted.prompts[1]


def test_an_unused_late_approval_ends_with_its_turn(graph, scripted, pool):
    say(graph, "[[run& rm x]] [[run& ls]]")
    pool.close()
    [stored] = scripted.folder.glob("*.session")
    session = json.loads(stored.read_text())
    stored.write_text(json.dumps(session | {"steps": session["steps"][1:]}))
    assert shown(reply(graph, APPROVE)) == "ls"

    assert shown(say(graph, "[[run rm x]]")) == "rm x"
    assert scripted.ran == []


def test_going_back_to_an_answered_question_does_not_answer_it_again(placed, scripted):
    graph = placed()
    say(graph, "[[run ls]]")
    paused = graph.get_state(thread()).config
    reply(graph, APPROVE)

    assert shown(graph.invoke(None, paused)) == "ls"
    assert scripted.ran == ["ls"]


def test_a_retry_does_not_say_that_a_call_which_ran_has_not(node, scripted, pool):
    graph = embed(node(), retry_policy=RetryPolicy(initial_interval=0.001, jitter=False))
    say(graph, "[[run ls]] [[crash-once 1]] [[say done]]")
    pool.close()

    assert answer(reply(graph, APPROVE)) == "done"
    assert ["has not run" in prompt for prompt in scripted.prompts] == [False, True, False]
