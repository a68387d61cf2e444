"""`tools=`: what a tool can read and write, embedded and alone."""

import json
import operator
from dataclasses import dataclass, field
from typing import Annotated, Any, TypedDict

import pytest
from langchain_core.messages import AnyMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import InjectedState, ToolRuntime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Overwrite, interrupt
from pydantic import BaseModel

from langgraph_acp import ACPNode, ACPOptionError, ACPOutputError, acp_subgraph
from tests.support.graphs import answer, embed, facts, say, thread

Messages = Annotated[list[AnyMessage], add_messages]
Notes = Annotated[list[str], operator.add]


class AsDict(TypedDict):
    messages: Messages
    notes: Notes
    count: int


@dataclass
class AsDataclass:
    messages: Messages = field(default_factory=list)
    notes: Notes = field(default_factory=list)
    count: int = 0


class AsModel(BaseModel):
    messages: Messages = []
    notes: Notes = []
    count: int = 0


def reply(runtime, text, **update):
    return {"messages": [ToolMessage(text, tool_call_id=runtime.tool_call_id)], **update}


@tool
def note(
    text: str, count: Annotated[int, InjectedState("count")], runtime: ToolRuntime[Any, Any]
) -> Command:
    """Keep a note."""
    said = f"{type(runtime.state).__name__} {count}"
    return Command(update=reply(runtime, said, notes=[text], count=count + 1))


@tool
def hand_over(runtime: ToolRuntime) -> Command:
    """Pass the task on."""
    return Command(update=reply(runtime, "passed on"), goto="expert", graph=Command.PARENT)


TWO_NOTES = {
    "messages": '[[call note {"text": "a"}]] [[call note {"text": "b"}]]',
    "notes": ["first"],
    "count": 5,
}


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("is_embedded", [True, False], ids=["embedded", "alone"])
@pytest.mark.parametrize("schema", [AsDict, AsDataclass, AsModel])
async def test_a_tool_reads_and_updates_the_state(scripted, pool, schema, is_embedded, is_async):
    alone = {} if is_embedded else {"state_schema": schema, "checkpointer": InMemorySaver()}
    node = acp_subgraph(scripted.provider, tools=[note], pool=pool, **alone)
    graph = embed(node, state=schema) if is_embedded else node
    state = (
        await graph.ainvoke(TWO_NOTES, thread()) if is_async else graph.invoke(TWO_NOTES, thread())
    )
    kind = "dict" if schema is AsDict else schema.__name__
    assert answer(state) == f"result: {kind} 5\nresult: {kind} 6"
    assert (state["notes"], state["count"]) == (["first", "a", "b"], 7)
    assert [message.type for message in state["messages"]] == ["human", "ai"]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_real_agent_calls_unasked_and_updates_the_parent(lab, pool, workdir, agent):
    node = acp_subgraph(lab.use(agent), tools=[note], cwd=workdir, pool=pool)
    state = embed(node, state=AsDict).invoke(TWO_NOTES, thread())
    assert "dict 5" in answer(state) and "dict 6" in answer(state)
    assert (state["notes"], state["count"]) == (["first", "a", "b"], 7)
    assert [call["name"] for call in facts(state)["tool_calls"]] == ["note", "note"]
    assert facts(state)["permissions"] == []


def test_the_agent_sees_no_injected_argument(scripted, pool):
    listing = '[[request mcp/message {"method": "tools/list"}]]'
    graph = embed(acp_subgraph(scripted.provider, tools=[note], pool=pool))
    [listed] = json.loads(answer(say(graph, listing)).removeprefix("result: "))["result"]["tools"]
    assert (listed["name"], listed["description"]) == ("note", "Keep a note.")
    assert list(listed["inputSchema"]["properties"]) == ["text"]


def test_the_agent_cannot_supply_an_injected_argument(scripted, pool):
    graph = embed(acp_subgraph(scripted.provider, tools=[note], pool=pool), state=AsDict)
    given = {"messages": '[[call note {"text": "a", "count": 99}]]', "count": 1}
    assert graph.invoke(given, thread())["count"] == 2


@pytest.mark.parametrize("is_embedded", [True, False], ids=["embedded", "alone"])
async def test_an_async_tool_gets_the_store_context_and_writer(scripted, pool, is_embedded):
    @dataclass
    class Context:
        user: str

    async def remember(fact: str, runtime: ToolRuntime[Any, Any]) -> str:
        """Keep a fact."""
        await runtime.store.aput(("facts",), runtime.context.user, {"fact": fact})
        runtime.stream_writer({"type": "kept"})
        return "kept"

    store = InMemoryStore()
    alone = {} if is_embedded else {"store": store, "context_schema": Context}
    graph = acp_subgraph(scripted.provider, tools=[remember], pool=pool, **alone)
    if is_embedded:
        builder = StateGraph(MessagesState, context_schema=Context).add_node("agent", graph)
        graph = builder.add_edge(START, "agent").compile(store=store)
    given = {"messages": '[[call remember {"fact": "tea"}]]'}
    stream = graph.astream(given, context=Context("ada"), stream_mode="custom", subgraphs=True)
    assert {"type": "kept"} in [event async for _, event in stream]
    assert store.get(("facts",), "ada").value == {"fact": "tea"}


def test_a_tools_goto_routes_the_parent_once_the_turn_ends(scripted, pool):
    builder = StateGraph(MessagesState)
    builder.add_node("agent", acp_subgraph(scripted.provider, tools=[hand_over], pool=pool))
    builder.add_node("expert", lambda state: {"messages": [("ai", "expert here")]})
    state = say(builder.add_edge(START, "agent").compile(), "[[call hand_over]]")
    assert [m.text for m in state["messages"][1:]] == ["result: passed on", "expert here"]


def test_a_goto_with_no_parent_is_an_error(scripted, pool):
    with pytest.raises(ACPOutputError, match="no parent graph"):
        say(acp_subgraph(scripted.provider, tools=[hand_over], pool=pool), "[[call hand_over]]")


@pytest.mark.parametrize("is_embedded", [True, False], ids=["embedded", "alone"])
def test_a_write_to_a_missing_key_stops_the_turn_at_once(scripted, pool, is_embedded):
    def stray(runtime: ToolRuntime) -> Command:
        """Write where nothing is."""
        return Command(update=reply(runtime, "ok", nowhere=1))

    node = acp_subgraph(scripted.provider, tools=[stray], pool=pool)
    with pytest.raises(ACPOutputError, match="'nowhere'"):
        say(embed(node) if is_embedded else node, "[[call stray]] [[mark went-on]]")
    assert not scripted.reached("went-on")


def test_a_write_that_no_state_would_get_is_an_error(scripted, pool):
    with pytest.raises(ACPOutputError, match="no state would get it"):
        ACPNode(scripted.provider, tools=[note], pool=pool).invoke(TWO_NOTES)


@pytest.mark.parametrize(
    ("call", "said"), [('add {"a": "one", "b": 2}', "valid integer"), ("nothing", "[add]")]
)
def test_a_wrong_call_goes_back_to_the_agent(scripted, pool, add, call, said):
    state = say(embed(acp_subgraph(scripted.provider, tools=[add], pool=pool)), f"[[call {call}]]")
    assert answer(state).startswith("error: ") and said in answer(state)


def test_a_tools_exception_stops_the_run_which_can_go_on(scripted, pool):
    outcomes = [OSError("disk full"), "saved"]

    def save() -> str:
        """Save."""
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    graph = embed(acp_subgraph(scripted.provider, tools=[save], pool=pool))
    with pytest.raises(OSError, match="disk full"):
        say(graph, "[[call save]]")
    assert answer(graph.invoke(None, thread())) == "result: saved"
    assert len(scripted.prompts) == 1


def test_a_tool_may_return_images(scripted, pool):
    def chart() -> list:
        """Draw."""
        return [
            {"type": "text", "text": "look"},
            {"type": "image", "base64": "aGk=", "mime_type": "image/png"},
            {"type": "image", "url": "https://example.invalid/a.png"},
        ]

    state = say(embed(acp_subgraph(scripted.provider, tools=[chart], pool=pool)), "[[call chart]]")
    assert answer(state) == "result: look<image><resource_link>"


@pytest.mark.parametrize("is_embedded", [True, False], ids=["embedded", "alone"])
def test_forty_calls_pass_a_recursion_limit_of_25(scripted, pool, add, sums, is_embedded):
    node = acp_subgraph(scripted.provider, tools=[add], pool=pool)
    calls = " ".join(f'[[call add {{"a": {n}, "b": 0}}]]' for n in range(40))
    graph = embed(node) if is_embedded else node
    state = graph.invoke({"messages": calls}, thread(recursion_limit=25))
    assert answer(state).endswith("result: 39")
    assert sums == [(n, 0) for n in range(40)]


@pytest.mark.parametrize(("tools", "said"), [([note, note], "same name"), ([3], "takes LangChain")])
def test_wrong_tools_fail_at_build(tools, said):
    with pytest.raises(ACPOptionError, match=said):
        acp_subgraph("demo", tools=tools)


@pytest.mark.parametrize("is_wrapped", [False, True])
@pytest.mark.parametrize(
    ("reducer", "write"),
    [(operator.add, list), (operator.iadd, list), (lambda kept, item: [*kept, item], str)],
    ids=["add", "in place", "one item"],
)
def test_several_writes_to_one_key_each_count_once(scripted, pool, reducer, write, is_wrapped):
    class State(MessagesState):
        letters: Annotated[list, reducer]

    def note(letter: str, runtime: ToolRuntime) -> Command:
        """Note a letter."""
        done = ToolMessage("noted", tool_call_id=runtime.tool_call_id)
        return Command(update={"letters": write(letter), "messages": [done]})

    agent = acp_subgraph(scripted.provider, tools=[note], pool=pool)
    graph = embed((lambda state: agent.invoke(state)) if is_wrapped else agent, state=State)
    calls = "".join(f'[[call note {{"letter": "{letter}"}}]]' for letter in "abc")
    assert say(graph, calls)["letters"] == ["a", "b", "c"]


def extend_each(kept, new):
    for key, items in new.items():
        if key in kept:
            kept[key].extend(items)
        else:
            kept[key] = items
    return kept


@pytest.mark.parametrize(
    ("kind", "reducer", "writes", "result"),
    [
        (dict, extend_each, lambda: [{"k": [each]} for each in "abc"], {"k": ["a", "b", "c"]}),
        (list, operator.iadd, lambda: [Overwrite(["a"]), ["b"], ["c"]], ["a", "b", "c"]),
    ],
    ids=["nested", "overwritten"],
)
def test_a_reducer_that_changes_a_write_gets_each_once(node, kind, reducer, writes, result):
    class State(MessagesState):
        found: Annotated[kind, reducer]

    left = writes()

    def find(runtime: ToolRuntime) -> Command:
        """Find the next."""
        return Command(update=reply(runtime, "found", found=left.pop(0)))

    assert say(embed(node(tools=[find]), state=State), "[[call find]]" * 3)["found"] == result


def test_what_a_tool_changes_in_place_before_it_pauses_is_dropped(node):
    class State(MessagesState):
        cart: dict

    def add(runtime: ToolRuntime) -> Command:
        """Add an item, and ask about any but the first."""
        cart = runtime.state.get("cart") or {"items": []}
        cart["items"].append("item")
        if len(cart["items"]) > 1:
            interrupt("Another?")
        return Command(update=reply(runtime, "added", cart=cart))

    graph = embed(node(tools=[add]), state=State)
    say(graph, "[[call add]]" * 2)

    assert graph.invoke(Command(resume="yes"), thread())["cart"] == {"items": ["item", "item"]}
