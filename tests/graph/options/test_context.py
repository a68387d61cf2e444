"""What a run's `context` may choose."""

import json

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_acp import ACPContext, ACPError, acp_subgraph
from tests.support.graphs import answer, say
from tests.support.person import shown


@pytest.fixture(autouse=True)
def choices(scripted):
    options = {"model": ["small", "large"], "mode": ["default", "plan", "bypassPermissions"]}
    scripted.configure(options=options, systemPrompt=True)


def session(graph, **context):
    return json.loads(answer(say(graph, "[[session]]", context=context)))


def test_it_fills_the_options_that_are_unset(node):
    parent = StateGraph(MessagesState, context_schema=ACPContext).add_node("agent", node())

    for graph in (node(context_schema=ACPContext), parent.add_edge(START, "agent").compile()):
        found = session(graph, model=" Large ", mode="plan", system_prompt="Be brief.")
        assert (found["options"]["model"], found["options"]["mode"]) == ("large", "plan")
        assert found["system_prompt"]["content"][0]["text"] == "Be brief."


@pytest.mark.parametrize("own", [{"model": "small"}, {"config": {"Model": "small"}}])
def test_the_nodes_own_choice_stands(node, own):
    found = session(node(context_schema=ACPContext, **own), model="large", mode="")
    assert found["options"]["model"] == "small"


def test_it_chooses_nothing_else(node, scripted, tmp_path, workdir):
    graph = node(context_schema=ACPContext, checkpointer=InMemorySaver())
    context = {"cwd": str(tmp_path), "permissions": "allow", "env": {"A": "1"}, "agent": "demo"}

    assert session(graph, **context)["cwd"] == str(workdir)
    assert answer(say(graph, "[[env A]]", context=context)) == "unset"
    assert shown(say(graph, "[[run ls]]", context=context)) == "ls"


@pytest.mark.parametrize("permissions", ["ask", "allow"])
def test_it_cannot_choose_a_mode_that_stops_asking(node, scripted, permissions):
    with pytest.raises(ACPError, match="bypassPermissions"):
        session(node(context_schema=ACPContext, permissions=permissions), mode="bypassPermissions")
    assert scripted.prompts == []


def test_another_context_chooses_nothing(scripted, pool):
    graph = acp_subgraph(scripted.provider, pool=pool)
    assert session(graph, model="large")["options"]["model"] == "small"
