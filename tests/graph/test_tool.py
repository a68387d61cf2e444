"""`acp_tool`: an agent as another agent's tool."""

import asyncio
import json
import threading
from typing import Annotated

import pytest
from langchain.agents import AgentState, create_agent
from langchain_core.callbacks import get_usage_metadata_callback
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command
from pydantic import BaseModel

from langgraph_acp import ACPPromptError, acp_tool
from tests.support.graphs import embed, thread
from tests.support.scripted import heard
from tests.support.waiting import DEADLINE, eventually


class Supervisor(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def handing(name, **tasks):
    calls = [{"name": name, "id": key, "args": {"task": task}} for key, task in tasks.items()]
    return AIMessage("", tool_calls=calls)


def supervisor(tool, *replies, **options):
    model = Supervisor(messages=iter([*replies, AIMessage("all done")]))
    return create_agent(model, tools=[tool], checkpointer=InMemorySaver(), **options)


def results(state):
    return {m.tool_call_id: m for m in state["messages"] if isinstance(m, ToolMessage)}


def decide(state, approved):
    """Approve the question whose command holds that word, and reject the other."""
    assert len(state["__interrupt__"]) == 2
    return Command(
        resume={
            asked.id: {
                "type": "approve" if approved in asked.value["args"]["command"] else "reject"
            }
            for asked in state["__interrupt__"]
        }
    )


def test_the_model_sees_a_name_a_description_and_a_task():
    tool = acp_tool("demo", name="Code Reviewer", description="Reviews code.")
    assert (tool.name, tool.description) == ("Code_Reviewer", "Reviews code.")
    assert list(tool.tool_call_schema.model_json_schema()["properties"]) == ["task"]


async def test_it_runs_outside_a_graph(scripted, pool):
    tool = acp_tool(scripted.provider, pool=pool)
    assert tool.invoke({"task": "[[say one]]"}) == "one"
    assert await tool.ainvoke("[[say two]]") == "two"


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
async def test_a_supervisors_two_tasks_each_get_their_own_decision(scripted, pool, is_async):
    tool = acp_tool(scripted.provider, pool=pool)
    graph = supervisor(tool, handing("scripted", a="[[run left]]", b="[[run right]]"))

    async def run(given):
        return await graph.ainvoke(given, thread()) if is_async else graph.invoke(given, thread())

    state = await run(decide(await run({"messages": "go"}), "right"))
    said = {key: message.text for key, message in results(state).items()}
    assert said == {"a": "rejected: left", "b": "ran: right"}
    assert (scripted.ran, len(scripted.prompts)) == (["right"], 2)


@pytest.mark.parametrize("agent", ["claude", "codex"])
async def test_two_real_subagents_each_get_their_own_decision(lab, pool, workdir, agent):
    tool = acp_tool(lab.use(agent), cwd=workdir, pool=pool)
    tasks = {side: f"[[insist touch {side} && echo made-{side}]]" for side in ("left", "right")}
    graph = supervisor(tool, handing(agent, **tasks))
    state = await graph.ainvoke({"messages": "go"}, thread())
    state = await graph.ainvoke(decide(state, "right"), thread())
    assert [path.name for path in workdir.iterdir()] == ["right"]
    assert "made-right" in results(state)["right"].text
    assert "right" not in results(state)["left"].text
    assert [message.status for message in results(state).values()] == ["success"] * 2


class Order:
    """Holds one call of a `ToolNode` back until the other's subgraph has started."""

    def __init__(self):
        self.start_with("a")

    def start_with(self, first):
        self.first, self.has_started = first, threading.Event()
        self.has_started_on_loop = asyncio.Event()

    def wrap(self, request, execute):
        if request.tool_call["id"] != self.first:
            assert self.has_started.wait(DEADLINE)
        try:
            return execute(request)
        finally:
            self.has_started.set()

    async def awrap(self, request, execute):
        if request.tool_call["id"] != self.first:
            # Not through a thread: the first call could pause the run before this one began.
            await self.has_started_on_loop.wait()
        self.has_started_on_loop.set()
        return await execute(request)


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
async def test_two_calls_in_a_plain_tool_node_may_resume_in_the_other_order(
    scripted, pool, is_async
):
    order, tool = Order(), acp_tool(scripted.provider, pool=pool)
    graph = embed(ToolNode([tool], wrap_tool_call=order.wrap, awrap_tool_call=order.awrap))

    async def run(given):
        return await graph.ainvoke(given, thread()) if is_async else graph.invoke(given, thread())

    state = await run({"messages": [handing("scripted", a="[[run left]]", b="[[run right]]")]})
    shown = []
    while asked := state.get("__interrupt__"):
        order.start_with("b")
        shown.append(command := asked[0].value["args"]["command"])
        state = await run(Command(resume={"type": "approve" if command == "right" else "reject"}))
        assert len(shown) <= 2
    said = {key: message.text for key, message in results(state).items()}
    assert said == {"a": "rejected: left", "b": "ran: right"}
    assert (sorted(shown), scripted.ran, len(scripted.prompts)) == (["left", "right"], ["right"], 2)


@pytest.mark.parametrize(
    ("options", "recalled"), [({}, "token-b"), ({"session": "reuse"}, "token-a token-b")]
)
def test_each_task_is_fresh_unless_reuse_is_asked_for(scripted, pool, options, recalled):
    tool = acp_tool(scripted.provider, pool=pool, **options)
    tasks = handing("scripted", a="token-a"), handing("scripted", b="token-b [[recall]]")
    state = supervisor(tool, *tasks).invoke({"messages": "token-supervisor"}, thread())
    assert results(state)["b"].text == f"recall: {recalled}"


@pytest.mark.parametrize(
    ("task", "status", "said"),
    [
        ("[[exit 3 out of memory]]", "error", "out of memory"),
        (" ", "error", "task is empty"),
        ("[[say half]] [[stop max_tokens]]", "success", "half\n(It stopped short: max_tokens.)"),
    ],
)
def test_the_supervisor_learns_of_a_turn_that_went_wrong(scripted, pool, task, status, said):
    graph = supervisor(acp_tool(scripted.provider, pool=pool), handing("scripted", a=task))
    state = graph.invoke({"messages": "go"}, thread())
    assert results(state)["a"].status == status and said in results(state)["a"].text
    assert state["messages"][-1].text == "all done"


def test_a_write_is_kept_when_a_call_beside_it_fails_the_turn(scripted, pool):
    class State(MessagesState):
        note: str

    is_noting = threading.Event()

    def note(runtime: ToolRuntime) -> Command:
        """Write a note."""
        is_noting.set()
        reply = ToolMessage("ok", tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [reply], "note": "kept"})

    def fail() -> str:
        """Fail, as a nested agent may."""
        assert is_noting.wait(DEADLINE)
        raise ACPPromptError("It broke.")

    tool = acp_tool(scripted.provider, tools=[note, fail], pool=pool)
    graph = embed(ToolNode([tool]), state=State)
    # The elicitation holds the turn until both calls have come, so they run in one step.
    calls = f"[[wait go]] [[call& note]] [[call& fail]] {heard('sent')}"
    graph.invoke({"messages": [handing("scripted", a=f"[[elicit& Ready?]] {calls}")]}, thread())
    scripted.open_gate("go")
    eventually(lambda: scripted.reached("sent"))
    state = graph.invoke(Command(resume={"action": "decline"}), thread())
    assert (state["note"], results(state)["a"].status) == ("kept", "error")


def test_its_prompt_goes_ahead_of_the_task_and_resolvers_see_the_state(scripted, pool):
    class State(MessagesState):
        style: str
        review: str

    options = {"prompt": lambda state: f"Be {state['style']}.", "output": "review"}
    graph = embed(ToolNode([acp_tool(scripted.provider, pool=pool, **options)]), state=State)
    given = {"messages": [handing("scripted", a="[[say fine]]")], "style": "kind"}
    state = graph.invoke(given, thread())
    assert scripted.prompts == ["Be kind.\n[[say fine]]"]
    assert (state["review"], results(state)["a"].text) == ("fine", "fine")
    assert results(state)["a"].name == "scripted"


@pytest.mark.parametrize("caller", ["ToolNode", "create_agent"])
def test_its_tools_writes_reach_the_callers_reducer_one_by_one(scripted, pool, caller):
    class State(AgentState):
        notes: Annotated[list, lambda notes, note: [*notes, note]]

    def note(text: str, runtime: ToolRuntime) -> Command:
        """Keep a note."""
        message = ToolMessage("kept", tool_call_id=runtime.tool_call_id)
        return Command(update={"notes": text, "messages": [message]})

    tool = acp_tool(scripted.provider, tools=[note], pool=pool)
    task = handing("scripted", a='[[call note {"text": "one"}]] [[call note {"text": "two"}]]')
    if caller == "ToolNode":
        state = embed(ToolNode([tool]), state=State).invoke({"messages": [task]}, thread())
    else:
        state = supervisor(tool, task, state_schema=State).invoke({"messages": "go"}, thread())
        assert state["messages"][-1].text == "all done"
    assert state["notes"] == ["one", "two"]
    assert list(results(state)) == ["a"]


def test_typed_data_comes_as_json_and_usage_is_counted(scripted, pool):
    class Verdict(BaseModel):
        approved: bool

    usage = '[[usage {"inputTokens": 5, "outputTokens": 1, "totalTokens": 6}]]'
    tool = acp_tool(scripted.provider, response_format=Verdict, pool=pool)
    graph = supervisor(tool, handing("scripted", a=f'[[say So: {{"approved": true}}.]] {usage}'))
    with get_usage_metadata_callback() as counted:
        state = graph.invoke({"messages": "go"}, thread())
    assert json.loads(results(state)["a"].text) == {"approved": True}
    assert counted.usage_metadata["scripted"]["total_tokens"] == 6
