"""Real agents: steering, limits, edited calls, plans, forks, subagents and fallbacks."""

import json
import operator
import os
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
from langchain_core.callbacks import get_usage_metadata_callback
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send

from langgraph_acp import (
    ACPAgentCapabilityError,
    ACPLimitError,
    ACPLimits,
    PrivateCopy,
    acp_subgraph,
    steer,
)
from langgraph_acp.runtime.pool import running_inlets
from tests.lab.lab import AGENTS
from tests.lab.server import scripted_model
from tests.support.graphs import answer, embed, facts, question, say, thread
from tests.support.lab_tools import calls, write
from tests.support.person import APPROVE, REJECT, decisions, reply, shown
from tests.support.real_agents import RealAgents
from tests.support.waiting import DEADLINE, eventually

NATIVE = ["claude", "codex"]
both = pytest.mark.parametrize("agent", NATIVE)

ANSWERER = """
import json, sys
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph_acp import acp_subgraph
from tests.support.graphs import embed
from tests.support.person import reply

agent, database, given = sys.argv[1:]
with SqliteSaver.from_conn_string(database) as saver:
    state = reply(embed(acp_subgraph(agent), saver), json.loads(given))
    print(json.dumps("__interrupt__" in state))
"""


def events(graph, text, thread_id="1"):
    stream = graph.stream(
        {"messages": text}, thread(thread_id), stream_mode="custom", subgraphs=True
    )
    return (event for _, event in stream)


def assert_heard_once(lab, graph, *marks):
    """By what the model was sent for the answer, and by the thread."""
    *before, last = graph.get_state(thread()).values["messages"]
    sent = json.dumps(lab.model.requests[-1])
    assert [sent.count(mark) for mark in marks] == [1] * len(marks)
    assert [sum(m.text == mark for m in before) for mark in marks] == [1] * len(marks)
    assert last.type == "ai"


def edited(state, command):
    asked = question(state).value
    action = {"name": asked["name"], "args": asked["args"] | {"command": command}}
    return {"type": "edit", "edited_action": action}


@both
def test_steering_at_each_moment(real, lab, pool, workdir, agent):
    graph, marks = real(agent), []
    lab.hold_back("c1 ", until=lambda: marks)

    def send():
        if steer(thread(), mark := f"mark-{len(marks)}-"):
            marks.append(mark)
            return True
        return False

    def prompts_so_far():
        return json.dumps(lab.model.requests[-1]).count("<user-message id")

    for event in events(graph, "[[stream 5 0.1]]"):  # during text
        if event["type"] == "acp.message.delta" and not marks:
            assert send()
    assert_heard_once(lab, graph, *marks)

    os.mkfifo(workdir / "gate")
    say(graph, "[[insist touch started; cat gate]] [[insist touch after]]")
    with ThreadPoolExecutor(1) as threads:  # during a command
        running = threads.submit(reply, graph, APPROVE)
        eventually((workdir / "started").exists)
        try:
            assert send()
            [[inlet]] = running_inlets("1", pool)  # `steer` returns before the agent has it
            assert eventually(lambda: inlet.messages[-1].injection).result(DEADLINE)
        finally:
            (workdir / "gate").write_text("open")
        assert shown(running.result()) == "touch after"
    assert marks[-1] in json.dumps(lab.model.requests[-1])  # it did not wait for the turn's end
    reply(graph, APPROVE)
    assert_heard_once(lab, graph, *marks)

    for verdict in (APPROVE, REJECT):  # at a question
        say(graph, "[[insist touch made]]")
        assert send()
        reply(graph, verdict)
        assert_heard_once(lab, graph, *marks)

    for kind in ("acp.message.delta", "acp.usage.updated", "acp.prompt.completed"):  # at the end
        due = [kind]
        for event in events(graph, "[[say done]]"):
            if event["type"] in due:
                due.clear()
                send()
        assert_heard_once(lab, graph, *marks)
    assert prompts_so_far() == len(marks)


@both
def test_a_steered_message_outlasts_a_cancelled_turn(real, lab, workdir, agent):
    graph = real(agent, permissions="allow")
    stream = events(graph, "[[insist touch started; sleep 600]]")
    next(event for event in stream if event["type"] == "acp.tool.started")
    eventually((workdir / "started").exists)
    assert steer(thread(), "mark-lost")
    stream.close()

    say(graph, "[[say done]]")

    assert_heard_once(lab, graph, "mark-lost")


@pytest.mark.parametrize("agent", [agent for agent in AGENTS if agent not in NATIVE])
def test_the_others_are_steered_edited_and_stopped(real, lab, workdir, agent):
    graph = real(agent, limits=ACPLimits(tool_calls=3))
    state = say(graph, "[[insist touch original]]")
    assert steer(thread(), "mark-one")

    state = reply(graph, edited(state, "echo once >> edited"))

    assert "__interrupt__" not in state
    assert {path.name: path.read_text() for path in workdir.iterdir()} == {"edited": "once\n"}
    assert_heard_once(lab, graph, "mark-one")
    say(graph, "".join(f"[[insist touch {number}]]" for number in range(9)))
    with pytest.raises(ACPLimitError) as raised:
        reply(graph, APPROVE | {"scope": "turn"})
    assert sorted(path.name for path in workdir.iterdir()) == ["0", "1", "2", "edited"]
    assert len(raised.value.partial.tool_calls) == 3


@both
def test_fifty_calls_stop_at_five(real, workdir, agent):
    graph = real(agent, permissions="allow", limits=ACPLimits(tool_calls=5))
    with pytest.raises(ACPLimitError) as raised:
        say(graph, "".join(f"[[insist touch {number}]]" for number in range(50)))

    assert sorted(path.name for path in workdir.iterdir()) == list("01234")
    made = [(call["title"], call["status"]) for call in raised.value.partial.tool_calls]
    assert made == [(f"touch {number}", "completed") for number in range(5)]
    assert answer(say(graph, "[[say still here]]")) == "still here"


@both
def test_a_threads_tokens_hold_across_a_restart(lab, pool, workdir, tmp_path, agent):
    def turn():
        limited = acp_subgraph(lab.use(agent), pool=pool, cwd=workdir, limits=limits)
        with SqliteSaver.from_conn_string(str(tmp_path / "db")) as saver, pool:
            return say(embed(limited, saver), "[[say hi]]")["messages"][-1]

    limits = ACPLimits(tokens=10**6, per="thread")
    limits = ACPLimits(tokens=turn().usage_metadata["total_tokens"] + 1, per="thread")
    turn()
    with pytest.raises(ACPLimitError, match="tokens"):
        turn()


def test_claude_is_stopped_by_its_cost_within_a_prompt(lab, pool, workdir):
    saver = InMemorySaver()

    def limited(cost):
        options = {"permissions": "allow", "limits": ACPLimits(cost=cost)}
        return embed(acp_subgraph(lab.use("claude"), pool=pool, cwd=workdir, **options), saver)

    one_request = facts(say(limited(100), "[[say hi]]"))["cost"]["amount"]
    with pytest.raises(ACPLimitError, match="cost") as raised:
        say(limited(2.5 * one_request), "".join(f"[[run touch {n}]]" for n in range(50)))

    assert 2 <= len([*workdir.iterdir()]) <= len(raised.value.partial.tool_calls) <= 3
    state = say(limited(one_request / 2), "token-a [[say finished]]")
    assert (answer(state), facts(state)["stop_reason"]) == ("finished", "end_turn")
    assert state["messages"][-1].usage_metadata["total_tokens"] > 0
    assert answer(say(limited(100), "[[recall]]")) == "recall: token-a"


@both
def test_an_edited_command_runs_once_here_or_elsewhere(lab, host, pool, workdir, tmp_path, agent):
    database = tmp_path / "db"
    with SqliteSaver.from_conn_string(str(database)) as saver:
        graph = embed(acp_subgraph(lab.use(agent), pool=pool, cwd=workdir), saver)
        state = reply(graph, edited(say(graph, "[[insist touch original]]"), "echo a >> file"))
        assert decisions(state) == [("edit", "person"), ("approve", "person")]
        given = edited(say(graph, "[[insist touch original]]"), "echo b >> file")
    pool.close()

    elsewhere = host(ANSWERER, agent, database, json.dumps(given), env=lab.env(agent), cwd=workdir)

    assert elsewhere.result() is False
    assert {path.name: path.read_text() for path in workdir.iterdir()} == {"file": "a\nb\n"}


@both
def test_an_approval_for_the_thread(real, workdir, agent):
    graph, command = real(agent), "[[insist echo once >> file]]"
    say(graph, "[[say hi]]")
    before = graph.get_state(thread()).config
    say(graph, command)
    reply(graph, APPROVE | {"scope": "thread"})

    assert shown(say(graph, f"{command} [[insist touch other]]")) == "touch other"
    assert (workdir / "file").read_text() == "once\nonce\n"
    assert shown(graph.invoke({"messages": command}, before)) == "echo once >> file"


@pytest.mark.parametrize("agent", ["gemini", "opencode", "qwen"])
def test_plan_mode_changes_no_file(lab, pool, workdir, agent):
    planner = acp_subgraph(
        lab.use(agent),
        pool=pool,
        cwd=workdir,
        mode="plan",
        permissions="allow",
        output=lambda result: plans.append(result.plan),
    )
    graph, plans = embed(planner), []
    say(graph, "[[insist touch made]]")
    say(graph, "[[say 1. Do it.]]")
    assert (plans[-1], list(workdir.iterdir())) == ("1. Do it.", [])


def test_codex_does_not_plan_where_a_folders_rule_would_let_it_write(real, workdir):
    write(workdir / ".codex/rules/a.rules", 'prefix_rule(pattern=["touch"], decision="allow")')
    with pytest.raises(ACPAgentCapabilityError, match="Plan without `trust_workspace`"):
        say(real("codex", mode="plan", trust_workspace=True), "[[run touch made]]")


def proposal(lab, graph, agent, plan):
    """The directives by which the model puts up a plan."""
    if agent == "codex":
        return f"[[say <proposed_plan>\n{plan}\n</proposed_plan>]]"
    if agent == "dsh":
        return calls("exit_plan_mode", plan=plan)
    say(graph, calls("ToolSearch", query="select:ExitPlanMode"))
    [file, *_] = re.findall(r"/\S+/plans/[\w-]+\.md", json.dumps(lab.model.requests[-1]))
    return calls("Write", file_path=file, content=plan) + calls("ExitPlanMode")


@pytest.mark.parametrize("agent", [*NATIVE, "dsh"])
def test_a_plan_is_turned_down_and_then_approved(real, lab, workdir, agent):
    results = []
    graph = real(agent, mode="plan", permissions="allow", output=results.append)
    say(graph, "[[insist touch early]]")
    proposes = proposal(lab, graph, agent, "1. Do it.")
    assert "1. Do it." in question(say(graph, proposes)).value["description"]

    reply(graph, REJECT)

    assert results[-1].plan.strip() == results[-1].message.strip() == "1. Do it."
    say(graph, proposal(lab, graph, agent, "1. Do it well."))
    assert steer(thread(), "[[insist touch made]]")
    assert "__interrupt__" not in reply(graph, APPROVE)
    say(graph, "[[insist touch late]]")
    assert [path.name for path in workdir.iterdir()] == ["made"]
    if agent == "dsh":
        is_told = ["You are in plan mode" in json.dumps(sent) for sent in lab.model.requests]
        assert is_told[0] and not all(is_told) and is_told[-1]


@pytest.mark.parametrize("agent", [*NATIVE, "opencode", "qwen"])
def test_one_plan_is_forked_to_three_branches(lab, pool, workdir, tmp_path, monkeypatch, agent):
    class State(MessagesState):
        plan: str
        heard: Annotated[list, operator.add]

    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    write(workdir / "a.py", "pass")
    options = {
        "pool": pool,
        "cwd": workdir,
        "workspace": PrivateCopy() if agent in NATIVE else None,
    }
    planner = acp_subgraph(
        lab.use(agent), output=lambda r: {"plan": r.session_id, "heard": [r.message]}, **options
    )
    fork = acp_subgraph(
        agent, fork_from=lambda s: s["plan"], output=lambda r: {"heard": [r.message]}, **options
    )

    def branches(state):
        tasks = [f"token-{name} [[recall]]" for name in "abc"] if len(state["heard"]) == 1 else []
        return [Send("fork", {"plan": state["plan"], "messages": task}) for task in tasks]

    builder = StateGraph(State).add_node("planner", planner).add_node("fork", fork)
    builder.add_edge(START, "planner").add_conditional_edges("planner", branches)
    graph = builder.compile(InMemorySaver())
    say(graph, "token-plan")

    assert say(graph, "[[recall]]")["heard"][1:] == [
        *(f"recall: token-plan token-{name}" for name in "abc"),
        "recall: token-plan",
    ]


def test_a_subagents_calls_and_tokens(real, lab, pool):
    graph = real("claude", permissions="allow")
    one_request = say(graph, "[[say hi]]")["messages"][-1].usage_metadata
    task = {"description": "d", "prompt": "[[run true]]", "run_in_background": False}
    for _ in ("warm", "cold"):
        sent = len(lab.model.requests)
        with get_usage_metadata_callback() as counted:
            outer, inner = facts(say(graph, calls("Agent", **task)))["tool_calls"]

        requests = len(lab.model.requests) - sent
        assert (inner["parent_tool_call_id"], requests) == (outer["id"], 4)
        for part in ("input_tokens", "output_tokens"):
            total = sum(usage[part] for usage in counted.usage_metadata.values())
            assert total == requests * one_request[part]
        pool.close()


def test_opencode_counts_every_request(real):
    graph = real("opencode", permissions="allow", limits=ACPLimits(tokens=10**6))
    prompts = ("[[say hi]]", "[[run true]] [[run true; true]]")
    one, three = (say(graph, text)["messages"][-1].usage_metadata for text in prompts)
    assert three["total_tokens"] == 3 * one["total_tokens"]


@both
def test_compaction_is_an_event(lab, pool, workdir, agent):
    saver, options = InMemorySaver(), {"pool": pool, "cwd": workdir}
    say(embed(acp_subgraph(lab.use(agent), **options), saver), "[[say hi]]")
    compacts = embed(acp_subgraph(agent, prompt="/compact", **options), saver)
    assert [event["type"] for event in events(compacts, "Go")].count("acp.compacted") == 1


@pytest.mark.parametrize("agent", ["claude", "gemini", "opencode"])
def test_a_rate_limited_agent_hands_over_at_once(lab, pool, workdir, tmp_path, monkeypatch, agent):
    with scripted_model() as busy:
        env = RealAgents(tmp_path / "other-home", busy, monkeypatch).env(agent)
        first = acp_subgraph(agent, env=env, pool=pool, cwd=workdir)
        second = acp_subgraph("codex", env=lab.env("codex"), pool=pool, cwd=workdir)
        graph = embed(first.with_fallbacks([second]))
        assert facts(say(graph, "token-a"))["agent"] == agent
        busy.requests.clear()
        busy.fails_with = 429

        state = say(graph, "token-b [[recall]]")

        assert (facts(state)["agent"], answer(state)) == ("codex", "recall: token-a token-b")
        assert len(busy.requests) <= 3


@pytest.mark.parametrize("agent", ["dsh", "qwen"])
def test_an_agent_that_is_silent_about_retries_hands_over_too(lab, pool, workdir, agent):
    first = acp_subgraph(lab.use(agent), pool=pool, cwd=workdir)
    graph = embed(first.with_fallbacks([acp_subgraph("demo", pool=pool)]))
    lab.model.fails_with = 429

    seen = [(event["type"], event["agent"]) for event in events(graph, "Hello")]

    assert seen.count(("acp.retrying", agent)) == 2 and seen[-1][1] == "demo"
    assert len(lab.model.requests) <= 3
