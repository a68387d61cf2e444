"""Usage, cost and the model's name."""

import pytest
from langchain_core.callbacks import get_usage_metadata_callback
from langgraph.types import Command

from langgraph_acp import ACPNode, ACPPromptError, acp_subgraph
from tests.support.graphs import embed, facts, say, thread
from tests.support.updates import own_call, update, usage

CACHED = {
    "input_tokens": 40_003,
    "output_tokens": 22,
    "total_tokens": 40_025,
    "input_token_details": {"cache_read": 40_000, "cache_creation": 0},
}
THOUGHT = {
    "input_tokens": 10,
    "output_tokens": 25,
    "total_tokens": 35,
    "output_token_details": {"reasoning": 20},
}


@pytest.mark.parametrize(
    ("reported", "expected"),
    [
        (usage(input=3, output=22, cachedRead=40_000, total=40_025), CACHED),
        (usage(input=40_003, output=22, cachedRead=40_000, total=40_025), CACHED),
        ("", None),
        (usage(input=10, output=5, thought=20, total=35), THOUGHT),
        (usage(input=10, output=25, thought=20, total=35), THOUGHT),
        (
            usage(input=40_000, output=22, cachedWrite=3, total=40_025),
            CACHED | {"input_token_details": {"cache_read": 0, "cache_creation": 3}},
        ),
    ],
    ids=["cache beside", "cache inside", "none", "thought beside", "thought inside", "small cache"],
)
def test_every_convention_gives_the_same_counts(scripted, pool, reported, expected):
    result = ACPNode(scripted.provider, pool=pool).invoke(f"{reported} [[say hi]]")
    assert result.usage_metadata == result.messages[-1].usage_metadata == expected


@pytest.mark.parametrize("output_mode", ["last_message", "full_history"])
def test_the_callback_counts_a_turn_of_many_steps_once(scripted, pool, output_mode):
    scripted.configure(options={"model": ["small"]})
    graph = embed(acp_subgraph(scripted.provider, output_mode=output_mode, pool=pool))
    steps = f"[[say a]] {own_call('c1')} [[say b]] [[run ls]] [[say c]]"
    with get_usage_metadata_callback() as counted:
        say(graph, f"{usage(input=7, output=3, total=10)} {steps}")
        state = graph.invoke(Command(resume={"type": "approve"}), thread())
    expected = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
    assert counted.usage_metadata == {"small": expected}
    assert [m.usage_metadata for m in state["messages"] if getattr(m, "usage_metadata", 0)] == [
        expected
    ]


def test_tokens_spent_on_a_turn_with_no_answer_are_counted(scripted, pool):
    with get_usage_metadata_callback() as counted, pytest.raises(ACPPromptError):
        ACPNode(scripted.provider, pool=pool).invoke(f"{usage(input=7, total=7)} [[stop]]")
    assert counted.usage_metadata["scripted"]["input_tokens"] == 7


def test_cost_is_this_turns_share_of_the_running_total(scripted, pool):
    graph, costs = embed(acp_subgraph(scripted.provider, pool=pool)), []
    for total in (0.1, 0.3, None, 0.6):
        report = update("usage_update", used=1, size=9, cost={"amount": total, "currency": "EUR"})
        costs.append(facts(say(graph, f"{report} [[say hi]]"))["cost"])
    assert [cost and cost["amount"] for cost in costs] == [0.1, 0.2, None, 0.3]
    assert costs[0]["currency"] == "EUR"


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_the_callback_agrees_with_a_real_agents_model(lab, pool, workdir, agent):
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    graph = embed(acp_subgraph(lab.use(agent), tools=[add], cwd=workdir, pool=pool))
    with get_usage_metadata_callback() as counted:
        say(graph, "[[say one]]")
        say(graph, '[[call add {"a": 1, "b": 2}]]')
        pool.close()
        state = say(graph, "[[say three]]")
    answers = [message for message in state["messages"] if message.type == "ai"]
    # The model reports 100 tokens in and 10 out for each request, and a tool call takes two.
    assert [message.usage_metadata["total_tokens"] for message in answers] == [110, 220, 110]
    [(model, total)] = counted.usage_metadata.items()
    assert (total["input_tokens"], total["output_tokens"]) == (400, 40)
    assert model in {body["model"] for _, body in lab.model.requests}
    if agent == "claude":
        one, two, three = (m.response_metadata["acp"]["cost"]["amount"] for m in answers)
        assert one > 0 and (two, three) == pytest.approx((2 * one, one))
