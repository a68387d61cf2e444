"""The answer message, `output` and `output_mode`."""

import json
import re

import pytest
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from langgraph_acp import ACPNode, ACPOutputError, acp_subgraph
from tests.support.graphs import answer, embed, facts, say, thread
from tests.support.updates import own_call

APPROVE = Command(resume={"type": "approve"})
WORK = f"[[say Looking.]] {own_call('c1', 'Read a.py', path='a.py')} [[say Done.]]"


class State(MessagesState):
    review: object


@pytest.fixture(params=["embedded", "alone"])
def build(request, scripted, pool):
    def build(**options):
        if request.param == "embedded":
            return embed(acp_subgraph(scripted.provider, pool=pool, **options), state=State)
        alone = {"state_schema": State, "checkpointer": InMemorySaver()}
        return acp_subgraph(scripted.provider, pool=pool, **alone, **options)

    return build


def outline(messages):
    return [(m.type, m.text, [c["args"] for c in getattr(m, "tool_calls", ())]) for m in messages]


def test_the_answer_is_the_last_words_with_plain_facts(build):
    state = say(build(), WORK)
    assert outline(state["messages"][1:]) == [("ai", "Done.", [])]
    call = {"id": "c1", "name": "Read_a_py", "kind": "read", "title": "Read a.py"}
    assert facts(state)["tool_calls"] == [call | {"status": "completed"}]
    assert (facts(state)["turn"], facts(state)["stop_reason"]) == (1, "end_turn")
    assert json.loads(json.dumps(facts(state))) == facts(state)


def test_words_that_a_call_followed_are_still_the_answer(build):
    assert answer(say(build(), f"[[say All good.]] {own_call('c1')}")) == "All good."


def test_names_suit_any_model_api(scripted, pool):
    titles = ["Read a.py", "读取", "写入", "Éditer " * 30]
    node = acp_subgraph(scripted.provider, output_mode="full_history", pool=pool)
    calls = "".join(own_call(f"c{n}", title) for n, title in enumerate(titles))
    messages = say(embed(node, name="Code Reviewer"), f"{calls} [[say ok]]")["messages"][1:]
    assert {m.name for m in messages if m.type == "ai"} == {"Code_Reviewer"}
    names = [call["name"] for m in messages if m.type == "ai" for call in m.tool_calls]
    assert names == [m.name for m in messages if m.type == "tool"]
    assert len(set(names)) == 4 and all(re.fullmatch(r"[\w-]{1,64}", n, re.ASCII) for n in names)


def test_a_key_gets_the_text_and_messages_nothing(build):
    state = say(build(output="review"), WORK)
    assert (state["review"], len(state["messages"])) == ("Done.", 1)


def test_a_key_gets_the_validated_data(build):
    graph = build(output="review", response_format={"type": "object"})
    assert say(graph, '[[say {"n": 1}]]')["review"] == {"n": 1}


def test_a_key_never_hides_that_the_turn_stopped_short(build):
    with pytest.raises(ACPOutputError, match="max_tokens") as raised:
        say(build(output="review"), "[[say half]] [[stop max_tokens]]")
    assert raised.value.text == "half"


async def steps_later(result):
    return {"review": outline(result.messages)}


@pytest.mark.parametrize("output", [lambda r: {"review": outline(r.messages)}, steps_later])
def test_a_function_gets_the_whole_result(build, output):
    steps = [("ai", "Looking.", [{"path": "a.py"}]), ("tool", "out", []), ("ai", "Done.", [])]
    assert say(build(output=output), WORK)["review"] == steps


@pytest.mark.parametrize(
    ("output", "said"), [(lambda r: {"nowhere": 1}, "'nowhere'"), (lambda r: r.message, "a str")]
)
def test_an_update_that_would_be_dropped_is_an_error(build, output, said):
    with pytest.raises(ACPOutputError, match=said):
        say(build(output=output), "hi")


def test_a_function_may_route_the_parent(scripted, pool):
    def route(result):
        return Command(update={"review": "seen"}, goto=result.message)

    builder = StateGraph(State)
    builder.add_node("agent", acp_subgraph(scripted.provider, output=route, pool=pool))
    builder.add_node("merge", lambda state: {"review": f"{state['review']}, merged"})
    graph = builder.add_edge(START, "agent").compile()
    assert say(graph, "[[say merge]]")["review"] == "seen, merged"


def test_full_history_pairs_each_call_with_its_result(build):
    failing = own_call("c2", status="failed", output="no such file")
    graph = build(output_mode="full_history")
    messages = say(graph, f"{WORK} {failing}")["messages"][1:]
    assert outline(messages) == [
        ("ai", "Looking.", [{"path": "a.py"}]),
        ("tool", "out", []),
        ("ai", "Done.", [{}]),
        ("tool", "no such file", []),
        ("ai", "", []),
    ]
    results = [(m.tool_call_id, m.status) for m in messages if isinstance(m, ToolMessage)]
    assert results == [("c1", "success"), ("c2", "error")]


def test_the_agent_is_not_sent_its_own_steps(scripted, build):
    graph = build(output_mode="full_history")
    say(graph, WORK)
    say(graph, "next")
    assert scripted.prompts[1] == "next"


@pytest.mark.parametrize("is_lost", [False, True], ids=["parked", "lost"])
def test_alone_the_steps_so_far_are_in_the_state_before_each_question(scripted, pool, is_lost):
    options = {"output_mode": "full_history", "checkpointer": InMemorySaver(), "pool": pool}
    graph = acp_subgraph(scripted.provider, **options)
    say(graph, f"{own_call('c1')} [[run one]] [[run two]] [[say Done.]]")
    steps = [("ai", "", [{}]), ("tool", "out", [])]
    for command in ("one", "two"):
        steps.append(asking := ("ai", "", [{"command": command}]))
        assert outline(graph.get_state(thread()).values["messages"][1:]) == steps
        if is_lost:
            pool.close()
            note = "(No result: the turn was cut short. If this call was allowed, it may have run.)"
            steps += [("tool", note, [])]
            steps.append(asking)
        graph.invoke(APPROVE, thread())
        steps.append(("tool", "done", []))
    assert outline(graph.get_state(thread()).values["messages"][1:]) == [
        *steps,
        ("ai", "Done.", []),
    ]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_real_agents_steps_have_their_input_and_output(lab, pool, workdir, agent):
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    node = ACPNode(lab.use(agent), tools=[add], permissions="allow", cwd=workdir, pool=pool)
    result = node.invoke('[[run echo $((6 * 7))]] [[call add {"a": 1, "b": 2}]]')
    call, output, *ours, last = result.messages
    assert "6 * 7" in json.dumps(call.tool_calls[0]["args"])
    assert (output.tool_call_id, output.status) == (call.tool_calls[0]["id"], "success")
    assert "42" in output.text and "42" in last.text
    assert outline(ours) == [("ai", "", [{"a": 1, "b": 2}]), ("tool", "3", [])]
