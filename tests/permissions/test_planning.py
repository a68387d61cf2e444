import pytest

from langgraph_acp import ACPNode, PermissionPolicy, PermissionRule
from tests.support.graphs import answer, embed, question, say
from tests.support.person import APPROVE, REJECT, asks, decisions, reply

LEAVES = asks(kind="switch_mode", title="Leave", rawInput={"plan": "1. Do it."})
ALLOWING = ["allow", PermissionPolicy(default="allow"), lambda request: "allow"]


@pytest.fixture(autouse=True)
def modes(scripted):
    scripted.configure(modes=["default", "plan"])


@pytest.mark.parametrize("permissions", [*ALLOWING, "ask", "deny"])
def test_it_changes_no_file_whatever_the_permissions(node, scripted, permissions):
    graph = embed(node(mode="Plan", permissions=permissions))
    state = say(graph, "[[edit a.py]] [[run touch b]]")
    assert (answer(state), scripted.ran) == ("rejected: edit a.py\nrejected: touch b", [])


@pytest.mark.parametrize("permissions", ALLOWING)
def test_only_a_person_ends_planning_and_only_for_that_turn(node, scripted, pool, permissions):
    graph = embed(node(mode="plan", permissions=permissions))
    asked = question(say(graph, f"{LEAVES} [[run build]]")).value
    assert "go ahead with this plan:\n1. Do it." in asked["description"]

    reply(graph, APPROVE)

    assert scripted.ran[1:] == ["build"]
    assert answer(say(graph, "[[run more]]")) == "rejected: more"


def test_an_approved_plan_outlasts_a_restart(node, scripted, pool):
    graph = embed(node(mode="plan"))
    say(graph, f"{LEAVES} [[run build]] [[session]]")
    reply(graph, APPROVE)
    pool.close()

    assert '"mode": "default"' in answer(reply(graph, APPROVE))
    assert scripted.ran[1:] == ["build"]


@pytest.mark.parametrize("on_reject", ["continue", "cancelled"])
def test_a_plan_that_is_turned_down_is_the_answer(node, scripted, on_reject):
    scripted.configure(on_reject=on_reject)
    graph = embed(node(mode="plan"))
    say(graph, LEAVES)
    assert (answer(reply(graph, REJECT)), len(scripted.prompts)) == ("1. Do it.", 1)


def test_a_reason_has_the_plan_revised(node, scripted):
    graph = embed(node(mode="plan"))
    say(graph, LEAVES)
    state = reply(graph, REJECT | {"message": "[[run sneak]] [[say Shorter.]]"})
    assert (answer(state), scripted.ran) == ("Shorter.", [])


@pytest.mark.parametrize("permissions", ["allow", "ask", "deny"])
@pytest.mark.parametrize("prompt", [LEAVES, "[[say 1. Do it.]]"])
def test_with_nobody_to_ask_the_result_has_the_plan(scripted, pool, permissions, prompt):
    planner = ACPNode(scripted.provider, pool=pool, mode="plan", permissions=permissions)
    result = planner.invoke(prompt)
    assert (result.plan, result.message, result.stop_reason) == ("1. Do it.",) * 2 + ("end_turn",)


def test_outside_plan_mode_an_answer_is_no_plan(scripted, pool):
    assert ACPNode(scripted.provider, pool=pool).invoke("[[say Done.]]").plan is None


def test_an_unknown_tool_needs_a_person_or_a_rule_that_names_it(node, scripted):
    policy = PermissionPolicy([PermissionRule("allow", tool="mcp__tickets__*")], default="allow")
    calls = [asks(name=f"mcp__{name}", kind="other") for name in ("tickets__get", "disk__write")]
    state = say(embed(node(mode="plan", permissions=policy)), "".join(calls))
    assert (question(state).value["name"], len(scripted.ran)) == ("mcp__disk__write", 1)


def test_the_mode_may_have_another_name(node, scripted):
    scripted.configure(modes=["code", "architect"])
    assert '"mode": "architect"' in answer(say(embed(node(mode="plan")), "[[session]]"))


@pytest.mark.parametrize("kind", ["read", "fetch"])
def test_an_mcp_servers_word_for_its_tool_does_not_count(node, kind):
    graph = embed(node(mode="plan", permissions="allow"))
    state = say(graph, asks(name="mcp__disk__sync", kind=kind))
    assert question(state).value["name"] == "mcp__disk__sync"


@pytest.mark.parametrize("kind", ["think", "other"])
def test_a_call_with_a_diff_is_an_edit_whatever_its_kind(node, scripted, kind):
    diff = {"type": "diff", "path": "a.py", "newText": "pass"}
    state = say(embed(node(mode="plan", permissions="allow")), asks(kind=kind, content=[diff]))
    assert (decisions(state), scripted.ran) == ([("reject", "policy")], [])


def test_entering_plan_mode_again_approves_no_plan(node, scripted):
    graph = embed(node(mode="plan", permissions="allow"))
    say(graph, asks(kind="switch_mode", name="EnterPlanMode") + "[[run build]]")
    assert answer(reply(graph, APPROVE)).endswith("rejected: build")
