"""The options `fork_from`, and `agent` as a function."""

import operator
from typing import Annotated

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send

from langgraph_acp import ACPNode, ACPOptionError, ACPSessionError, acp_subgraph, acp_tool
from tests.support.graphs import answer, embed, facts, say, thread
from tests.support.person import APPROVE, reply


@pytest.fixture
def original(graph):
    return facts(say(graph, "token-plan", "planner"))["session_id"]


def test_each_branch_knows_the_original_and_nothing_of_the_others(node, graph, original):
    class State(MessagesState):
        heard: Annotated[list, operator.add]

    forks = node(fork_from=original, output=lambda result: {"heard": [result.message]})
    builder = StateGraph(State).add_node("fork", forks)
    tasks = [{"messages": f"token-{name} [[recall]]"} for name in "abc"]
    builder.add_conditional_edges(START, lambda _: [Send("fork", task) for task in tasks])

    heard = say(builder.compile(InMemorySaver()), "Go")["heard"]

    assert heard == [f"recall: token-plan token-{name}" for name in "abc"]
    assert answer(say(graph, "[[recall]]", "planner")) == "recall: token-plan"


def test_later_turns_go_on_in_the_copy_and_a_rewind_copies_again(node, original):
    graph = embed(node(fork_from=lambda _: original))
    say(graph, "token-one")
    assert answer(say(graph, "[[recall]]")) == "recall: token-plan token-one"

    first = [*graph.get_state_history(thread())][-1].config

    assert answer(graph.invoke({"messages": "[[recall]]"}, first)) == "recall: token-plan"


def test_a_copy_outlasts_a_restart_in_its_first_turn(node, original, pool):
    graph = embed(node(fork_from=original))
    say(graph, "token-one [[run a]] [[recall]]")
    pool.close()
    assert answer(reply(graph, APPROVE)) == "recall: token-plan token-one"


def test_what_cannot_be_forked_is_an_error(node, original, scripted):
    with pytest.raises(ACPSessionError, match="has no session nothing"):
        say(embed(node(fork_from="nothing")), "Hello")
    with pytest.raises(ACPOptionError, match="Give one"):
        say(embed(node(fork_from=original, session_id=original)), "Hello")
    scripted.configure(fork=False)
    with pytest.raises(ACPSessionError, match="cannot fork"):
        say(embed(node(fork_from=original)), "Hello")


@pytest.fixture
def by_first_word(scripted):
    agents = {name: scripted.provider_with(name=name) for name in ("quick", "careful")}
    return lambda state: agents[state["messages"][-1].text.split()[0]]


@pytest.mark.parametrize("is_alone", [False, True])
def test_each_chosen_agent_has_its_session_and_hears_what_it_missed(by_first_word, pool, is_alone):
    saver = {"checkpointer": InMemorySaver()} if is_alone else {}
    graph = acp_subgraph(by_first_word, pool=pool, **saver)
    graph = graph if is_alone else embed(graph)

    first = facts(say(graph, "quick token-a"))
    second = facts(say(graph, "careful token-b"))
    say(graph, "quick token-c [[run x]] [[recall]]")
    third = reply(graph, APPROVE)

    assert answer(third) == "recall: token-a token-b token-c"
    assert [each["agent"] for each in (first, second, facts(third))] == [
        "quick",
        "careful",
        "quick",
    ]
    assert first["session_id"] == facts(third)["session_id"] != second["session_id"]


def test_a_function_chooses_for_the_other_entry_points(by_first_word, pool):
    assert ACPNode(by_first_word, pool=pool).invoke("careful now").agent == "careful"
    assert acp_tool(by_first_word, pool=pool).invoke({"task": "quick [[say hi]]"}) == "hi"


def test_a_function_must_keep_to_its_choice_within_a_turn(scripted, pool):
    names = iter("ab")
    graph = embed(acp_subgraph(lambda _: scripted.provider_with(name=next(names)), pool=pool))
    say(graph, "[[run x]]")
    with pytest.raises(ACPOptionError, match="began with the agent 'a'"):
        reply(graph, APPROVE)


def test_a_function_must_return_an_agent():
    with pytest.raises(ACPOptionError, match="must return a name or a provider"):
        acp_subgraph(lambda state: None).invoke({"messages": "Hello"})
