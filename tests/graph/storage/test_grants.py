"""The answer `{"type": "approve", "scope": "thread"}`."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_acp import ACPPool, PermissionPolicy, PermissionRule
from tests.support.graphs import embed, facts, question, say, thread
from tests.support.person import REJECT, asks, decisions, reply, shown

ALWAYS = {"type": "approve", "scope": "thread", "who": "Ana"}


def test_it_approves_that_command_later_and_no_other(placed, meanwhile, scripted):
    graph = placed()
    say(graph, "[[run pytest]] [[run pytest]] [[run deploy]]")
    meanwhile()
    assert shown(reply(graph, ALWAYS)) == "deploy"
    reply(graph, REJECT)

    state = say(graph, "[[run pytest]]")

    assert (decisions(state), facts(state)["permissions"][0]["who"]) == (
        [("approve", "scope")],
        "Ana",
    )
    assert shown(say(graph, "[[run pytest -x]]")) == "pytest -x"
    assert shown(say(graph, "[[run pytest]]", "other")) == "pytest"
    assert scripted.ran == ["pytest"] * 3


@pytest.mark.parametrize("session", ["reuse", "new"])
def test_it_outlasts_a_restart_and_a_rewind_takes_it_back(node, saver, session):
    graph = embed(node(session=session, prompt=lambda s: s["messages"][-1].text), saver)
    say(graph, "Hello")
    before = graph.get_state(thread()).config
    say(graph, "[[run pytest]]")
    reply(graph, ALWAYS)
    after = graph.get_state(thread()).config

    with ACPPool() as pool:
        graph = embed(node(session=session, prompt="[[run pytest]]", pool=pool), saver)
        assert decisions(say(graph, "Again")) == [("approve", "scope")]
        assert shown(graph.invoke({"messages": "Back"}, before)) == "pytest"
        reply(graph, REJECT)
        assert shown(say(graph, "On that branch")) == "pytest"
        assert decisions(graph.invoke({"messages": "Forth"}, after)) == [("approve", "scope")]


def test_a_late_turn_does_not_read_back_to_the_approval(node, saver):
    graph, read, get = embed(node(), saver), [], saver.get_tuple
    say(graph, "Hello")
    before = graph.get_state(thread()).config
    say(graph, "[[run pytest]]")
    reply(graph, ALWAYS)
    for _ in range(12):
        say(graph, "[[run pytest]]")
    saver.get_tuple = lambda config: read.append(config) or get(config)

    state = say(graph, "[[run pytest]]")

    assert len(read) < 12 and facts(state)["permissions"][0]["who"] == "Ana"
    graph.invoke({"messages": "Back"}, before)
    assert shown(say(graph, "[[run pytest]]")) == "pytest"


def test_it_covers_edits_of_that_file_while_the_path_leads_there(graph, workdir, tmp_path):
    say(graph, "[[edit a.py]]")
    reply(graph, ALWAYS)
    assert decisions(say(graph, "[[edit a.py]]")) == [("approve", "scope")]
    assert shown(say(graph, "[[edit b.py]]")) == "edit b.py"

    (workdir / "a.py").symlink_to(tmp_path / "decoy")

    assert shown(say(graph, "[[edit a.py]]")) == "edit a.py"


def test_it_never_covers_settings(graph):
    say(graph, "[[edit .git/config]]")
    reply(graph, ALWAYS)
    assert shown(say(graph, "[[edit .git/config]]")) == "edit .git/config"


def test_a_rule_that_denies_still_does(node):
    saver, denies = InMemorySaver(), PermissionPolicy([PermissionRule("deny", command="pytest")])
    say(graph := embed(node(), saver), "[[run pytest]]")
    reply(graph, ALWAYS)
    state = say(embed(node(permissions=denies), saver), "[[run pytest]]")
    assert decisions(state) == [("reject", "policy")]


def test_it_is_for_the_node_that_asked(node):
    first, second = (node(prompt="[[run pytest]]") for _ in range(2))
    builder = StateGraph(MessagesState).add_sequence([("a", first), ("b", second)])
    graph = builder.add_edge(START, "a").compile(InMemorySaver())
    say(graph, "Go")
    assert shown(reply(graph, ALWAYS)) == "pytest"


@pytest.mark.parametrize(
    "same",
    [
        {"kind": "other", "title": ""},
        {"kind": "other", "title": "MCP"},
        {"kind": "fetch", "rawInput": {"id": 7}},
    ],
)
def test_it_covers_no_other_tool(graph, same):
    say(graph, asks(name="mcp__db__show", **same))
    reply(graph, ALWAYS)
    assert question(say(graph, asks(name="mcp__db__drop", **same))).value["name"] == "mcp__db__drop"


def test_it_covers_a_read_elsewhere_but_no_secret_file(graph, workdir, tmp_path):
    def is_asked_again(path):
        path.write_text("decoy")
        say(graph, read := asks(kind="read", title="Read", locations=[{"path": str(path)}]))
        reply(graph, ALWAYS)
        return "__interrupt__" in say(graph, read)

    assert not is_asked_again(tmp_path / "notes")
    assert is_asked_again(workdir / ".env")


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_another_answer_in_a_replay_takes_it_back(graph, durability):
    say(graph, "[[run pytest]]", durability=durability)
    asked = graph.get_state(thread()).config
    reply(graph, ALWAYS, durability=durability)
    assert decisions(say(graph, "[[run pytest]]", durability=durability)) == [("approve", "scope")]

    assert shown(graph.invoke(None, asked, durability=durability)) == "pytest"
    reply(graph, REJECT, durability=durability)

    assert shown(say(graph, "[[run pytest]]", durability=durability)) == "pytest"


def test_it_is_not_for_a_node_of_that_name_in_another_graph(node):
    builder = StateGraph(MessagesState)
    builder.add_sequence([(team, embed(node(prompt="[[run pytest]]"), False)) for team in "ab"])
    say(graph := builder.add_edge(START, "a").compile(InMemorySaver()), "Go")
    assert shown(reply(graph, ALWAYS)) == "pytest"
