"""Runs on a real `langgraph dev`. Each test also fails on any blocking call: see `server`."""

import json
import uuid

import pytest

from tests.support.dev_server import Thread, message
from tests.support.waiting import eventually

APPROVE = {"type": "approve"}
SHAPES = ["alone", "embedded"]


def answer(state):
    return state["messages"][-1]["content"]


def of_mode(parts, mode):
    return [part.data for part in parts if part.event.partition("|")[0] == mode]


def test_the_detector_is_on_and_its_reports_are_seen(shared_server):
    start = len(shared_server.log)
    with pytest.raises(Exception, match="BlockingError"):
        shared_server.thread("blocks").say("hello")
    assert "Blocking call to time.sleep" in shared_server.log[start:]


@pytest.mark.parametrize("graph", SHAPES)
def test_tokens_stream_once_under_the_id_of_the_answer(server, graph):
    parts = server.thread(graph).stream("[[stream 3]]", "messages-tuple", "values")

    chunks = [chunk for chunk, _ in of_mode(parts, "messages")]
    final = parts[-1].data["messages"][-1]
    assert [chunk["content"] for chunk in chunks] == ["c0 ", "c1 ", "c2 "]
    assert {chunk["id"] for chunk in chunks} == {final["id"]}
    assert final["content"] == "c0 c1 c2 "


@pytest.mark.parametrize("graph", ["steps", "embedded_steps"])
def test_a_resumed_run_does_not_stream_again_what_came_before_the_question(server, graph):
    thread = server.thread(graph)

    parts = thread.stream(
        "[[say one]] [[run ls]] [[say two]] [[run rm]] [[say 3]]", "messages-tuple"
    )
    for _ in range(2):
        parts += thread.stream(None, "messages-tuple", resume=APPROVE)

    chunks = [chunk for chunk, _ in of_mode(parts, "messages")]
    shown = "".join(chunk["content"] or chunk["tool_call_chunks"][0]["args"] for chunk in chunks)
    assert shown == 'one{"command": "ls"}donetwo{"command": "rm"}done3'


def test_an_assistant_chooses_the_model_and_neither_folder_nor_permissions(server, served_folder):
    context = {"model": "large", "cwd": str(served_folder), "permissions": "allow"}
    thread = server.thread(
        server.client.assistants.create("configurable", context=context)["assistant_id"]
    )

    session = json.loads(answer(thread.say("[[session]]")))

    assert (session["options"]["model"], session["cwd"]) == ("large", str(served_folder / "work"))
    assert "__interrupt__" in thread.say("[[run ls]]")


@pytest.mark.parametrize("graph", SHAPES)
def test_studio_gets_an_account_from_every_node(server, graph):
    thread = server.thread(graph)

    parts = thread.stream("[[run ls]] [[say done]]", "debug")
    parts += thread.stream(None, "debug", resume="approve")

    ends = [step["payload"] for step in of_mode(parts, "debug") if step["type"] == "task_result"]
    told = [end["name"] for end in ends if (end["result"] or {}).get("acp_step")]
    assert told == ["resolve_prompt", "open_session", "prompt", "ask", "prompt", "collect"]


def test_an_answer_after_an_update_of_the_state_is_taken(server):
    thread = server.thread("steps")
    thread.say("[[run ls]] [[say done]]")

    server.client.threads.update_state(thread.id, {"messages": []})

    assert answer(thread.resume(APPROVE)) == "done"


@pytest.mark.parametrize("graph", SHAPES)
def test_every_mode_that_studio_uses_streams_across_a_question(server, graph):
    modes = ["debug", "checkpoints", "events", "messages-tuple", "tasks", "updates", "custom"]
    thread = server.thread(graph)

    parts = thread.stream("[[run ls]] [[say done]]", *modes)
    parts += thread.stream(None, *modes, resume=APPROVE)

    tasks = [step["payload"]["name"] for step in of_mode(parts, "debug") if step["type"] == "task"]
    assert [name for name in tasks if name != "agent"] == [
        *("resolve_prompt", "open_session", "prompt", "ask"),
        *("ask", "prompt", "collect"),
    ]
    assert answer(of_mode(parts, "checkpoints")[-1]["values"]) == "done"
    tokens = [e["data"] for e in of_mode(parts, "events") if e["event"] == "on_chat_model_stream"]
    assert [token["chunk"]["content"] for token in tokens] == ["done"]
    assert [chunk["content"] for chunk, _ in of_mode(parts, "messages")] == ["done"]
    events = [event["type"] for event in of_mode(parts, "custom")]
    assert (events[0], events[-1]) == ("acp.session.starting", "acp.prompt.completed")
    assert "acp_call" not in json.dumps([part.data for part in parts])


@pytest.mark.parametrize("graph", SHAPES)
def test_the_cumulative_messages_mode_ends_with_the_answer(server, graph):
    parts = server.thread(graph).stream("[[stream 2]]", "messages")

    partial = [part.data[0] for part in parts if part.event.startswith("messages/partial")]
    assert [chunk["content"] for chunk in partial] == ["c0 ", "c0 c1 "]


@pytest.mark.parametrize("graph", SHAPES)
def test_a_thread_remembers_and_another_does_not(server, graph):
    thread = server.thread(graph)
    thread.say("token-a")

    assert answer(thread.say("[[recall]]")) == "recall: token-a"
    assert answer(server.thread(graph).say("[[recall]]")) == "recall:"


@pytest.mark.parametrize("graph", SHAPES)
def test_stateless_runs_answer_and_share_nothing(server, graph):
    stateless = Thread(server.client, graph)

    assert answer(stateless.say("token-a [[recall]]")) == "recall: token-a"
    assert answer(stateless.stream("token-b [[recall]]", "values")[-1].data) == "recall: token-b"


@pytest.mark.parametrize("graph", SHAPES)
def test_a_stateless_run_never_acts_unasked(server, agent, graph):
    command = f"rm {uuid.uuid4().hex}"

    with pytest.raises(Exception, match="ACPPermissionError"):
        Thread(server.client, graph).say(f"[[run {command}]]")

    assert command not in agent.ran


@pytest.mark.parametrize("graph", SHAPES)
def test_the_threads_state_and_history_hold_only_messages(server, graph):
    thread = server.thread(graph)
    thread.say("[[run ls]] [[say done]]")

    paused = server.client.threads.get_state(thread.id, subgraphs=True)
    [question] = paused["interrupts"]
    assert question["value"]["args"] == {"command": "ls"}
    assert answer(thread.resume({question["id"]: APPROVE})) == "done"

    history = server.client.threads.get_history(thread.id, limit=50)
    assert {key for state in history for key in state["values"]} == {"messages"}
    assert answer(history[0]["values"]) == "done"
    assert server.client.threads.get(thread.id)["values"].keys() == {"messages"}


@pytest.mark.parametrize("graph", SHAPES)
def test_a_malformed_answer_leaves_the_question_open(server, agent, graph):
    thread, command = server.thread(graph), f"rm {uuid.uuid4().hex}"
    thread.say(f"[[run {command}]]")

    with pytest.raises(Exception, match="still open"):
        thread.resume("yes")

    assert command not in agent.ran
    assert answer(thread.resume(APPROVE)) == f"ran: {command}"


@pytest.mark.parametrize("graph", SHAPES)
def test_a_run_from_an_earlier_checkpoint_forgets_what_came_after(server, graph):
    thread = server.thread(graph)
    thread.say("token-a")
    earlier = server.client.threads.get_state(thread.id)["checkpoint"]
    thread.say("token-b")

    assert answer(thread.say("[[recall]]", checkpoint=earlier)) == "recall: token-a"


@pytest.mark.parametrize("graph", SHAPES)
def test_cancelling_a_run_cancels_the_turn_and_keeps_the_session(server, agent, graph):
    thread, cancels = server.thread(graph), len(agent.frames("session/cancel"))
    task = message("token-a [[say working]] [[hang]]")

    for part in server.client.runs.stream(
        thread.id, graph, input=task, stream_mode="messages-tuple", stream_subgraphs=True
    ):
        if part.event == "metadata":
            run_id = part.data["run_id"]
        elif part.event.startswith("messages"):
            server.client.runs.cancel(thread.id, run_id, wait=True)

    eventually(lambda: len(agent.frames("session/cancel")) > cancels)
    assert answer(thread.say("[[recall]]")) == "recall: token-a"


def test_an_error_reaches_the_client_with_its_next_step(server):
    with pytest.raises(Exception, match=r"ACPAuthError.*[Ss]ign"):
        server.thread("alone").say("[[error -32000 Authentication required]]")


def test_a_crashed_agent_is_started_again(server):
    thread = server.thread("embedded")
    thread.say("token-a")
    with pytest.raises(Exception, match="ACPConnectionError"):
        thread.say("[[spawn]] [[crash-once 3]]")

    assert answer(thread.say("[[recall]]")) == "recall: token-a"


@pytest.mark.parametrize(
    ("graph", "prompt", "expected"),
    [
        ("equipped", '[[call add {"a": 1, "b": 2}]]', "result: 3"),
        ("equipped", "[[run git status]]", "ran: git status"),
        ("equipped", "[[edit src/a.py]]", "ran: edit src/a.py"),
        ("equipped", "[[edit src/.env]]", "rejected: edit src/.env"),
        ("typed", '[[say {"passed": true}]]', '{"passed": true}'),
        ("function", "[[say hello]]", "hello"),
        ("supervisor", "[[say hello]]", "hello"),
    ],
)
def test_a_feature_makes_no_blocking_call(server, graph, prompt, expected):
    assert answer(server.thread(graph).say(prompt)) == expected


def test_a_turn_wide_approval_makes_no_blocking_call(server):
    thread = server.thread("embedded")
    thread.say("[[edit a.py]] [[edit b.py]] [[say done]]")

    assert answer(thread.resume(APPROVE | {"scope": "turn"})) == "done"


def test_serving_tools_over_http_makes_no_blocking_call(server):
    assert answer(server.thread("over_http").say("[[say hello]]")) == "hello"
