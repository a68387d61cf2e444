"""`langgraph_acp.testing`, as users test their own graphs with it."""

import psutil
import pytest
from langchain_core.tools import tool
from langgraph.types import Command, RetryPolicy
from pydantic import BaseModel

from langgraph_acp import (
    ACPAgentNotFoundError,
    ACPNode,
    ACPOptionError,
    ACPPromptError,
    acp_subgraph,
    default_registry,
    testing,
)
from langgraph_acp.testing import AskPermission, CallTool, Fail, FakeAgent
from tests.support.graphs import answer, embed, facts, question, say, thread


def test_override_reaches_a_graph_built_before_it_and_starts_no_process(pool, own_watchdog):
    graph = embed(acp_subgraph("claude", model="any", mode="plan", config={"x": "y"}, pool=pool))
    real, fake = default_registry().get("claude"), FakeAgent(["LGTM", "Still fine"])
    children = set(psutil.Process().children())
    with testing.override(claude=fake):
        states = [say(graph, text) for text in ("one", "two", "three")]
        assert set(psutil.Process().children()) <= children
    assert [*map(answer, states)] == ["LGTM", "Still fine", "Still fine"]
    assert fake.prompts == ["one", "two", "three"]
    assert facts(states[-1])["agent"] == "claude"
    assert default_registry().get("claude") is real


def test_an_overridden_name_that_was_unknown_is_unknown_again(pool):
    with testing.override(mine=FakeAgent(["hi"])):
        assert ACPNode("mine", pool=pool).invoke("x").message == "hi"
    with pytest.raises(ACPAgentNotFoundError):
        ACPNode("mine")


def test_a_turn_can_be_a_function_of_the_prompt(pool):
    assert ACPNode(FakeAgent([str.upper]), pool=pool).invoke("quiet").message == "QUIET"


def test_it_calls_a_tool(pool):
    @tool
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    fake = FakeAgent([[CallTool("add", {"a": 1, "b": 2}), "done"]])
    result = ACPNode(fake, tools=[add], pool=pool).invoke("x")
    assert (result.message, fake.tool_results) == ("done", ["3"])
    assert [call["name"] for call in result.tool_calls] == ["add"]


@pytest.mark.parametrize("is_cold", [False, True])
@pytest.mark.parametrize(
    "decision", [{"type": "approve"}, {"type": "reject"}, {"type": "reject", "message": "no"}]
)
def test_it_asks_and_finishes_the_same_turn(pool, decision, is_cold):
    fake = FakeAgent([[AskPermission("make deploy"), "finished"], "next"])
    graph = embed(acp_subgraph(fake, pool=pool))
    assert question(say(graph, "go")).value["args"] == {"command": "make deploy"}
    if is_cold:
        pool.close()
    assert answer(graph.invoke(Command(resume=decision), thread())) == "finished"
    assert fake.approvals == [decision["type"] == "approve"]
    assert answer(say(graph, "more")) == "next"


def test_it_asks_to_write_and_writes_nothing(pool, workdir):
    fake = FakeAgent([AskPermission(path="a.txt", text="hello")])
    graph = embed(acp_subgraph(fake, cwd=workdir, pool=pool))
    assert "+hello" in question(say(graph, "go")).value["description"]
    graph.invoke(Command(resume={"type": "approve"}), thread())
    assert (fake.approvals, list(workdir.iterdir())) == ([True], [])


def test_it_fails_and_only_a_transient_failure_is_retried(pool):
    retry = RetryPolicy(initial_interval=0, jitter=False)

    def run(failure):
        node = acp_subgraph(FakeAgent([failure, "recovered"]), pool=pool)
        return say(embed(node, retry_policy=retry), "go")

    assert answer(run(Fail(is_transient=True))) == "recovered"
    with pytest.raises(ACPPromptError, match="out of credit"):
        run(Fail("out of credit"))


def test_a_repair_prompt_takes_the_next_turn(pool):
    class Verdict(BaseModel):
        ok: bool

    node = ACPNode(FakeAgent(["fine", '{"ok": true}']), response_format=Verdict, pool=pool)
    assert node.invoke("x").structured_response == Verdict(ok=True)


@pytest.mark.parametrize(
    "build", [lambda: FakeAgent([]), lambda: FakeAgent([{"ok": True}]), AskPermission]
)
def test_a_wrong_script_is_refused(build):
    with pytest.raises(ACPOptionError):
        build()
