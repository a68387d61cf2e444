import json
import pickle

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy, Send

from langgraph_acp import (
    ACPAgentCapabilityError,
    ACPConnectionError,
    ACPLimitError,
    ACPLimits,
    ACPOptionError,
    ACPPool,
    ACPPromptError,
    acp_subgraph,
)
from langgraph_acp.graph.turn import failure
from tests.support.graphs import answer, embed, facts, say, thread
from tests.support.person import APPROVE, asks, reply

FIFTY = "".join(f"[[run step-{number}]]" for number in range(50))
SPENDS_60 = '[[say done]] [[usage {"inputTokens": 50, "outputTokens": 10, "totalTokens": 60}]]'


def costs(total):
    update = (
        f'{{"sessionUpdate": "usage_update", "cost": {{"amount": {total}, "currency": "USD"}}}}'
    )
    return f"[[update {update} ]] [[say done]]"


def stopped(graph, text, thread_id="1"):
    with pytest.raises(ACPLimitError) as raised:
        say(graph, text, thread_id)
    return raised.value


def test_a_turn_stops_at_its_calls_and_the_thread_goes_on(placed, scripted):
    graph = placed(limits=ACPLimits(tool_calls=5), permissions="allow")

    error = stopped(graph, FIFTY)

    five = [f"step-{number}" for number in range(5)]
    assert scripted.ran == [call["title"] for call in error.partial.tool_calls] == five
    assert (error.limit, len(error.partial.permissions)) == ("tool_calls", 5)
    assert "tool_calls=5 per turn" in str(error)
    state = say(graph, "[[run last]]")
    assert answer(state) == "ran: last"
    assert [call["title"] for call in facts(state)["stopped"]["tool_calls"]][:5] == five


def test_it_is_not_retried_and_running_it_again_allows_as_much(node, scripted):
    limited = node(limits=ACPLimits(tool_calls=2), permissions="allow")
    graph = embed(limited, retry_policy=RetryPolicy(0.001))
    stopped(graph, FIFTY)
    assert len(scripted.ran) == 2

    with pytest.raises(ACPLimitError):
        graph.invoke(None, thread())

    assert len(scripted.ran) == 4


def test_just_as_many_calls_as_allowed_are_no_error(node):
    graph = embed(node(limits=ACPLimits(tool_calls=2), permissions="allow"))
    for _ in range(2):
        assert answer(say(graph, "[[run a]] [[run b]]")) == "ran: a\nran: b"


def test_calls_at_once_within_the_limit_still_run(node, scripted):
    graph = embed(node(limits=ACPLimits(tool_calls=2)))
    say(graph, "[[run& a]] [[run& b]] [[run& c]]")
    reply(graph, APPROVE)
    with pytest.raises(ACPLimitError):
        reply(graph, APPROVE)
    assert sorted(scripted.ran) == ["a", "b"]


def test_the_count_goes_on_across_questions(placed, meanwhile, scripted):
    graph = placed(limits=ACPLimits(tool_calls=2))
    say(graph, FIFTY)
    meanwhile()
    reply(graph, APPROVE)
    meanwhile()

    with pytest.raises(ACPLimitError):
        reply(graph, APPROVE)

    assert scripted.ran == ["step-0", "step-1"]


def test_the_graphs_own_tools_count(node, add, sums):
    graph = embed(node(limits=ACPLimits(tool_calls=2), tools=[add]))
    stopped(graph, "".join(f'[[call add {{"a": {n}, "b": 1}} ]]' for n in range(9)))
    assert sums == [(0, 1), (1, 1)]


def test_a_threads_tokens_hold_across_a_restart_and_a_rewind(node, saver, scripted):
    limits = ACPLimits(tokens=100, per="thread")
    graph = embed(node(limits=limits), saver)
    say(graph, SPENDS_60)
    after_first = graph.get_state(thread()).config
    assert answer(say(graph, SPENDS_60)) == "done"  # a finished answer is returned

    with ACPPool() as elsewhere:
        graph = embed(node(limits=limits, pool=elsewhere), saver)
        error = stopped(graph, SPENDS_60)
        with pytest.raises(ACPLimitError):
            graph.invoke({"messages": SPENDS_60}, after_first)
        assert (error.limit, error.partial.tool_calls, len(scripted.prompts)) == ("tokens", [], 2)
        assert answer(say(graph, SPENDS_60, "other")) == "done"
    assert answer(say(embed(node(limits=ACPLimits(tokens=999, per="thread")), saver), SPENDS_60))


def test_a_threads_cost_counts_each_turns_part_of_the_running_total(node):
    graph = embed(node(limits=ACPLimits(cost=1, per="thread")))
    for total in (0.4, 0.8, 1.2):
        say(graph, costs(total))
    assert stopped(graph, costs(1.6)).limit == "cost"


def test_branches_and_new_sessions_share_a_threads_count(node, scripted):
    limits = ACPLimits(tool_calls=4, per="thread")
    builder = StateGraph(MessagesState).add_node("a", node(limits=limits, permissions="allow"))
    builder.add_conditional_edges(START, lambda _: [Send("a", "[[run x]]")] * 3)
    graph = builder.compile(InMemorySaver())
    say(graph, "Go")

    stopped(graph, "Again")

    assert 3 <= len(scripted.ran) <= 4


def test_no_follow_up_prompt_is_sent_past_a_turns_tokens(node, scripted):
    schema = {"type": "object", "title": "Verdict"}
    limited = node(limits=ACPLimits(tokens=50), response_format=schema, output=lambda _: None)

    error = stopped(embed(limited), SPENDS_60)

    assert (len(scripted.prompts), error.partial.message) == (1, "done")
    assert error.partial.usage_metadata["total_tokens"] == 60


@pytest.mark.parametrize("figure", ["tokens", "cost"])
def test_a_limit_on_what_is_not_reported_is_an_error(node, figure):
    with pytest.raises(ACPAgentCapabilityError, match=f"does not report its {figure}") as raised:
        say(embed(node(limits=ACPLimits(**{figure: 5}))), "[[say done]]")
    assert raised.value.partial.message == "done"


@pytest.mark.parametrize(("agent", "figure"), [("dsh", "tokens"), ("codex", "cost")])
def test_a_preset_that_does_not_report_it_is_refused_before_it_starts(pool, agent, figure):
    graph = acp_subgraph(agent, pool=pool, limits=ACPLimits(**{figure: 5}), env={"PATH": ""})
    with pytest.raises(ACPAgentCapabilityError, match=f"does not report its {figure}"):
        graph.invoke({"messages": "Hello"})


def test_a_threads_limit_needs_a_thread(node):
    with pytest.raises(ACPOptionError, match="checkpointer"):
        node(limits=ACPLimits(tokens=5, per="Thread")).invoke({"messages": "Hello"})


@pytest.mark.parametrize(
    "given",
    [{"tool_calls": -1}, {"tool_calls": True}, {"tokens": 0}, {"tokens": "5"}, {"per": "day"}],
)
def test_bad_limits_are_refused(given):
    with pytest.raises(ACPOptionError, match=next(iter(given))):
        ACPLimits(**given)


def test_the_error_can_be_pickled(node):
    error = stopped(embed(node(limits=ACPLimits(tool_calls=1), permissions="allow")), FIFTY)
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.limit, copy.partial) == (str(error), error.limit, error.partial)


def test_calls_under_one_id_each_count(node, scripted):
    graph = embed(node(limits=ACPLimits(tool_calls=2), permissions="allow"))
    stopped(graph, asks(toolCallId="call_0", kind="execute", rawInput={"command": "a"}) * 9)
    assert len(scripted.ran) == 2


def test_a_call_that_was_running_when_the_turn_failed_counts(node, scripted):
    graph = embed(node(limits=ACPLimits(tool_calls=1, per="thread"), permissions="allow"))
    with pytest.raises(ACPConnectionError):
        say(graph, "[[run-and-die a]]")
    stopped(graph, "[[run b]]")
    assert scripted.ran == ["a"]


def test_the_cost_of_a_prompt_that_failed_counts(node, scripted):
    graph = embed(node(limits=ACPLimits(cost=1, per="thread")))
    with pytest.raises(ACPPromptError):
        say(graph, f"{costs(1.5)} [[error -32603 rate limit]]")
    assert (stopped(graph, costs(3)).limit, len(scripted.prompts)) == ("cost", 1)


def test_a_call_that_seems_to_run_and_then_asks_is_not_in_partial(node, monkeypatch):
    # The wait ends with the request, and must outlast a stall of the agent.
    monkeypatch.setattr(failure, "_REQUEST_SECONDS", 15 * failure._REQUEST_SECONDS)
    call = {"toolCallId": "late", "kind": "execute", "rawInput": {"command": "b"}}
    seems_to_run = json.dumps(call | {"sessionUpdate": "tool_call", "status": "in_progress"})
    graph = embed(node(limits=ACPLimits(tool_calls=1), permissions="allow"))

    error = stopped(graph, f"[[run a]] [[update {seems_to_run} ]] [[sleep 0.1]] {asks(**call)}")

    assert [made["title"] for made in error.partial.tool_calls] == ["a"]


def test_a_cost_that_stays_at_zero_is_not_reported(node):
    with pytest.raises(ACPAgentCapabilityError, match="does not report its cost"):
        say(embed(node(limits=ACPLimits(cost=5))), costs(0))


def test_nodes_of_one_name_in_two_graphs_count_apart(node):
    limits, builder = ACPLimits(tool_calls=1, per="thread"), StateGraph(MessagesState)
    options = {"limits": limits, "permissions": "allow", "prompt": "[[run x]]"}
    builder.add_sequence([(team, embed(node(**options), False)) for team in "ab"])
    graph = builder.add_edge(START, "a").compile(InMemorySaver())
    assert answer(say(graph, "Go")) == "ran: x"
    assert stopped(graph, "Again").limit == "tool_calls"
