import operator
from functools import partial
from typing import Annotated

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command

from langgraph_acp import (
    ACPAuthError,
    ACPLimitError,
    ACPLimits,
    ACPNode,
    ACPOptionError,
    ACPPromptError,
    acp_subgraph,
    steer,
)
from langgraph_acp.protocol.translator import Translator, retrying
from langgraph_acp.testing import AskPermission, CallTool, Fail, FakeAgent
from tests.support.graphs import answer, embed, facts, say, thread
from tests.support.person import APPROVE, reply, shown
from tests.support.scripted import Scripted

LIMITED = {"session/prompt": {"code": -32603, "message": "rate limit"}}


@pytest.fixture
def second(tmp_path):
    agent = Scripted(tmp_path / "second")
    yield agent
    agent.kill()


@pytest.fixture
def chain(node, second, pool):
    def build(**options):
        fallback = acp_subgraph(second.provider_with(name="second"), pool=pool, **options)
        return embed(node(**options).with_fallbacks([fallback]))

    return build


def test_the_conversation_is_carried_over_and_back(chain, scripted, second):
    graph = chain()
    say(graph, "token-a")
    scripted.configure(error_on=LIMITED)

    state = say(graph, "token-b [[recall]]")

    assert (facts(state)["agent"], answer(state)) == ("second", "recall: token-a token-b")
    scripted.configure(error_on={})
    assert facts(say(graph, "token-c"))["agent"] == "scripted"
    assert "recall: token-a token-b" in scripted.prompts[-1]


def test_a_question_is_no_failure(chain, scripted, second):
    graph = chain()
    assert shown(say(graph, "[[run a]]")) == "a"
    reply(graph, APPROVE)
    assert (scripted.ran, second.pids) == (["a"], [])


def test_an_answer_goes_to_the_fallback_that_asked(chain, scripted, second, meanwhile):
    scripted.configure(error_on=LIMITED)
    say(graph := chain(), "[[run a]]")
    scripted.configure(error_on={})
    meanwhile()

    reply(graph, APPROVE)

    assert (second.ran, scripted.ran, len(scripted.prompts)) == (["a"], [], 1)


class Labelled(MessagesState):
    labels: Annotated[list, operator.add]


def label(word: str, runtime: ToolRuntime) -> Command:
    """Add a label."""
    seen = ToolMessage("ok", tool_call_id=runtime.tool_call_id)
    return Command(
        update={"labels": [word + str(len(runtime.state["labels"]))], "messages": [seen]}
    )


def labeller(name, *turns):
    first, *later = turns
    agent = FakeAgent([[CallTool("label", {"word": name}), *first], *later])
    return acp_subgraph(agent, name=name, tools=[label])


@pytest.mark.parametrize("is_nested", [False, True])
def test_what_the_tools_wrote_goes_on_to_the_fallback(is_nested):
    a, b = (labeller(name, [Fail("down")]) for name in "ab")
    c = labeller("c", [AskPermission("deploy"), "Done."])
    chain = a.with_fallbacks([b]).with_fallbacks([c]) if is_nested else a.with_fallbacks([b, c])
    graph = embed(chain, state=Labelled)

    say(graph, "Go")

    assert reply(graph, APPROVE)["labels"] == ["a0", "b1", "c2"]


def test_what_the_tools_wrote_counts_once_when_the_chain_is_run_again():
    a = labeller("a", [Fail("down")], [Fail("down")])
    graph = embed(a.with_fallbacks([labeller("b", [Fail("down")], "Done.")]), state=Labelled)
    with pytest.raises(ACPPromptError):
        say(graph, "Go")

    assert graph.invoke(None, thread())["labels"] == ["a0", "b1"]


def test_only_the_fallbacks_goto_is_followed():
    def go(to: str, runtime: ToolRuntime) -> Command:
        """Choose the next node."""
        result = ToolMessage("", tool_call_id=runtime.tool_call_id)
        return Command(goto=to, update={"messages": [result]})

    a, b = (
        acp_subgraph(FakeAgent([[CallTool("go", {"to": to}), end]]), name=to, tools=[go])
        for to, end in (("ship", Fail("down")), ("hold", "Done."))
    )
    builder = StateGraph(Labelled).add_node("agent", a.with_fallbacks([b]))
    for name in ("ship", "hold"):
        builder.add_node(name, lambda state, name=name: {"labels": [name]})

    assert say(builder.add_edge(START, "agent").compile(), "Go")["labels"] == ["hold"]


def test_the_fallback_is_told_what_has_been_done(node, second, pool):
    first = node(permissions="allow", prompt="[[run migrate]] [[error -32603 rate limit]]")
    fallback = acp_subgraph(second.provider_with(name="second"), pool=pool)
    say(embed(first.with_fallbacks([fallback])), "Migrate")
    assert "It made these calls:\n- 'migrate (completed)'" in second.prompts[0]


def test_when_all_fail_the_next_run_starts_with_the_first(chain, scripted, second):
    for agent in (scripted, second):
        agent.configure(error_on=LIMITED)
    with pytest.raises(ACPPromptError, match="'scripted'"):
        say(graph := chain(), "Hello")
    scripted.configure(error_on={})
    assert facts(graph.invoke(None, thread()))["agent"] == "scripted"


def test_a_limit_is_not_got_round(chain, second):
    with pytest.raises(ACPLimitError):
        say(chain(limits=ACPLimits(tool_calls=0)), "[[run a]]")
    assert second.pids == []


@pytest.mark.anyio
async def test_a_function_falls_back_on_any_runnable(scripted, pool):
    scripted.configure(error_on=LIMITED)
    ask = ACPNode(scripted.provider, pool=pool).with_fallbacks([RunnableLambda(str.upper)])
    assert await ask.ainvoke("hi") == "HI"
    assert await ask.abatch(["hi"]) == ask.batch(["hi"]) == [*ask.stream("hi")] == ["HI"]


def test_agents_of_one_name_are_refused(node):
    with pytest.raises(ACPOptionError, match="a `name` of its own"):
        node().with_fallbacks([node()])


def test_a_chain_that_is_added_to_still_asks(node, scripted, second, pool):
    fallback = acp_subgraph(second.provider_with(name="second"), pool=pool)
    graph = embed(node().with_fallbacks([fallback]).with_fallbacks([acp_subgraph("demo")]))
    assert shown(say(graph, "[[run a]]")) == "a"
    with pytest.raises(ACPOptionError, match="a `name` of its own"):
        node().with_fallbacks([fallback]).with_fallbacks([node()])


def test_an_agent_is_left_to_retry_if_nobody_would_take_over(scripted, pool):
    class Retrying(Translator):
        def on_update(self, update):
            return retrying("HTTP 429", 2), update

    class Provider(type(scripted.provider)):
        def translator(self, launch):
            return Retrying()

    first = ACPNode(Provider(**vars(scripted.provider)), pool=pool)
    chain = partial(first.with_fallbacks, [RunnableLambda(lambda _: "fallback")])
    prompt = "[[think hm]] [[run a]] [[say done]]"
    assert chain().invoke("[[think hm]] [[hang]]") == "fallback"
    assert chain(exceptions_to_handle=(ACPAuthError,)).invoke(prompt).message == "done"


def test_agents_with_checkpointers_of_their_own_need_a_graph(node, scripted):
    chain = node(checkpointer=InMemorySaver()).with_fallbacks([acp_subgraph("demo")])
    with pytest.raises(ACPOptionError, match="to a graph as one node"):
        say(chain, "Hello")
    assert scripted.pids == []


def test_a_steered_message_goes_with_the_turn(node, scripted, second, pool, meanwhile):
    fallback = acp_subgraph(second.provider_with(name="second"), pool=pool, prompt="[[run b]]")
    graph = embed(node().with_fallbacks([fallback]))
    say(graph, "[[run a]] [[error -32603 rate limit]]")
    assert steer(thread(), "token-steered")
    assert shown(reply(graph, APPROVE)) == "b"
    meanwhile()

    assert reply(graph, APPROVE)["messages"][-2].text == "token-steered"

    assert [m.text for m in say(graph, "[[say Hi]]")["messages"]].index("token-steered") == 1
    for agent in (scripted, second):
        assert "".join(agent.prompts).count("token-steered") == 1


def test_a_steered_message_is_handed_on_only_once(node, scripted, second, pool):
    options = {"prompt": "[[run a]]", "output": lambda _: None}
    provider = second.provider_with(name="second")
    fallback = acp_subgraph(provider, pool=pool, permissions="allow", **options)
    say(graph := embed(node(**options).with_fallbacks([fallback])), "Go")
    assert steer(thread(), "token-steered")
    pool.close()
    scripted.configure(error_on=LIMITED)

    reply(graph, APPROVE)
    say(graph, "Again")

    assert ["token-steered" in prompt for prompt in second.prompts] == [True, False]
