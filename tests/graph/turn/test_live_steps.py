"""What `messages` mode shows of a turn under `full_history`."""

import json

import pytest
from langgraph.types import Command

from tests.support.graphs import thread

PLAN = [{"content": "Look", "priority": "high", "status": "in_progress"}]
UPDATE = json.dumps({"sessionUpdate": "plan", "entries": PLAN})
TASK = f"[[think Hm.]] [[update {UPDATE} ]] [[say Looking.]] [[run ls]] [[think So.]] [[say Done.]]"


def outline(message):
    calls = [call["args"] for call in getattr(message, "tool_calls", ())]
    return message.id, message.text, calls, message.additional_kwargs.get("reasoning_content")


@pytest.mark.parametrize("permissions", ["allow", "ask"])
def test_the_stream_adds_up_to_the_stored_messages(placed, permissions):
    graph, shown = placed(output_mode="full_history", permissions=permissions), {}

    for given in [{"messages": TASK}, Command(resume="approve")][: 1 + (permissions == "ask")]:
        for _, (chunk, _) in graph.stream(given, thread(), stream_mode="messages", subgraphs=True):
            shown[chunk.id] = shown[chunk.id] + chunk if chunk.id in shown else chunk

    stored = graph.get_state(thread()).values["messages"][1:]
    assert [*map(outline, shown.values())] == [*map(outline, stored)]
    assert [outline(message)[1:] for message in stored] == [
        ("Looking.", [{"command": "ls"}], "Hm."),
        ("done", [], None),
        ("Done.", [], "So."),
    ]
    assert stored[0].content_blocks[0] == {"type": "reasoning", "reasoning": "Hm."}
    assert stored[0].additional_kwargs["plan"] == PLAN


def test_a_call_is_shown_while_it_runs(node, scripted):
    call = {"sessionUpdate": "tool_call", "toolCallId": "c", "title": "make"}
    call |= {"status": "in_progress", "rawInput": {"command": "make"}}
    graph = node(output_mode="full_history")

    task = f"[[update {json.dumps(call)} ]] [[wait go]] [[say Done.]]"
    stream = graph.stream({"messages": task}, stream_mode="messages")

    assert next(stream)[0].tool_calls[0]["args"] == {"command": "make"}
    scripted.open_gate("go")
    assert "Done." in [message.text for message, _ in stream]


def test_arguments_that_come_one_at_a_time_add_up(node):
    args = {"path": "a.py", "old": "1", "new": "2"}
    reports = [{"rawInput": dict([*args.items()][:count])} for count in range(4)]
    call = {"sessionUpdate": "tool_call_update", "toolCallId": "c", "name": "Edit"}
    task = "".join(
        f"[[update {json.dumps(call | r)} ]]" for r in [*reports, {"status": "completed"}]
    )

    stream = node(output_mode="full_history").stream({"messages": task}, stream_mode="messages")

    first, *rest = [chunk for chunk, _ in stream if getattr(chunk, "tool_call_chunks", None)]
    [whole] = sum(rest, first).tool_call_chunks
    assert (whole["name"], whole["id"], json.loads(whole["args"])) == ("Edit", "c", args)


@pytest.mark.filterwarnings("ignore:.*(beta|experimental|deprecated)")
def test_protocol_events_have_the_same_blocks(node):
    graph = node(output_mode="full_history", permissions="allow")

    run = graph.stream_events({"messages": TASK}, version="v3")

    blocks = [[block["type"] for block in each.output.content_blocks] for each in run.messages]
    assert blocks == [["reasoning", "text", "tool_call"], ["reasoning", "text"]]


def test_last_message_streams_and_stores_words_alone(node):
    graph = node(permissions="allow")

    chunks = [chunk for chunk, _ in graph.stream({"messages": TASK}, stream_mode="messages")]

    assert [chunk.content for chunk in chunks] == ["Looking.", "Done."]
    assert graph.invoke({"messages": TASK})["messages"][-1].additional_kwargs == {}
