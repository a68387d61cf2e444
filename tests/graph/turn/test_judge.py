"""Policies and functions, in a running graph."""

import asyncio
import json
from concurrent.futures import Future, ThreadPoolExecutor

import pytest
from langgraph.types import interrupt

from langgraph_acp import ACPPermissionError, PermissionPolicy, PermissionRule
from langgraph_acp.graph.options.keywords import ACPTimeouts
from tests.support.graphs import answer, embed, say, thread
from tests.support.person import APPROVE, asks, decisions, reply, shown
from tests.support.waiting import eventually

POLICY = PermissionPolicy(
    [
        PermissionRule("deny", command="rm"),
        PermissionRule("allow", command="ls"),
        PermissionRule("allow", kind="edit", paths="src/**"),
    ]
)


def update(**fields):
    return f"[[update {json.dumps({'sessionUpdate': 'tool_call', **fields})} ]]"


def test_decisions_are_in_the_events_and_the_answer(node, scripted):
    graph = embed(node(permissions=POLICY))
    prompt = {"messages": "[[run ls]] [[run rm x]] [[run pwd]]"}

    stream = graph.stream(prompt, thread(), stream_mode="custom", subgraphs=True)
    events = [event for _, event in stream if event["type"].startswith("acp.permission")]
    state = reply(graph, APPROVE)

    told = [event.get("decision") or event["args"]["command"] for event in events]
    assert told == ["ls", "approve", "rm x", "reject", "pwd"]
    assert decisions(state) == [("approve", "policy"), ("reject", "policy"), ("approve", "person")]
    assert scripted.ran == ["ls", "pwd"]


def test_a_partial_request_is_judged_with_what_was_said_of_its_call(node, scripted):
    said = update(toolCallId="a", kind="execute", rawInput={"command": "ls"})

    say(embed(node(permissions=POLICY)), said + asks(toolCallId="a", rawInput={}, locations=[]))

    assert scripted.ran == ["a"]


def test_a_new_call_under_an_old_id_is_not_judged_by_the_old_one(node, scripted):
    first = asks(toolCallId="a", kind="execute", rawInput={"command": "ls"})
    second = update(toolCallId="a", kind="execute", title="rm x") + asks(toolCallId="a")

    assert shown(say(embed(node(permissions=POLICY)), first + second)) == "rm x"
    assert scripted.ran == ["a"]


@pytest.mark.parametrize(
    "request_",
    [
        {"kind": "execute", "title": "ls"},
        {"kind": "execute", "rawInput": {"command": ["sh", "-c", "ls"]}},
        {"kind": "execute", "rawInput": {"command": "ls", "workdir": "/"}},
        {"kind": "other", "rawInput": {"command": "ls"}},
        {"kind": "edit", "rawInput": {"file_path": "src/a"}},
        {
            "kind": "edit",
            "locations": [{"path": "src/a"}],
            "content": [{"type": "diff", "path": "b", "newText": ""}],
        },
    ],
)
def test_a_request_that_only_looks_allowed_is_a_question(node, scripted, request_):
    state = say(embed(node(permissions=POLICY)), asks(**request_))

    assert ("__interrupt__" in state, scripted.ran) == (True, [])


def by_command(request):
    return request.command


def by_context(request, runtime):
    return runtime.context[request.command]


async def by_context_later(request, runtime):
    await asyncio.sleep(0)
    return by_context(request, runtime)


@pytest.mark.parametrize("function", [by_command, by_context, by_context_later])
@pytest.mark.parametrize("is_async", [False, True])
async def test_a_function_decides(node, scripted, function, is_async):
    graph = embed(node(permissions=function))
    arguments = {"messages": "[[run allow]] [[run deny]] [[run ask]]"}, thread()
    context = {word: word for word in ("allow", "deny", "ask")}

    if is_async:
        state = await graph.ainvoke(*arguments, context=context)
    else:
        state = graph.invoke(*arguments, context=context)

    assert (shown(state), scripted.ran) == ("ask", ["allow"])


def test_a_function_may_wait_for_a_person_past_the_idle_timeout(node, scripted, clock):
    decision = Future()
    graph = embed(node(permissions=lambda _: decision.result(60), timeouts=ACPTimeouts(idle=1)))

    with ThreadPoolExecutor() as threads:
        run = threads.submit(say, graph, "[[run& ls]] [[sleep 4.2]] [[mark late]]")
        eventually(lambda: scripted.reached("late"))
        clock.advance(4.2)
        decision.set_result("allow")

    assert answer(run.result()) == "ran: ls"


@pytest.mark.parametrize(
    ("function", "error", "cause"),
    [
        (lambda request: True, ACPPermissionError, '"allow", "deny" or "ask", not True'),
        (lambda request: None, ACPPermissionError, "not None"),
        (lambda request: interrupt("?"), ACPPermissionError, 'Return "ask"'),
        (lambda request: 1 / 0, ZeroDivisionError, "division"),
    ],
)
def test_a_function_that_fails_approves_nothing(node, scripted, function, error, cause):
    with pytest.raises(error, match=cause):
        say(embed(node(permissions=function)), "[[run ls]]")

    assert scripted.ran == []
