"""`messages` in a graph that runs alone with `full_history`, while a step waits."""

import json
import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import add_messages

from tests.support.chats import stored_bytes
from tests.support.graphs import DeltaState, say, thread
from tests.support.person import reply


@pytest.fixture(params=[None, DeltaState], ids=["whole", "deltas"])
def alone(node, request):
    usual = {"output_mode": "full_history", "state_schema": request.param}
    return lambda **more: node(checkpointer=InMemorySaver(), **usual | more)


def kinds(state):
    return [message.type for message in state["messages"]]


def test_the_step_that_asks_is_there_before_the_interrupt(alone):
    graph = alone()

    paused = say(graph, "[[say Looking.]] [[run ls]] [[say Done.]]")
    asking = paused["messages"][-1]
    assert (asking.text, asking.tool_calls[0]["args"]) == ("Looking.", {"command": "ls"})
    assert asking.tool_calls[0]["id"] == paused["__interrupt__"][0].value["tool_call_id"]

    state = reply(graph, "approve")
    assert kinds(state) == ["human", "ai", "tool", "ai"]
    assert (state["messages"][1].id, state["messages"][1].additional_kwargs) == (asking.id, {})


@pytest.mark.parametrize("has_made_up_result", [False, True])
def test_an_abandoned_call_gets_a_result_right_after_it(alone, scripted, has_made_up_result):
    graph = alone()
    [call] = say(graph, "[[run rm a]]")["messages"][-1].tool_calls
    made_up = [ToolMessage("Successfully handled.", tool_call_id=call["id"])] * has_made_up_result

    given = {"messages": [*made_up, HumanMessage("[[say Fine.]]")]}
    streamed = [m.text for m, _ in graph.stream(given, thread(), stream_mode="messages")]

    state = graph.get_state(thread()).values
    assert kinds(state) == ["human", "ai", "tool", "human", "ai"]
    result = state["messages"][2]
    assert (result.tool_call_id, result.status) == (call["id"], "error")
    assert streamed == [result.text, "Fine."]
    assert "Successfully" not in scripted.prompts[-1] and scripted.ran == []


def update(**fields):
    return f"[[update {json.dumps({'sessionUpdate': 'tool_call_update'} | fields)} ]]"


def test_an_earlier_call_with_the_same_id_keeps_its_result(alone):
    graph = alone()
    say(graph, update(toolCallId="c", status="completed", rawOutput="first") + "[[say One.]]")
    say(graph, update(toolCallId="c", status="in_progress") + "[[run ls]] [[say Two.]]")

    state = reply(graph, "approve")

    assert kinds(state) == ["human", "ai", "tool", "ai", "human", "ai", "tool", "tool", "ai"]
    assert state["messages"][2].text == "first"


def test_a_call_that_ended_beside_an_abandoned_one_is_not_said_to_be_open(alone):
    graph, statuses = alone(), [("a", "in_progress"), ("b", "completed"), ("c", "failed")]
    say(graph, "".join(update(toolCallId=c, status=s) for c, s in statuses) + "[[run ls]]")

    results = [m for m in say(graph, "[[say Fine.]]")["messages"] if m.type == "tool"]

    assert [result.status for result in results] == ["error", "success", "error", "error"]
    for result, words in zip(
        results, ["No result", "completed", "failed", "No result"], strict=True
    ):
        assert words in result.text


def test_results_follow_their_calls_when_two_steps_wait(alone):
    graph = alone()
    say(graph, "[[run& a]] [[say More.]] [[run& b]] [[join]] [[say Done.]]")
    reply(graph, "approve")
    messages = reply(graph, "approve")["messages"]

    made = [
        call["id"] for message in messages if message.type == "ai" for call in message.tool_calls
    ]
    assert [m.tool_call_id for m in messages if m.type == "tool"] == made and len(made) == 2
    for place, message in enumerate(messages):
        for offset, call in enumerate(getattr(message, "tool_calls", ()), 1):
            assert messages[place + offset].tool_call_id == call["id"]


@pytest.mark.parametrize(
    "reducer",
    [operator.add, add_messages(format="langchain-openai")],
    ids=["appends", "rewrites"],
)
def test_a_reducer_that_cannot_replace_a_step_gets_each_once(alone, reducer):
    class State(TypedDict):
        messages: Annotated[list, reducer]

    graph = alone(state_schema=State)
    graph.invoke({"messages": [HumanMessage("[[run ls]] [[say Done.]]")]}, thread())

    assert kinds(reply(graph, "approve")) == ["human", "ai", "tool", "ai"]


def test_deltas_take_over_a_thread_and_outlast_pruning_at_a_question(node, postgres_url):
    with PostgresSaver.from_conn_string(postgres_url) as saver:
        saver.setup()
        options = {"output_mode": "full_history", "checkpointer": saver}
        say(node(**options), "[[say One.]]")
        graph = node(state_schema=DeltaState, **options)
        say(graph, "[[run a]] [[run b]] [[say Two.]]")
        paused = reply(graph, "approve")["messages"]
        saver.prune(["1"])
        assert graph.get_state(thread()).values["messages"] == paused
        state = reply(graph, "approve")

    assert kinds(state) == ["human", "ai", "human", "ai", "tool", "ai", "tool", "ai"]


def test_deltas_grow_in_step_with_the_questions(node):
    def stored(count):
        saver = InMemorySaver()
        graph = node(output_mode="full_history", state_schema=DeltaState, checkpointer=saver)
        say(graph, "".join(f"[[run {number} {'x' * 300}]]" for number in range(count)))
        for _ in range(count):
            state = reply(graph, "approve")
        assert kinds(state).count("tool") == count
        return stored_bytes(saver)

    assert stored(24) < 4.2 * stored(6)
