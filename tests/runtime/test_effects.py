"""Async calls that outlast the run which made them. LangGraph cancels only its own tasks."""

import asyncio
from contextvars import Context

import pytest
from langchain_core.messages import AIMessage
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from langgraph_acp import ACPNode, acp_tool
from tests.support.graphs import embed, thread
from tests.support.hardening import is_at_rest
from tests.support.waiting import aeventually

pytestmark = pytest.mark.usefixtures("nothing_lost_in_the_background")

APPROVE = Command(resume={"type": "approve"})
CONFIRM = {"name": "confirm", "args": {}}


def task(text):
    return {"name": "scripted", "args": {"task": text}}


def calling(first, second):
    calls = [first | {"id": "first"}, second | {"id": "second"}]
    return {"messages": [AIMessage("", tool_calls=calls)]}


@pytest.mark.parametrize("pausing", [CONFIRM, task("[[run ls]]")], ids=["a tool", "an agent"])
async def test_one_that_starts_after_the_run_has_paused_prompts_nobody(scripted, pool, pausing):
    has_paused, stragglers = asyncio.Event(), []

    async def confirm() -> str:
        """Ask a person."""
        return interrupt("Go on?")["type"]

    async def hold_second(request, execute):
        if request.tool_call["id"] == "second" and not has_paused.is_set():
            stragglers.append(asyncio.current_task())
            await has_paused.wait()
        return await execute(request)

    tools = [confirm, acp_tool(scripted.provider, pool=pool)]
    graph = embed(ToolNode(tools, awrap_tool_call=hold_second))
    await graph.ainvoke(calling(pausing, task("[[say late]]")), thread())
    has_paused.set()
    await asyncio.wait(stragglers)
    assert "[[say late]]" not in scripted.prompts

    assert (await graph.ainvoke(APPROVE, thread()))["messages"][-1].text == "late"


async def test_a_silent_agent_is_stopped_when_a_tool_beside_it_pauses(scripted, pool):
    async def confirm() -> str:
        """Ask a person, once the agent is at work."""
        await aeventually(lambda: scripted.reached("work"))
        return interrupt("Go on?")["type"]

    graph = embed(ToolNode([confirm, acp_tool(scripted.provider, pool=pool)]))
    await graph.ainvoke(calling(CONFIRM, task("[[wait work]] [[say done]]")), thread())
    await aeventually(lambda: "session/cancel" in scripted.methods and is_at_rest(pool))

    scripted.open_gate("work")
    assert (await graph.ainvoke(APPROVE, thread()))["messages"][-1].text == "done"


async def test_a_background_call_needs_a_context_of_its_own(scripted, pool):
    agent, is_over, tasks = ACPNode(scripted.provider, pool=pool), asyncio.Event(), []

    async def later():
        await is_over.wait()
        return await agent("[[say done]]")

    async def start(state):
        tasks.extend(asyncio.create_task(later(), context=given) for given in (None, Context()))

    await embed(start).ainvoke({"messages": "go"}, thread())
    is_over.set()
    attached, detached = tasks
    with pytest.raises(RuntimeError, match="context of its own"):
        await attached
    assert (await detached).message == "done"
