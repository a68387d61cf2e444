"""Many turns through few places."""

import asyncio
import operator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

import psutil
import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send

from langgraph_acp import ACPError, ACPNode, ACPOptionError, ACPPool, StdioACPProvider, acp_subgraph
from tests.support.graphs import answer, say, thread
from tests.support.hardening import is_at_rest, start_until_heard
from tests.support.waiting import aeventually, eventually

pytestmark = pytest.mark.usefixtures("nothing_lost_in_the_background")


@dataclass(frozen=True, kw_only=True)
class Counting(StdioACPProvider):
    """Notes how many agents are alive whenever another has started."""

    counts: list = field(default_factory=list)

    async def connect(self, launch):
        transport = await super().connect(launch)
        self.counts.append(sum(map(self._is_agent, psutil.Process().children())))
        return transport

    def _is_agent(self, process):
        try:
            return self.command[-1] in process.cmdline()
        except psutil.Error:
            return False


class Batch(TypedDict):
    answers: Annotated[list, operator.add]


def fan_out(provider, pool, count):
    node = acp_subgraph(
        provider,
        pool=pool,
        prompt=lambda state: f"[[say {state['number']}]]",
        output=lambda result: {"answers": [result.message]},
    )
    builder = StateGraph(Batch).add_node("agent", node)
    branches = [Send("agent", {"number": number}) for number in range(count)]
    return builder.add_conditional_edges(START, lambda _: branches).compile()


async def test_two_hundred_branches_through_a_pool_of_eight(scripted):
    provider = Counting(name="scripted", command=scripted.command)
    with ACPPool(max_sessions=8) as pool:
        state = await fan_out(provider, pool, 200).ainvoke({})
    assert state["answers"] == [str(number) for number in range(200)]
    assert 1 < max(provider.counts) <= 8
    assert scripted.alive() == []


def test_threads_that_evict_each_other_keep_their_own_sessions(build, scripted):
    provider = Counting(name="scripted", command=scripted.command)
    with ACPPool(max_sessions=2) as pool, ThreadPoolExecutor(6) as threads:
        graph = build(provider, pool=pool)

        def converse(name):
            say(graph, f"token-{name} [[run {name}]]", name)
            graph.invoke(Command(resume={"type": "approve"}), thread(name))
            return answer(say(graph, "[[recall]]", name))

        assert list(threads.map(converse, "abcdef")) == [f"recall: token-{n}" for n in "abcdef"]
    assert sorted(scripted.ran) == list("abcdef")
    assert max(provider.counts) <= 2


def test_idle_sessions_go_oldest_first_and_parked_ones_last(build, scripted):
    with ACPPool(max_sessions=3) as pool:
        graph = build(pool=pool)
        say(graph, "[[run ls]]", "parked")
        for name in "older", "newer", "older", "last":
            say(graph, "Hello", name)
        parked, older, _, last = scripted.pids
        assert scripted.alive() == [parked, older, last]


@pytest.mark.parametrize(
    ("limit", "prompt"), [("idle_timeout", "Hi"), ("park_timeout", "[[run a]]")]
)
def test_a_resting_session_is_closed_after_its_timeout(build, scripted, limit, prompt):
    with ACPPool(**{limit: 0.1}) as pool:
        say(build(pool=pool), prompt)
        eventually(scripted.has_ended)
        assert "session/close" in scripted.methods


def test_a_warm_agent_that_died_is_replaced(build, scripted, pool):
    graph = build()
    say(graph, "token-a")
    scripted.kill()
    eventually(lambda: pool.stats().idle == 0)
    assert answer(say(graph, "[[recall]]")) == "recall: token-a"


def test_a_slow_reader_loses_nothing_and_holds_up_nobody(build, scripted):
    graph, prompt = build(), {"messages": "[[say Go ]] [[stream 20000]] [[mark sent]]"}
    parts = graph.stream(prompt, thread(), stream_mode="messages", subgraphs=True)
    first = next(parts)
    eventually(lambda: scripted.reached("sent"))
    assert answer(say(graph, "[[say Other]]", "2")) == "Other"
    text = "".join(message.text for _, (message, _) in [first, *parts])
    assert text == "Go " + "".join(f"c{n} " for n in range(20000))


@pytest.mark.parametrize("is_async", [False, True])
async def test_turns_nested_through_tools_do_not_deadlock_a_full_pool(scripted, is_async):
    with ACPPool(max_sessions=2) as pool:

        def deeper(depth: int) -> str:
            """Ask another agent."""
            prompt = f'[[call deeper {{"depth": {depth - 1}}}]]' if depth else "[[say bottom]]"
            return node.invoke(prompt).message

        node = ACPNode(scripted.provider, pool=pool, tools=[deeper])
        if is_async:
            results = await asyncio.gather(*(node('[[call deeper {"depth": 1}]]') for _ in "abc"))
            answers = [result.message for result in results]
        else:
            with ThreadPoolExecutor(3) as threads:
                answers = list(threads.map(deeper, [2] * 3))
        assert answers == ["result: result: bottom"] * 3
        eventually(lambda: is_at_rest(pool))


async def test_a_nested_turn_does_not_wait_for_ever_behind_a_busy_one(scripted):
    with ACPPool(max_sessions=2) as pool:

        async def helper() -> str:
            """Ask another agent."""
            return (await node("[[say helped]]")).message

        node = ACPNode(scripted.provider, pool=pool, tools=[helper])
        busy = asyncio.create_task(node("[[wait go]] [[say done]]"))
        await aeventually(lambda: scripted.reached("go"))
        assert (await node("[[call helper]]")).message == "result: helped"
        scripted.open_gate("go")
        assert (await busy).message == "done"


async def test_a_nested_turn_may_wait_for_a_key_whose_holder_waits_for_a_slot(scripted):
    with ACPPool(max_sessions=1) as pool:
        shared = ACPNode(scripted.provider, pool=pool, session="reuse", session_key="shared")

        async def helper() -> str:
            """Ask the shared session."""
            return (await shared("[[say helped]]")).message

        lender = ACPNode(scripted.provider, pool=pool, tools=[helper])
        outer = asyncio.create_task(lender("[[wait go]] [[call helper]]"))
        await aeventually(lambda: scripted.reached("go"))
        holder = asyncio.create_task(shared("[[say first]]"))
        await aeventually(lambda: pool.stats().waiting)
        scripted.open_gate("go")
        assert [(await run).message for run in (holder, outer)] == ["first", "result: helped"]


@pytest.mark.parametrize("reply", ["cancelled", "end_turn"])
async def test_closing_from_a_running_loop_fails_live_and_waiting_turns(build, scripted, reply):
    pool = ACPPool(max_sessions=1)
    graph = build(pool=pool)
    live = await start_until_heard(graph, f"[[say a]] [[hang {reply}]]")
    await aeventually(lambda: scripted.reached("hang"))
    waiting = asyncio.create_task(graph.ainvoke({"messages": "Hello"}, thread("2")))
    await aeventually(lambda: pool.stats().waiting)
    pool.close()
    assert scripted.alive() == []
    for run in live, waiting:
        with pytest.raises(ACPError, match="pool was closed"):
            await run
    with pool:
        assert answer(await graph.ainvoke(None, thread())) == "ok"


def test_closing_while_an_agent_starts(build, scripted, pool):
    scripted.configure(hang_on=["session/new"])
    with ThreadPoolExecutor(1) as threads:
        run = threads.submit(say, build(), "Hello")
        eventually(lambda: "session/new" in scripted.methods)
        pool.close()
        assert scripted.alive() == []
        with pytest.raises(ACPError, match="pool was closed"):
            run.result()


def test_closing_during_a_tool_keeps_its_result(build, scripted, pool):
    runs = []

    def close() -> str:
        """Close the pool."""
        eventually(lambda: scripted.reached("waiting"))  # only then does a cancel cut the call off
        runs.append(pool.close())
        return "closed"

    graph = build(tools=[close])
    with pytest.raises(ACPError, match="pool was closed"):
        say(graph, "[[call& close]] [[mark waiting]]")
    assert answer(graph.invoke(None, thread())) == "result: closed"
    assert len(runs) == 1


def test_a_closed_pool_leaves_nothing_running(host, scripted):
    script = """
        import asyncio, json, sys
        import psutil
        from langgraph_acp import ACPPool, StdioACPProvider, acp_subgraph
        from tests.support.scripted import Scripted
        from tests.support.waiting import eventually

        class Spy(StdioACPProvider):
            async def connect(self, launch):
                loops.append(asyncio.get_running_loop())
                return await super().connect(launch)

        loops, descriptors, host = [], [], psutil.Process()
        agent = Spy(name="scripted", command=Scripted(sys.argv[1]).command)
        for _ in range(3):
            with ACPPool() as pool:
                acp_subgraph(agent, pool=pool).invoke({"messages": "Hello"})
            eventually(lambda: len(asyncio.all_tasks(loops[0])) == 1)  # it waits for nothing
            descriptors.append(host.num_fds())
        print(json.dumps([len(set(descriptors)), len(host.children())]))
    """
    assert host(script, scripted.folder).result() == [1, 0]


@pytest.mark.parametrize(
    "limits",
    [{"max_sessions": 0}, {"max_sessions": "8"}, {"idle_timeout": -1}, {"park_timeout": None}],
)
def test_a_wrong_limit_is_named(limits):
    with pytest.raises(ACPOptionError, match=next(iter(limits))):
        ACPPool(**limits)
