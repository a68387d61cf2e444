"""Leaving a run, at any point, stops the agent, keeps its session and leaks nothing."""

import asyncio
import random
import threading
from contextlib import aclosing, closing, suppress

import anyio
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_acp import ACPPool, acp_subgraph
from tests.support.graphs import answer, embed, facts, say, thread
from tests.support.hardening import TOKENS, at_depth, is_at_rest, start_until_heard
from tests.support.waiting import aeventually, eventually

pytestmark = pytest.mark.usefixtures("nothing_lost_in_the_background")


@pytest.fixture(params=["alone", "at depth"])
def place(request, scripted, pool):
    def place(**options):
        if request.param == "at depth":
            return at_depth(acp_subgraph(scripted.provider, pool=pool, **options))
        return acp_subgraph(scripted.provider, pool=pool, checkpointer=InMemorySaver(), **options)

    return place


def start(graph, text, thread_id="1"):
    return asyncio.create_task(graph.ainvoke({"messages": text}, thread(thread_id)))


async def cancel(run):
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run


def was_cancelled(scripted):
    return "session/cancel" in scripted.methods


@pytest.mark.parametrize("reply", ["cancelled", "end_turn"])
async def test_a_cancelled_turn_is_no_answer_and_keeps_its_session(place, scripted, pool, reply):
    graph = place()
    run = await start_until_heard(graph, f"[[say Part]] [[hang {reply}]]")
    await aeventually(lambda: scripted.reached("hang"))
    await cancel(run)
    await aeventually(lambda: was_cancelled(scripted) and is_at_rest(pool))
    state = await graph.ainvoke(None, thread())
    assert (answer(state), facts(state)["turn"]) == ("ok", 1)
    assert (len(scripted.pids), scripted.methods.count("session/new")) == (1, 1)


async def test_an_agent_that_ignores_all_is_ended_with_its_children(build, scripted):
    scripted.configure(ignore_eof=True, ignore_sigterm=True)
    graph = build()
    run = await start_until_heard(graph, "token-a [[spawn]] [[say Part]] [[hang forever]]")
    await aeventually(lambda: scripted.reached("hang"))
    await cancel(run)
    assert answer(await start(graph, "[[recall]]")) == "recall: token-a"
    assert scripted.alive() == scripted.pids[1:]


async def test_an_anyio_cancel_scope_stops_the_agent(place, scripted, pool):
    async with anyio.create_task_group() as group:
        group.start_soon(place().ainvoke, {"messages": "[[hang]]"}, thread())
        await aeventually(lambda: scripted.reached("hang"))
        group.cancel_scope.cancel()
    await aeventually(lambda: was_cancelled(scripted) and is_at_rest(pool))


def test_leaving_a_sync_stream_stops_the_agent(place, scripted, pool):
    for _ in place().stream({"messages": "[[say a]] [[hang]]"}, thread(), **TOKENS):
        break
    eventually(lambda: was_cancelled(scripted) and is_at_rest(pool))


async def test_leaving_an_async_stream_stops_the_agent(place, scripted, pool):
    async for _ in place().astream({"messages": "[[say a]] [[hang]]"}, thread(), **TOKENS):
        break
    await aeventually(lambda: was_cancelled(scripted) and is_at_rest(pool))


async def test_closing_an_event_stream_stops_the_agent(place, scripted, pool):
    events = place().astream_events({"messages": "[[say a]] [[hang]]"}, thread())
    async with aclosing(events):
        async for event in events:
            if event["event"] == "on_chat_model_stream":
                break
    await aeventually(lambda: was_cancelled(scripted) and is_at_rest(pool))


@pytest.mark.parametrize("method", ["initialize", "session/new", "session/set_config_option"])
async def test_cancelling_while_it_starts(build, scripted, pool, method):
    scripted.configure(hang_on=[method], options={"model": ["small", "large"]})
    graph = build(model="large")
    run = start(graph, "Hello")
    await aeventually(lambda: method in scripted.methods)
    await cancel(run)
    await aeventually(lambda: is_at_rest(pool) and not scripted.alive())
    scripted.configure(hang_on=[])
    assert answer(await start(graph, "[[say Hello]]")) == "Hello"


async def test_cancelling_while_it_waits_for_a_slot(build, scripted):
    with ACPPool(max_sessions=1) as pool:
        graph = build(pool=pool)
        first = start(graph, "[[wait go]] [[say first]]")
        await aeventually(lambda: scripted.reached("go"))
        second, third = start(graph, "[[say second]]", "2"), start(graph, "[[say third]]", "3")
        await aeventually(lambda: pool.stats().waiting == 2)
        await cancel(second)
        assert pool.stats().waiting == 1
        scripted.open_gate("go")
        assert [answer(await first), answer(await third)] == ["first", "third"]
        assert len(scripted.prompts) == 2


async def test_cancelling_while_it_waits_for_its_key(scripted, pool):
    arrivals = asyncio.Queue()

    async def folder(state):  # the last thing before the wait
        arrivals.put_nowait(None)
        return "."

    graph = acp_subgraph(scripted.provider, pool=pool, session_key="shared", cwd=folder)
    runs = []
    for text in "[[wait go]] [[say first]]", "[[say second]]", "[[say third]]":
        runs.append(start(graph, text))
        await arrivals.get()
        await aeventually(lambda: scripted.reached("go"))
    await cancel(runs.pop(1))
    scripted.open_gate("go")
    assert [answer(await run) for run in runs] == ["first", "third"]


async def test_cancelling_in_one_of_our_tools(place, scripted, pool):
    entered = asyncio.Event()

    async def stuck() -> str:
        """Never return."""
        entered.set()
        await asyncio.Event().wait()

    run = start(place(tools=[stuck]), "[[call stuck]]")
    await entered.wait()
    await cancel(run)
    await aeventually(lambda: was_cancelled(scripted) and is_at_rest(pool))


def leave_once(graph, prompt, entered):
    with closing(
        graph.stream({"messages": prompt}, thread(), stream_mode="custom", subgraphs=True)
    ) as parts:
        for _, event in parts:
            if event["type"] in ("acp.permission.requested", "entered"):
                assert entered.wait(30)
                return


def test_leaving_a_sync_run_stops_the_agent_while_our_tool_still_blocks(place, scripted, pool):
    entered, saw_cancel = threading.Event(), []

    def stuck() -> str:
        """Return only once the agent has been stopped."""
        get_stream_writer()({"type": "entered"})
        entered.set()
        saw_cancel.append(eventually(lambda: was_cancelled(scripted)))
        return "late"

    leave_once(place(tools=[stuck]), "[[call stuck]]", entered)
    assert saw_cancel == [True]
    eventually(lambda: is_at_rest(pool))


def test_leaving_a_sync_run_cancels_an_async_policy(place, scripted, pool):
    entered = threading.Event()

    async def wait_for_a_person(request):
        entered.set()
        await asyncio.Event().wait()

    leave_once(place(permissions=wait_for_a_person), "[[run ls]]", entered)
    eventually(lambda: was_cancelled(scripted) and is_at_rest(pool))
    assert scripted.ran == []


async def test_cancelling_at_any_moment_leaks_no_slot_or_key(scripted):
    async def echo() -> str:
        """Return at once."""
        return "echo"

    chance = random.Random(7)
    with ACPPool(max_sessions=2) as pool:
        node = acp_subgraph(scripted.provider, pool=pool, tools=[echo], permissions="allow")
        graph = embed(node)

        async def cancel_often(thread_id):
            for _ in range(15):
                with suppress(TimeoutError):
                    async with asyncio.timeout(0.3 * chance.random() ** 2):
                        await start(graph, "[[run ls]] [[call echo]]", thread_id)
            return answer(await start(graph, "[[say Still here]]", thread_id))

        for last in await asyncio.gather(*map(cancel_often, "abc")):
            assert last.endswith("Still here")
        await aeventually(lambda: is_at_rest(pool))
        assert len(scripted.alive()) == pool.stats().idle <= 2
    assert scripted.alive() == []


def test_a_failing_sibling_stops_the_agent(scripted, pool):
    def sibling(state):
        eventually(lambda: scripted.reached("hang"))
        raise LookupError

    builder = StateGraph(MessagesState).add_node(sibling).add_edge(START, "sibling")
    builder.add_node("agent", acp_subgraph(scripted.provider, pool=pool)).add_edge(START, "agent")
    with pytest.raises(LookupError):
        say(builder.compile(), "[[hang]]")
    eventually(lambda: was_cancelled(scripted) and is_at_rest(pool))
