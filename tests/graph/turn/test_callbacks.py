"""The agent's messages and tool calls, as runs in traces and as events in streams."""

import pytest
from langgraph.types import Command

from langgraph_acp import ACPConnectionError, acp_subgraph
from tests.support.graphs import embed, thread
from tests.support.recorder import Recorder
from tests.support.updates import IMAGE, own_call, picture, update, usage

pytestmark = pytest.mark.filterwarnings("ignore:.*v3")

WORK = f"[[say Looking.]] {own_call('c1', path='a.py')} [[say All ]] [[say done.]]"


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@pytest.fixture
def graph(scripted, pool):
    return embed(acp_subgraph(scripted.provider, tools=[add], pool=pool))


@pytest.fixture(params=["sync", "async"])
def streamed(request):
    async def streamed(graph, given, mode, **config):
        arguments = {"messages": given} if isinstance(given, str) else given, thread(**config)
        options = {"stream_mode": mode, "subgraphs": True}
        if request.param == "sync":
            return [item for _, item in graph.stream(*arguments, **options)]
        return [item async for _, item in graph.astream(*arguments, **options)]

    return streamed


async def test_the_tools_stream_has_the_agents_calls_and_ours_once_each(graph, streamed):
    failing = own_call("c2", "Fetch", "failed", "offline")
    events = await streamed(graph, f'{WORK} {failing} [[call add {{"a": 1, "b": 2}}]]', "tools")
    assert [(e["event"], e.get("tool_name"), e.get("input")) for e in events] == [
        ("tool-started", "Read", {"path": "a.py"}),
        ("tool-finished", None, None),
        ("tool-started", "Fetch", {}),
        ("tool-error", None, None),
        ("tool-started", "add", {"a": 1, "b": 2}),
        ("tool-finished", None, None),
    ]
    ends = events[1]["output"].text, events[3]["message"], events[5]["output"].text
    assert ends == ("out", "offline", "3")


async def test_a_call_that_waits_for_a_person_is_not_reported_as_failed(graph, streamed):
    events = await streamed(graph, "[[run ls]]", "tools")
    events += await streamed(graph, Command(resume={"type": "approve"}), "tools")
    assert [e["event"] for e in events if e["event"] != "tool-started"] == ["tool-finished"]


async def test_a_command_named_like_our_tool_is_not_hidden(graph, streamed):
    fields = {"title": "mcp__langgraph__add", "kind": "execute", "status": "completed"}
    events = await streamed(graph, update("tool_call", toolCallId="c1", **fields), "tools")
    assert events[0]["tool_name"] == "mcp__langgraph__add"


async def test_a_trace_has_the_prompt_each_message_and_each_call(graph, streamed):
    trace = Recorder()
    await streamed(graph, f"Review. {WORK}", "updates", callbacks=[trace])
    first, last = trace.of_type("chat_model")
    [call] = trace.of_type("tool")
    assert "Review." in str(first.inputs)
    said = [run.outputs["generations"][0][0]["text"] for run in (first, last)]
    assert (said, first.name) == (["Looking.", "All done."], "scripted")
    assert (call.name, call.inputs, call.outputs["output"].text) == (
        "Read",
        {"path": "a.py"},
        "out",
    )
    [step] = [run for run in trace.started if run.id == call.parent_run_id]
    assert step.name == "prompt" and all(run.end_time for run in trace.started)


async def test_a_trace_has_the_prompt_of_a_turn_that_asks_before_it_speaks(graph, streamed):
    trace = Recorder()
    assert await streamed(graph, "Tidy up. [[run ls]]", "messages", callbacks=[trace]) == []
    assert "Tidy up." in str(trace.of_type("chat_model")[0].inputs)


async def test_a_crash_ends_every_open_run(graph, streamed):
    trace, running = Recorder(), update("tool_call", toolCallId="c1", status="in_progress")
    with pytest.raises(ACPConnectionError):
        await streamed(graph, f"[[say So]] {running} [[exit 3]]", "updates", callbacks=[trace])
    assert "exit status 3" in trace.of_type("tool")[0].error
    assert all(run.end_time for run in trace.started)


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_real_agents_command_is_one_tool_run(lab, pool, workdir, agent):
    trace = Recorder()
    node = acp_subgraph(lab.use(agent), permissions="allow", cwd=workdir, pool=pool)
    node.invoke({"messages": "[[run echo $((6 * 7))]]"}, {"callbacks": [trace]})
    [call] = trace.of_type("tool")
    assert "6 * 7" in str(call.inputs) and "42" in call.outputs["output"].text


@pytest.mark.parametrize("ending", ["", picture(), own_call("c2")], ids=["text", "image", "call"])
async def test_the_messages_stream_adds_up_to_each_message_once(graph, streamed, ending):
    shown = {}
    for chunk, _ in await streamed(graph, f"{WORK} {ending}", "messages"):
        shown[chunk.id] = shown[chunk.id] + chunk if chunk.id in shown else chunk
    last = graph.get_state(thread()).values["messages"][-1]
    assert [message.text for message in shown.values()] == ["Looking.", "All done."]
    assert shown[last.id].content_blocks == last.content_blocks


@pytest.mark.parametrize("ending", ["", picture(), own_call("c2")], ids=["text", "image", "call"])
def test_protocol_events_add_up_to_each_message_once(scripted, pool, ending):
    graph = acp_subgraph(scripted.provider, pool=pool)
    given = {"messages": f"{usage(input=7, output=3, total=10)} {WORK} {ending}"}
    run = graph.stream_events(given, version="v3")
    shown = [(list(message.text), message.output) for message in run.messages]
    assert [tokens for tokens, _ in shown] == [["Looking."], ["All ", "done."]]
    streamed, last = shown[-1][1], run.output["messages"][-1]
    assert (streamed.id, streamed.usage_metadata) == (last.id, last.usage_metadata)
    pictures = [block for block in streamed.content_blocks if block["type"] == "image"]
    assert [block["base64"] for block in pictures] == [IMAGE["base64"]] * (ending == picture())


async def test_protocol_events_come_from_an_embedded_agent(graph):
    run = await graph.astream_events({"messages": WORK}, thread(), version="v3")
    events = [event["params"]["data"][0] async for event in run if event["method"] == "messages"]
    tokens = [event["delta"]["text"] for event in events if event["event"] == "content-block-delta"]
    assert tokens == ["Looking.", "All ", "done."]
    assert [event["event"] for event in events].count("message-finish") == 2
