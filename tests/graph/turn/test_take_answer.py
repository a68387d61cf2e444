"""A question is answered twice: the later answer wins until the agent has one, and raises after."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import ValidationError

from langgraph_acp import (
    ACPConnectionError,
    ACPNode,
    ACPPermissionError,
    ACPPool,
    acp_subgraph,
    acp_tool,
)
from tests.sessions.samples.make import SHAPES
from tests.support.graphs import answer, embed, facts, question, say, thread
from tests.support.person import APPROVE, APPROVE_TURN, REJECT, decisions, reply, shown
from tests.support.scripted import Scripted
from tests.support.waiting import eventually
from tests.support.workers import Setup, Worker, open_saver

ENTRY_POINTS = {name: SHAPES[name] for name in ("node", "inner-call", "send")} | {
    "alone": lambda agent, saver, **options: acp_subgraph(agent, checkpointer=saver, **options)
}


@pytest.fixture(params=ENTRY_POINTS)
def graph(request, scripted, pool):
    return ENTRY_POINTS[request.param](scripted.provider, InMemorySaver(), pool=pool)


def fail_to_deliver(graph, scripted, pool, value):
    pool.close()
    scripted.configure(crash_on={"start": 1})
    with pytest.raises(ACPConnectionError):
        reply(graph, value)
    scripted.configure(crash_on={})


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize(("first", "second"), [(APPROVE_TURN, REJECT), (REJECT, APPROVE)])
def test_until_the_agent_has_one_the_later_answer_wins(graph, scripted, pool, first, second, by_id):
    asked = question(say(graph, "[[run deploy]] [[run other]]"))
    fail_to_deliver(graph, scripted, pool, first)

    assert shown(reply(graph, {asked.id: second} if by_id else second)) == "other"

    assert scripted.ran == (["deploy"] if second == APPROVE else [])
    assert decisions(reply(graph, REJECT)) == [(second["type"], "person"), ("reject", "person")]


def test_a_malformed_second_answer_lets_nothing_go_ahead(graph, scripted, pool):
    say(graph, "[[run deploy]]")
    fail_to_deliver(graph, scripted, pool, APPROVE)

    with pytest.raises(ValidationError):
        reply(graph, {"type": "rejcet"})

    assert (decisions(reply(graph, REJECT)), scripted.ran) == ([("reject", "person")], [])


@pytest.mark.parametrize(
    ("value", "part"),
    [
        ({"type": "rejcet"}, "`type` cannot be 'rejcet'"),
        ({"type": "approve", "scope": "always"}, "`scope` is wrong"),
        ({"type": "reject", "reason": "no"}, "`reason` is wrong"),
        ({"decisions": []}, "`decisions` is wrong"),
        (True, "not a dict"),
    ],
)
def test_a_malformed_answer_names_its_wrong_part(node, value, part):
    say(graph := embed(node()), "[[run deploy]]")

    with pytest.raises(ValidationError, match=part):
        reply(graph, value)


def test_once_the_agent_has_one_a_different_answer_raises(graph, scripted):
    say(graph, "[[run deploy]] [[crash-once 1]] [[say done]]")
    with pytest.raises(ACPConnectionError):
        reply(graph, APPROVE)

    with pytest.raises(ACPPermissionError, match=r"too late.*\(approve\).*`None`"):
        reply(graph, REJECT)

    assert (answer(reply(graph, APPROVE)), scripted.ran) == ("done", ["deploy"])


def test_a_change_to_any_earlier_answer_of_the_turn_raises(graph, scripted):
    first = question(say(graph, "[[run a]] [[run b]] [[run c]] [[run d]]"))
    reply(graph, APPROVE), reply(graph, APPROVE), reply(graph, APPROVE)

    with pytest.raises(ACPPermissionError, match="too late"):
        reply(graph, {first.id: REJECT})

    assert shown(reply(graph, {first.id: APPROVE})) == "d"
    assert scripted.ran == ["a", "b", "c"]


def test_a_refused_answer_is_no_tool_error(scripted, pool):
    graph = SHAPES["tool"](scripted.provider, InMemorySaver(), pool=pool)
    first = question(say(graph, "[[run a]] [[run b]]"))
    reply(graph, APPROVE)

    with pytest.raises(ACPPermissionError, match="too late"):
        reply(graph, {first.id: REJECT})

    assert answer(reply(graph, REJECT)) == "ran: a\nrejected: b"


def test_a_policy_that_changes_its_mind_does_not_overrule_a_rejection(node, scripted, pool):
    verdicts = iter(["ask", "allow"])
    graph = embed(node(permissions=lambda request: next(verdicts)))
    say(graph, "[[run deploy]]")
    pool.close()
    [stored] = scripted.folder.glob("*.session")
    stored.write_text(stored.read_text().replace('"asked"', '"forgotten"'))  # so it asks again

    assert answer(reply(graph, REJECT)) == "rejected: deploy"
    assert scripted.ran == []


@pytest.mark.parametrize("value", [APPROVE, REJECT])
def test_a_slow_worker_loses_to_a_later_answer(scripted, pool, saver, value):
    opening, may_open = threading.Event(), threading.Event()

    def slow_folder(state):
        opening.set()
        assert may_open.wait(60)
        return scripted.folder

    graph = embed(acp_subgraph(scripted.provider, pool=pool, cwd=scripted.folder), saver)
    asked = question(say(graph, "[[run deploy]] [[say done]]"))
    with ACPPool() as other_pool, ThreadPoolExecutor(1) as other_thread:
        slow = embed(acp_subgraph(scripted.provider, pool=other_pool, cwd=slow_folder), saver)
        first = other_thread.submit(reply, slow, {asked.id: APPROVE})
        assert opening.wait(60)
        assert answer(reply(graph, {asked.id: value})) == "done"
        may_open.set()
        with pytest.raises(ACPPermissionError, match="Another run has taken over"):
            first.result()

    assert scripted.ran == (["deploy"] if value == APPROVE else [])
    assert facts(say(graph, "[[say next]]"))["turn"] == 2


def test_an_approval_whose_outcome_is_unknown_is_asked_again_with_a_warning(graph, scripted):
    say(graph, "[[run-and-die deploy]]")
    with pytest.raises(ACPConnectionError):
        reply(graph, APPROVE_TURN)

    again = question(reply(graph, APPROVE_TURN)).value

    assert again["acp"]["may_have_run"] and "It may have run" in again["description"]
    assert scripted.ran == ["deploy"]


@pytest.mark.parametrize("how", ["as input", "with the answer"])
def test_a_message_that_is_edited_under_a_question_is_a_correction(
    placed, scripted, meanwhile, how
):
    graph = placed()
    graph.invoke({"messages": HumanMessage("[[run deploy-prod]]", id="m")}, thread())
    meanwhile()

    edit = {"messages": HumanMessage("[[run deploy-staging]]", id="m")}
    state = graph.invoke(
        edit if how == "as input" else Command(update=edit, resume=REJECT), thread()
    )

    assert shown(state) == "deploy-staging" and "<correction>" in scripted.prompts[-1]
    reply(graph, APPROVE)
    assert scripted.ran == ["deploy-staging"]


@pytest.mark.parametrize("permissions", ["allow", "ask"])
def test_what_a_stopped_turn_did_is_on_record_with_the_next_answer(placed, scripted, permissions):
    graph = placed(permissions=permissions)
    with pytest.raises(ACPConnectionError):
        say(graph, "[[run rm check.py]] [[crash-once 1]]")
        reply(graph, APPROVE)

    stopped = facts(say(graph, "[[say next]]"))["stopped"]

    assert [(call["title"], call["status"]) for call in stopped["tool_calls"]] == [
        ("rm check.py", "completed")
    ]
    by = "policy" if permissions == "allow" else "person"
    assert [(made["decision"], made["by"]) for made in stopped["permissions"]] == [("approve", by)]
    assert facts(say(graph, "[[say later]]"))["stopped"] is None


def test_so_is_what_a_turn_did_whose_host_was_killed(scripted, pool, tmp_path):
    setup, worker = Setup(scripted.command), Worker(tmp_path / "db")
    worker.run(setup, {"messages": "[[run rm check.py]] [[hang]]"}, thread())
    worker.start(setup, Command(resume=APPROVE), thread())
    eventually(lambda: scripted.reached("hang"))
    worker.kill()

    with open_saver(tmp_path / "db") as saver:
        stopped = facts(say(setup.graph(saver, pool), "[[say next]]"))["stopped"]

    assert [call["title"] for call in stopped["tool_calls"]] == ["rm check.py"]


def test_an_edit_voids_an_approval_that_the_agent_has_not_had(placed, scripted, pool):
    graph = placed()
    graph.invoke({"messages": HumanMessage("[[run prod]] [[run more]]", id="m")}, thread())
    fail_to_deliver(graph, scripted, pool, APPROVE_TURN)

    edit = {"messages": HumanMessage("No: staging only", id="m")}

    assert shown(graph.invoke(Command(update=edit), thread())) == "prod"
    assert scripted.ran == [] and "approved:" not in scripted.prompts[-1]


@pytest.mark.parametrize("others", [0, 1])
def test_an_edit_reaches_an_agent_that_is_called_with_the_messages(scripted, pool, others):
    node = ACPNode(scripted.provider, pool=pool, session="reuse", permissions="ask")
    graph = embed(lambda state: {"messages": node.invoke(state["messages"]).messages[-1]})
    task = [HumanMessage("[[run prod]] [[run migrate]]", id="m"), *["Thanks"] * others]
    graph.invoke({"messages": task}, thread())

    edit = {"messages": HumanMessage("[[run staging]]", id="m")}

    assert shown(graph.invoke(Command(update=edit, resume=REJECT), thread())) == "staging"


def test_a_call_in_doubt_stays_so_until_a_person_has_decided(scripted, tmp_path):
    for at in range(8, 14):
        agent, worker = Scripted(tmp_path / str(at)), Worker(tmp_path / "db")
        setup, config = Setup(agent.command), thread(str(at))
        worker.run(setup, {"messages": "[[run-and-die deploy]]"}, config)
        worker.run(setup, Command(resume=APPROVE_TURN), config)
        worker.run(setup, None, config, "kill", at)

        assert worker.run(setup, None, config).shown.value["acp"]["may_have_run"]
        assert agent.ran == ["deploy"]
        worker.kill()


def test_an_answer_to_another_question_leaves_a_turn_to_the_worker_that_has_it(scripted, tmp_path):
    setup, one, two = Setup(scripted.command), Worker(tmp_path / "db"), Worker(tmp_path / "db")
    one.run(setup, {"messages": "[[run a]] [[wait gate]] [[run push]]"}, thread())
    one.start(setup, Command(resume=APPROVE_TURN), thread())
    eventually(lambda: scripted.reached("gate"))

    assert "Another run" in two.run(setup, Command(resume={"0" * 32: APPROVE}), thread()).error

    scripted.open_gate("gate")
    assert (one.finish().error, scripted.ran) == (None, ["a", "push"])
    one.kill(), two.kill()


def test_a_double_click_in_one_process_prompts_once(graph, scripted):
    asked = question(say(graph, "[[run a]] [[wait gate]] [[say done]]"))
    with ThreadPoolExecutor(1) as other_thread:
        first = other_thread.submit(reply, graph, {asked.id: APPROVE})
        eventually(lambda: scripted.reached("gate"))
        second = graph.stream(
            Command(resume={asked.id: APPROVE}), thread(), stream_mode="tasks", subgraphs=True
        )
        next(task for _, task in second if task["name"] in ("ask", "prompt"))
        scripted.open_gate("gate")
        assert answer(first.result()) == "done"

    with pytest.raises(ACPPermissionError, match="Another run"):
        list(second)
    assert (len(scripted.prompts), scripted.ran) == (1, ["a"])


def test_a_refused_answer_does_not_end_the_node_through_its_error_handler(node, scripted):
    graph = embed(node(), error_handler=lambda state: {"messages": "handled"})
    first = question(say(graph, "[[run a]] [[run b]]"))
    reply(graph, APPROVE)

    assert "too late" in question(reply(graph, {first.id: REJECT})).value["error"]

    assert answer(reply(graph, APPROVE)) == "ran: a\nran: b"


def test_a_late_answer_raises_while_a_tool_waits_too(placed):
    def confirm() -> str:
        """Ask a person."""
        return interrupt("Sure?")

    graph = placed(tools=[confirm])
    first = question(say(graph, "[[run a]] [[call confirm]]"))
    reply(graph, APPROVE)

    with pytest.raises(ACPPermissionError, match="too late"):
        reply(graph, {first.id: REJECT})

    assert answer(reply(graph, "yes")) == "ran: a\nresult: yes"


def test_a_replay_lists_only_its_own_decision(placed):
    graph = placed()
    say(graph, "[[run a]]")
    paused = graph.get_state(thread()).config
    reply(graph, APPROVE)
    graph.invoke(None, paused)

    assert decisions(reply(graph, REJECT)) == [("reject", "person")]


def test_a_failed_tool_says_what_its_agent_had_done(scripted, pool):
    one_off = acp_tool(scripted.provider, pool=pool, permissions="allow")

    assert "rm check.py (completed)" in one_off.invoke({"task": "[[run rm check.py]] [[exit 1]]"})
