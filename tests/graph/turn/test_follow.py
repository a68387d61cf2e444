"""A hang ends in ACPTimeoutError, and work in progress does not."""

import time

import pytest

from langgraph_acp import ACPTimeoutError, acp_subgraph
from langgraph_acp.graph.options.keywords import ACPTimeouts
from tests.support.graphs import answer, embed, facts, say, thread
from tests.support.hardening import is_at_rest, update

pytestmark = pytest.mark.usefixtures("nothing_lost_in_the_background")

RUNNING = update("tool_call", toolCallId="c", title="npm install", status="in_progress")
FINISHED = update("tool_call_update", toolCallId="c", status="completed")


@pytest.mark.parametrize("method", ["initialize", "session/new"])
def test_a_hang_at_start_up(build, scripted, pool, method):
    scripted.configure(hang_on=[method])
    with pytest.raises(ACPTimeoutError, match=r"startup timeout of 0\.5 s"):
        say(build(timeouts=ACPTimeouts(startup=0.5)), "Hello")
    assert scripted.alive() == []
    assert is_at_rest(pool)


async def test_a_hang_in_a_turn_shows_stderr(build, scripted, clock):
    graph = build(timeouts=ACPTimeouts(idle=2))
    with pytest.raises(ACPTimeoutError, match=r"(?s)idle for 2 s.*retrying"):
        await graph.ainvoke({"messages": f"[[stderr retrying]] {clock.hang()}"}, thread())
    assert "session/cancel" in scripted.methods


def test_a_turn_that_keeps_talking_meets_the_turn_timeout(build):
    with pytest.raises(ACPTimeoutError, match=r"turn timeout of 0\.5 s"):
        say(build(timeouts=ACPTimeouts(turn=0.5)), "[[say a]] [[sleep 0.05]]" * 600)


def test_end_turn_after_a_timeout_is_no_answer(build, scripted, pool, clock):
    graph, part = build(timeouts=ACPTimeouts(idle=2)), '[[say Part]] [[usage {"totalTokens": 0}]]'
    with pytest.raises(ACPTimeoutError):
        say(graph, f"{part} {clock.hang('end_turn')}")
    assert [m.type for m in graph.get_state(thread()).values["messages"]] == ["human"]
    patient = embed(acp_subgraph(scripted.provider, pool=pool), graph.checkpointer)
    state = patient.invoke(None, thread())
    assert (answer(state), facts(state)["turn"]) == ("ok", 1)
    assert "Part" not in scripted.prompts[-1]


def test_a_running_tool_earns_a_longer_wait(build, clock):
    graph = build(timeouts=ACPTimeouts(idle=1))
    assert answer(say(graph, f"{RUNNING} {clock.silence(2)} {FINISHED} [[say Done]]")) == "Done"


def test_that_wait_has_a_bound_and_names_the_tool(build, clock):
    with pytest.raises(ACPTimeoutError, match="idle for 4 s in its tool 'npm install'"):
        say(build(timeouts=ACPTimeouts(idle=1)), f"{RUNNING} {clock.hang()}")


def test_time_in_our_tools_is_not_the_agents(build, clock):
    def slow() -> str:
        """Outlast both timeouts."""
        time.sleep(1.5)
        clock.advance(1.5)
        return "late"

    graph = build(tools=[slow], timeouts=ACPTimeouts(idle=1, turn=1))
    assert answer(say(graph, "[[call slow]]")) == "result: late"
