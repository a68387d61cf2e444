"""Several requests at once, and requests at odd times."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from pydantic import ValidationError

from tests.support.graphs import answer, embed, facts, say, thread
from tests.support.person import APPROVE, REJECT, reply, shown
from tests.support.scripted import heard
from tests.support.waiting import eventually


def test_three_requests_at_once_each_get_their_own_decision(placed, scripted, meanwhile):
    graph = placed()
    state, seen = say(graph, "[[run& a]] [[run& b]] [[run& c]]"), []

    for decision in (APPROVE, REJECT, APPROVE):
        seen.append(shown(state))
        meanwhile()
        state = reply(graph, decision)

    assert (seen, sorted(scripted.ran)) == (["a", "b", "c"], ["a", "c"])
    assert "__interrupt__" not in state


def test_two_identical_requests_need_two_answers(graph, scripted):
    say(graph, "[[run& a]] [[run& a]]")

    assert shown(reply(graph, APPROVE)) == "a"
    assert answer(reply(graph, REJECT)) == "ran: a\nrejected: a"


def side_by_side(node, checkpointer=None):
    builder = StateGraph(MessagesState)
    for name in ("x", "y"):
        builder.add_node(name, node(prompt=f"[[run {name}1]] [[run {name}2]]"))
        builder.add_edge(START, name)
    return builder.compile(checkpointer)


@pytest.fixture(params=["root", "nested"])
def parallel(request, node):
    is_root = request.param == "root"
    return side_by_side(node, InMemorySaver()) if is_root else embed(side_by_side(node))


def open_questions(state):
    return {each.value["args"]["command"]: each.id for each in state["__interrupt__"]}


def test_parallel_nodes_each_get_their_own_decision(parallel, scripted, meanwhile):
    ids = open_questions(say(parallel, "go"))
    assert set(ids) == {"x1", "y1"}
    with pytest.raises(RuntimeError, match="multiple pending interrupts"):
        reply(parallel, APPROVE)
    meanwhile()

    ids = open_questions(reply(parallel, {ids["y1"]: APPROVE}))
    assert set(ids) == {"x1", "y2"}
    ids = open_questions(reply(parallel, {ids["x1"]: REJECT, ids["y2"]: REJECT}))
    assert set(ids) == {"x2"}
    state = reply(parallel, APPROVE)

    assert scripted.ran == ["y1", "x2"]
    assert sorted(message.name for message in state["messages"][1:]) == ["x", "y"]


def test_a_malformed_answer_beside_a_right_one_loses_neither_question(parallel, scripted):
    ids = open_questions(say(parallel, "go"))
    with pytest.raises(ValidationError):
        reply(parallel, {ids["x1"]: APPROVE, ids["y1"]: "yes"})

    state = parallel.invoke(None, thread())
    assert "y1" in open_questions(state) and "y1" not in scripted.ran
    while "__interrupt__" in state:
        state = reply(parallel, dict.fromkeys(open_questions(state).values(), APPROVE))

    assert sorted(scripted.ran) == ["x1", "x2", "y1", "y2"]


def test_updates_are_read_and_kept_while_a_request_is_open(graph, scripted):
    say(graph, "[[run& ls]] [[wait go]] [[stream 3000]] [[mark written]] [[join]] [[say done]]")
    scripted.open_gate("go")
    eventually(lambda: scripted.reached("written"))  # far more than a pipe holds

    stream = graph.stream(Command(resume=APPROVE), thread(), stream_mode="custom", subgraphs=True)
    text = "".join(event["text"] for _, event in stream if event["type"] == "acp.message.delta")

    assert text == "".join(f"c{n} " for n in range(3000)) + "done"


@pytest.mark.parametrize(
    ("permissions", "ran"),
    [
        ("ask", []),
        ("allow", ["ls"]),
        (lambda request: "allow" if request.command == "ls" else "deny", ["ls"]),
        (lambda request: 1 / 0, []),
    ],
)
def test_the_policy_answers_a_request_after_the_turn(node, scripted, caplog, permissions, ran):
    graph = embed(node(permissions=permissions))
    late = f"[[wait over]] [[say stray]] [[run ls]] {heard('read')}"
    say(graph, f"[[say one]] [[late]] {late}")
    scripted.open_gate("over")
    eventually(lambda: scripted.reached("read"))

    state = say(graph, "[[say two]]")

    assert (scripted.ran, len(scripted.pids)) == (ran, 1)
    assert (answer(state), facts(state)["tool_calls"]) == ("two", [])
    assert ("allowed" if ran else "denied") in caplog.text
