"""What `compat/parent.py` relies on, tried in a plain graph. Each test fails when that moves."""

import re

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy, Send

from langgraph_acp.compat.loops import merged_config
from langgraph_acp.compat.parent import Parent
from tests.support.graphs import embed, say
from tests.support.probes import Probe, seen_by

RETRY = RetryPolicy(initial_interval=0.001, jitter=False)


def test_a_config_leads_to_its_task_and_graph():
    parent = seen_by(Parent.of)

    assert (parent.node, parent.path, parent.is_fan_out) == ("agent", "agent", False)
    assert "messages" in parent.keys and not parent.keeps_one_write("messages")
    assert Parent.of(merged_config()) is None


def test_a_sent_task_is_a_fan_out():
    builder = StateGraph(MessagesState).add_node("agent", probe := Probe(Parent.of))
    say(builder.add_conditional_edges(START, lambda _: Send("agent", {})).compile(), "hi")

    assert probe.seen[0].is_fan_out


@pytest.mark.parametrize(
    ("wrap", "is_its_node"),
    [
        (lambda runnable: runnable, True),
        (lambda runnable: runnable.with_config(tags=["wrapped"]).with_retry(), True),
        (lambda runnable: RunnableLambda(dict) | runnable, True),
        (lambda runnable: runnable | RunnableLambda(lambda _: {}), False),
        (lambda runnable: lambda state: runnable.invoke(state), False),
    ],
    ids=["bare", "wrapped", "last in a pipe", "first in a pipe", "called"],
)
def test_a_task_tells_which_runnable_is_its_node(wrap, is_its_node):
    probe = Probe(lambda config: Parent.of(config).runs_as_node(runnable))
    runnable = RunnableLambda(probe)
    say(embed(wrap(runnable)), "hi")

    assert probe.seen == [is_its_node]


def test_the_path_is_the_namespace_without_the_attempt():
    probe = Probe(lambda c: (Parent.of(c).path, c["configurable"]["checkpoint_ns"]), failures=1)
    say(embed(embed(probe, False), name="outer", retry_policy=RETRY), "hi")

    [(path, _), (retried_path, namespace)] = probe.seen
    assert path == retried_path and re.fullmatch(r"outer:[0-9a-f-]{36}\|agent", path)
    assert "|1|" in namespace


def test_calls_are_counted_anew_in_each_attempt():
    probe = Probe(lambda c: [Parent.of(c).count_invocation("a") for _ in range(2)], failures=1)
    say(embed(probe, retry_policy=RETRY), "hi")

    assert probe.seen == [[0, 1], [0, 1]]


@pytest.mark.parametrize("call", [None, "call-1"])
def test_a_pinned_subgraph_saves_where_we_look(call):
    inner = embed(lambda state: None, False)

    def look(config):
        parent = Parent.of(config)
        inner.invoke({"messages": "first"})
        pinned = config["configurable"] | parent.pin_namespace(call)
        inner.invoke({"messages": "pinned"}, {"configurable": pinned})
        return parent.checkpoints_of(call)

    saver, config = seen_by(look)
    assert saver.get(config)["channel_values"]["messages"][-1].text == "pinned"
