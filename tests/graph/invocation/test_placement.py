"""Which calls share a session."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, Send

from langgraph_acp import ACPNode, ACPSessionError, acp_subgraph, acp_tool
from tests.support.chats import names
from tests.support.graphs import answer, embed, thread
from tests.support.waiting import aeventually


class Work(TypedDict, total=False):
    task: str
    heard: Annotated[list, operator.add]


@pytest.fixture
def agent(scripted, pool):
    """Builds a node that adds to `heard` the names of the tokens that its session knows."""

    def build(tag="", **options):
        defaults = {
            "prompt": lambda state: f"token-{tag}{state['task']} [[recall]]",
            "output": lambda result: {"heard": [" ".join(names(result.message))]},
            "state_schema": Work,
        }
        return acp_subgraph(scripted.provider, pool=pool, **defaults | options)

    return build


def heard(graph, task, config=None):
    """Run the graph, and return what that run added."""
    config = thread() if config is None else config
    before = graph.get_state(config).values.get("heard", []) if graph.checkpointer else []
    return sorted(graph.invoke({"task": task}, config)["heard"][len(before) :])


def fan_out(node, tasks, checkpointer):
    builder = StateGraph(Work).add_node("agent", node)
    builder.add_conditional_edges(
        START, lambda state: [Send("agent", {"task": state["task"] + each}) for each in tasks]
    )
    return builder.compile(checkpointer)


def side_by_side(**nodes):
    builder = StateGraph(Work)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder.compile(InMemorySaver())


def looping(node, turns, checkpointer=None):
    """A subgraph that takes `turns` turns, and hands back only what the last one heard."""

    class Inner(TypedDict, total=False):
        task: str
        heard: list
        count: int

    builder = StateGraph(Inner).add_node("agent", node)
    builder.add_node("count", lambda state: {"count": state.get("count", 0) + 1})
    builder.add_edge(START, "count").add_edge("count", "agent")
    builder.add_conditional_edges("agent", lambda s: "count" if s["count"] % turns else END)
    return builder.compile(checkpointer)


def only_heard(subgraph):
    return lambda state: {"heard": subgraph.invoke({"task": state["task"]})["heard"]}


def test_threads_do_not_share(agent):
    graph = embed(agent(), state=Work)
    assert [heard(graph, "a"), heard(graph, "b", thread("2"))] == [["a"], ["b"]]
    assert heard(graph, "c") == ["a c"]


def test_one_subgraph_under_two_names_has_two_sessions(agent):
    node = agent()
    graph = side_by_side(left=node, right=node)
    assert [heard(graph, "a"), heard(graph, "b")] == [["a", "a"], ["a b", "a b"]]


def test_each_send_is_fresh(agent, pool):
    graph = fan_out(agent(), "xyz", InMemorySaver())
    assert [heard(graph, "a"), heard(graph, "b")] == [["ax", "ay", "az"], ["bx", "by", "bz"]]
    assert pool.stats().idle == 0


@pytest.mark.parametrize("depth", [1, 3])
def test_a_node_in_a_subgraph_remembers_for_that_call(agent, depth):
    inner = looping(agent(), turns=2)
    for _ in range(depth - 1):
        inner = StateGraph(Work).add_node("agent", inner).add_edge(START, "agent").compile()
    graph = fan_out(only_heard(inner), "xy", InMemorySaver())
    assert heard(graph, "a") == ["ax ax", "ay ay"]
    assert heard(graph, "b") == ["bx bx", "by by"]


def test_a_subgraph_that_keeps_its_state_keeps_its_session(agent):
    inner = looping(agent(), turns=1, checkpointer=True)
    graph = side_by_side(left=inner, right=only_heard(inner))
    assert heard(graph, "a") == ["a", "a"]
    assert heard(graph, "b") == ["a b", "a b"]
    before = next(s for s in graph.get_state_history(thread()) if s.next)
    assert graph.invoke(None, before.config)["heard"][-2:] == ["a b", "a b"]


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_rewind_into_a_subgraph_that_keeps_its_state(agent, is_edited):
    graph = side_by_side(sub=looping(agent(), turns=3, checkpointer=True))
    assert heard(graph, "a") == ["a a a"]
    inner = graph.get_state_history({"configurable": {"thread_id": "1", "checkpoint_ns": "sub"}})
    at = next(s.config for s in inner if s.next == ("count",) and s.values.get("count") == 1)
    if is_edited:
        at = graph.update_state(at, {"task": "b"})
    assert graph.invoke(None, at)["heard"] == ["a b b" if is_edited else "a a a"]


def test_calls_in_a_wrapper_each_remember_their_own(agent):
    node = agent()

    def wrapper(state):
        calls = [node.invoke({"task": state["task"] + each}) for each in "xy"]
        return {"heard": [call["heard"][0] for call in calls]}

    graph = embed(wrapper, state=Work)
    assert [heard(graph, "a"), heard(graph, "b")] == [["ax", "ay"], ["ax bx", "ay by"]]


def test_an_entrypoint_remembers_and_its_tasks_do_not(agent):
    node = agent()

    @task
    def apart(name):
        return node.invoke({"task": name})["heard"]

    @entrypoint(checkpointer=InMemorySaver())
    def workflow(name):
        tasks = [apart(name + each) for each in "xy"]
        return node.invoke({"task": name})["heard"] + [t.result()[0] for t in tasks]

    assert workflow.invoke("a", thread()) == ["a", "ax", "ay"]
    one = workflow.get_state(thread()).config
    assert workflow.invoke("b", thread()) == ["a b", "bx", "by"]
    assert workflow.invoke("c", one) == ["a c", "cx", "cy"]


@pytest.mark.parametrize("config", [{}, thread()], ids=["no thread id", "a thread id"])
def test_without_a_checkpointer_each_turn_is_fresh(agent, config):
    graph = embed(agent(), False, state=Work)
    assert [heard(graph, "a", config), heard(graph, "b", config)] == [["a"], ["b"]]


def test_a_fresh_session_is_told_the_whole_conversation(scripted, pool):
    graph = acp_subgraph(scripted.provider, pool=pool)
    messages = graph.invoke({"messages": "token-a"})["messages"]
    state = graph.invoke({"messages": [*messages, "token-b [[recall]]"]})
    assert answer(state) == "recall: token-a token-b"


def test_session_new_never_remembers(agent):
    graph = embed(agent(session="new"), state=Work)
    assert [heard(graph, "a"), heard(graph, "b")] == [["a"], ["b"]]


@pytest.mark.parametrize("config", [{}, thread()], ids=["no thread id", "a thread id"])
def test_a_session_key_needs_no_checkpointer(agent, config):
    graph = embed(agent(session_key="k"), False, state=Work)
    assert [heard(graph, "a", config), heard(graph, "b", config)] == [["a"], ["a b"]]


def test_a_session_key_outlasts_sends_and_subgraphs(agent):
    node = only_heard(looping(agent(session_key=lambda state: state["task"][-1]), turns=1))
    graph = fan_out(node, "xy", InMemorySaver())
    assert [heard(graph, "a"), heard(graph, "b")] == [["ax", "ay"], ["ax bx", "ay by"]]


def test_a_session_key_is_within_one_thread(agent):
    graph = embed(agent(session_key="k"), state=Work)
    assert [heard(graph, "a"), heard(graph, "b", thread("2"))] == [["a"], ["b"]]


def test_turns_on_one_key_queue(agent, scripted):
    graph = fan_out(agent(session_key="k"), "wxyz", InMemorySaver())
    knew = sorted(map(str.split, heard(graph, "a")), key=len)
    assert sorted(knew[-1]) == ["aw", "ax", "ay", "az"]
    assert knew == [knew[-1][:count] for count in (1, 2, 3, 4)]
    assert len(scripted.pids) == 1


async def test_a_waiter_that_is_cancelled_leaves_the_queue(scripted, pool):
    node = ACPNode(scripted.provider, pool=pool, session="reuse", session_key="k")
    first = asyncio.create_task(node("token-a [[wait gate]] [[say done]]"))
    await aeventually(lambda: scripted.reached("gate"))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(node("token-b"), 0.3)
    last = asyncio.create_task(node("token-c [[recall]]"))
    scripted.open_gate("gate")
    assert [(await t).message for t in (first, last)] == ["done", "recall: token-a token-c"]


def test_a_turn_that_meets_another_nodes_parked_turn_is_refused(agent, scripted):
    graph = side_by_side(
        left=agent(session_key="k", prompt="[[run left]]"),
        right=agent(session_key="k", prompt="[[run right]]"),
    )
    with pytest.raises(ACPSessionError, match="another node's turn, which waits for an answer"):
        graph.invoke({"task": ""}, thread())
    assert len(scripted.prompts) == 1
    assert "session/cancel" not in scripted.methods


def test_nodes_on_one_key_may_each_ask_in_their_turn(agent, scripted):
    builder = StateGraph(Work).add_sequence(
        [(n, agent(session_key="k", prompt=f"token-{n} [[run {n}]] [[recall]]")) for n in "ab"]
    )
    graph = builder.add_edge(START, "a").compile(InMemorySaver())
    graph.invoke({"task": ""}, thread())
    graph.invoke(Command(resume={"type": "approve"}), thread())
    assert graph.invoke(Command(resume={"type": "approve"}), thread())["heard"] == ["a", "a b"]
    assert scripted.ran == ["a", "b"]


def test_a_call_from_a_turn_on_its_own_key_is_refused(scripted, pool):
    shared = {"pool": pool, "session_key": "k", "session": "reuse"}
    helper = acp_tool(scripted.provider, name="helper", **shared)
    graph = embed(acp_subgraph(scripted.provider, tools=[helper], **shared), state=MessagesState)
    state = graph.invoke({"messages": '[[call helper {"task": "hi"}]]'}, thread())
    assert "would wait for itself" in answer(state)
