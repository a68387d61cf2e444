"""The agent among LangGraph's other features, and called from a node's own code."""

import asyncio
import itertools
import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.managed import RemainingSteps
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command, Overwrite, RetryPolicy, Send

from langgraph_acp import ACPNode, ACPOutputError, acp_subgraph, acp_tool
from langgraph_acp.testing import AskPermission, CallTool, Fail, FakeAgent
from tests.support.graphs import answer, embed, facts, question, say, thread

APPROVE = Command(resume={"type": "approve"})
RETRY = RetryPolicy(initial_interval=0, jitter=False)


class Notes(MessagesState):
    notes: Annotated[list, operator.add]


def note(text: str, runtime: ToolRuntime) -> Command:
    """Add a note, or clear them all."""
    done = ToolMessage("done", tool_call_id=runtime.tool_call_id)
    return Command(update={"notes": [text] if text else Overwrite([]), "messages": [done]})


@pytest.fixture
def asker(pool):
    """Asks about its prompt, and answers with it."""
    fake = FakeAgent([lambda text: [AskPermission(text), f"re:{text}"]])
    return fake, ACPNode(fake, permissions="ask", pool=pool)


@pytest.mark.parametrize("is_outer", [False, True])
async def test_a_node_timeout_leaves_asking_and_remembering_as_they_are(scripted, pool, is_outer):
    scripted.configure(last_block_only=True)
    node = acp_subgraph(scripted.provider, pool=pool)
    graph = embed(embed(node, False) if is_outer else node, timeout=600)
    question(await graph.ainvoke({"messages": "[[run ls]]"}, thread()))
    assert answer(await graph.ainvoke(APPROVE, thread())) == "ran: ls"
    assert facts(await graph.ainvoke({"messages": "more"}, thread()))["turn"] == (
        1 if is_outer else 2
    )


def test_a_judges_verdict_is_not_replayed_for_another_request(pool):
    judged = []

    def judge(state):
        judged.append(command := state["messages"][-1].text)
        return {"messages": [AIMessage("allow" if command == "ls" else "deny")]}

    def policy(request):
        return answer(embed(judge, False).invoke({"messages": request.command}))

    fake = FakeAgent(
        [[AskPermission("ls"), Fail(is_transient=True)], [AskPermission("rm"), "done"]]
    )
    say(embed(acp_subgraph(fake, permissions=policy, pool=pool), retry_policy=RETRY), "go")
    assert (judged, fake.approvals) == (["ls", "rm"], [True, False])


async def test_calls_that_start_in_another_order_get_their_own_answers(asker):
    fake, agent = asker
    orders = itertools.cycle(["abc", "cba", "bca"])

    async def node(state):
        order = next(orders)
        results = await asyncio.gather(*map(agent, order))
        return {"notes": sorted(zip(order, [r.message for r in results], strict=True))}

    graph = embed(node, state=Notes)
    state = await graph.ainvoke({"messages": "go"}, thread())
    for _ in "abc":
        state = await graph.ainvoke(APPROVE, thread())
    assert state["notes"] == [(letter, f"re:{letter}") for letter in "abc"]
    assert sorted(fake.prompts) == ["a", "b", "c"]


def test_a_node_may_skip_the_calls_that_it_has_made(asker):
    _, agent = asker
    done = {}

    def node(state):
        for task in "ab":
            done[task] = done.get(task) or agent.invoke(task).message

    graph = embed(node)
    say(graph, "go")
    graph.invoke(APPROVE, thread())
    graph.invoke(APPROVE, thread())
    assert done == {"a": "re:a", "b": "re:b"}


def test_a_paused_call_goes_on_though_the_node_words_it_anew(asker):
    fake, agent = asker
    numbers = itertools.count()
    graph = embed(lambda _: {"notes": [agent.invoke(f"n{next(numbers)}").message]}, state=Notes)
    say(graph, "go")
    assert graph.invoke(APPROVE, thread())["notes"] == ["re:n0"]
    assert fake.prompts == ["n0"]


@pytest.mark.parametrize(("prompts", "sent"), [("ab", ["a", "b"]), ("aa", ["a"])])
def test_a_retried_node_sends_a_new_prompt_and_not_an_answered_one(pool, prompts, sent):
    fake = FakeAgent([str.upper])
    agent = ACPNode(fake, pool=pool)

    def node(state, runtime):
        attempt = runtime.execution_info.node_attempt
        result = agent.invoke(prompts[attempt - 1])
        if attempt == 1:
            raise ConnectionError
        return {"notes": [result.message]}

    assert say(embed(node, state=Notes, retry_policy=RETRY), "go")["notes"] == [prompts[1].upper()]
    assert fake.prompts == sent


def test_with_retry_keeps_the_conversation(scripted, pool):
    graph = embed(
        acp_subgraph(scripted.provider, pool=pool).with_retry(wait_exponential_jitter=False)
    )
    say(graph, "token-a")
    assert answer(say(graph, "token-b [[think hm]] [[crash-once 3]] [[say done]]")) == "done"
    assert answer(say(graph, "[[recall]]")) == "recall: token-a token-b"


def test_only_the_last_step_of_a_pipe_must_fit_the_parent(pool):
    class Review(TypedDict):
        review: str

    def agent(**options):
        return acp_subgraph(FakeAgent(["LGTM"]), prompt="Review", pool=pool, **options)

    piped = agent() | RunnableLambda(lambda update: {"review": answer(update)})
    assert embed(piped, state=Review).invoke({"review": ""}, thread()) == {"review": "LGTM"}
    with pytest.raises(ACPOutputError, match="'reviw'"):
        embed(RunnableLambda(dict) | agent(output="reviw"), state=Review).invoke({}, thread())


def test_the_output_can_hand_off_to_an_outer_graph(pool):
    def hand_off(result):
        return Command(graph=Command.PARENT, goto="expert", update={"notes": [result.message]})

    builder = StateGraph(Notes)
    builder.add_node(
        "team", embed(acp_subgraph(FakeAgent(["help"]), output=hand_off, pool=pool), False)
    )
    builder.add_node("expert", lambda state: {"notes": ["helped"]})
    assert say(builder.add_edge(START, "team").compile(), "go")["notes"] == ["help", "helped"]


def test_a_hand_off_does_not_drop_what_the_tools_wrote(pool):
    fake, saver = FakeAgent([[CallTool("note", {"text": "kept"}), "help"]]), InMemorySaver()

    def outer(output):
        agent = acp_subgraph(fake, tools=[note], output=output, pool=pool)
        return embed(embed(agent, False, state=Notes), saver, name="team", state=Notes)

    with pytest.raises(ACPOutputError, match=r"tools wrote \(notes\).*next node"):
        say(outer(lambda _: Command(graph=Command.PARENT, goto=END)), "go")

    state = outer(lambda result: {"notes": [result.message]}).invoke(None, thread())
    assert (state["notes"], len(fake.prompts)) == (["kept", "help"], 1)


def test_a_write_after_an_overwrite_counts(pool):
    fake = FakeAgent([[CallTool("note", {"text": text}) for text in ("", "new")]])
    graph = embed(acp_subgraph(fake, tools=[note], pool=pool), state=Notes)
    assert graph.invoke({"messages": "go", "notes": ["old"]}, thread())["notes"] == ["new"]


@pytest.mark.parametrize(
    ("failure", "said"),
    [(Fail("then it broke"), "then it broke"), (CallTool("stray", {}), "'nowhere'")],
    ids=["in the agent", "in a tool"],
)
def test_a_failed_subagents_writes_are_kept(pool, failure, said):
    def stray(runtime: ToolRuntime) -> Command:
        """Write where nothing is."""
        reply = ToolMessage("ok", tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [reply], "nowhere": 1})

    fake = FakeAgent([[CallTool("note", {"text": "saved"}), failure]])
    graph = embed(ToolNode([acp_tool(fake, tools=[note, stray], pool=pool)]), state=Notes)
    call = {"id": "1", "name": "fake", "args": {"task": "go"}}
    state = graph.invoke({"messages": [AIMessage("", tool_calls=[call])]}, thread())
    assert (state["notes"], state["messages"][-1].status) == (["saved"], "error")
    assert said in answer(state)


def test_a_malformed_answer_does_not_go_to_the_error_handler(scripted, pool):
    node = acp_subgraph(scripted.provider, pool=pool)
    graph = embed(node, error_handler=lambda state: {"messages": [AIMessage("handled")]})
    asked = question(say(graph, "[[run ls]]"))
    again = question(graph.invoke(Command(resume="yes"), thread()))
    assert (again.id, scripted.ran) == (asked.id, [])
    assert "still open" in again.value["error"]
    assert answer(graph.invoke(APPROVE, thread())) == "ran: ls"


def test_with_a_prompt_the_state_may_be_anything(pool):
    node = acp_subgraph(FakeAgent([str.upper]), prompt=lambda n: f"pr {n}", pool=pool)
    builder = StateGraph(MessagesState).add_node("agent", node)
    builder.add_conditional_edges(START, lambda state: [Send("agent", 918)])
    assert answer(say(builder.compile(), "go")) == "PR 918"


def test_messages_may_be_a_tuple(pool):
    fake = FakeAgent()
    ACPNode(fake, pool=pool).invoke({"messages": (HumanMessage("one"), HumanMessage("two"))})
    assert fake.prompts[0].count("<message ") == 2


def test_a_state_schema_may_have_managed_values(pool):
    class State(MessagesState):
        remaining: RemainingSteps

    graph = acp_subgraph(FakeAgent(), state_schema=State, checkpointer=InMemorySaver(), pool=pool)
    assert list(say(graph, "go")) == ["messages"]


def test_an_acp_node_in_a_sync_run(pool):
    assert answer(say(embed(ACPNode(FakeAgent(["hi"]), pool=pool)), "go")) == "hi"
