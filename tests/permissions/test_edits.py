"""The answer `edit`, the plain words and `who`."""

import pytest
from pydantic import ValidationError

from langgraph_acp import ACPPermissionError, PermissionPolicy, PermissionRule
from tests.support.graphs import answer, embed, facts, question, say
from tests.support.person import APPROVE, REJECT, asks, decisions, reply, shown


def edit(command, then=None, **more):
    """The scripted agent acts on a directive, so one rides in the prose, which is not compared."""
    args = {"command": command, "description": then or f"[[run {command}]]"}
    return {"type": "edit", "edited_action": {"name": "Bash", "args": args}, **more}


@pytest.mark.parametrize("on_reject", ["continue", "cancelled"])
def test_an_edited_command_runs_once_as_edited(placed, meanwhile, scripted, on_reject):
    scripted.configure(on_reject=on_reject)
    graph = placed()
    asked = question(say(graph, "[[run rm -rf /]]")).value
    assert asked["review_configs"][0]["allowed_decisions"] == ["approve", "edit", "reject"]
    meanwhile()

    state = reply(graph, {"decisions": [edit("rm build")]})

    assert (answer(state), scripted.ran) == ("ran: rm build", ["rm build"])
    assert decisions(state) == [("edit", "person"), ("approve", "person")]


def test_the_edited_call_is_approved_only_once(graph, scripted):
    say(graph, "[[run a]]")
    state = reply(graph, edit("b", "[[run b]] [[run b]]"))
    assert (shown(state), scripted.ran) == ("b", ["b"])


def test_another_call_than_the_edited_one_is_asked_about(graph, scripted):
    say(graph, "[[run a]]")
    state = reply(graph, edit("b", "[[run b; evil]]"))
    assert (shown(state), scripted.ran) == ("b; evil", [])


def test_the_original_is_turned_down_if_the_agent_asks_again(graph, meanwhile, scripted):
    say(graph, "[[run a]]")
    meanwhile()
    state = reply(graph, edit("b", "[[run a]] [[run b]]"))
    assert ("__interrupt__" in state, scripted.ran) == (False, ["b"])


def test_an_edit_does_not_get_round_a_rule(node, scripted):
    graph = embed(node(permissions=PermissionPolicy([PermissionRule("deny", command="rm")])))
    say(graph, "[[run ls]]")
    assert (answer(reply(graph, edit("rm x"))), scripted.ran) == ("rejected: rm x", [])


def test_an_edit_that_changes_nothing_approves(graph, scripted):
    say(graph, "[[run a]]")
    assert (answer(reply(graph, edit("a"))), scripted.ran) == ("ran: a", ["a"])


def test_another_answer_after_the_edited_call_ran_is_too_late(graph, scripted):
    first = question(say(graph, "[[run a]]"))
    reply(graph, edit("b", "[[run b]] [[run c]]"))
    with pytest.raises(ACPPermissionError, match=r"too late.*\(edit\)"):
        reply(graph, {first.id: APPROVE})
    assert scripted.ran == ["b"]


def test_a_call_with_no_arguments_cannot_be_edited(graph):
    say(graph, asks(kind="edit", locations=[{"path": "a.py"}]))
    with pytest.raises(ValidationError, match="cannot be edited"):
        reply(graph, edit("b"))
    assert decisions(reply(graph, REJECT)) == [("reject", "person")]


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"type": "edit"}, "`edited_action`"),
        (edit("b") | {"edited_action": {"name": "x"}}, "`args`"),
    ],
)
def test_a_wrong_edit_names_its_wrong_part(graph, given, named):
    say(graph, "[[run a]]")
    with pytest.raises(ValidationError, match=f"{named} is wrong"):
        reply(graph, given)


@pytest.mark.parametrize(
    ("word", "ran"), [("approve", ["a"]), (" APPROVE\r\n", ["a"]), ("Reject", [])]
)
def test_plain_words(placed, scripted, word, ran):
    graph = placed()
    say(graph, "[[run a]]")
    state = reply(graph, word)
    assert (decisions(state), scripted.ran) == ([(word.strip().lower(), "person")], ran)


@pytest.mark.parametrize(
    "given",
    [APPROVE | {"who": "Zoë"}, REJECT | {"who": "Zoë"}, {"decisions": [APPROVE], "who": "Zoë"}],
)
def test_who_is_recorded_and_not_sent(graph, meanwhile, scripted, given):
    say(graph, "[[run a]]")
    meanwhile()
    assert [made["who"] for made in facts(reply(graph, given))["permissions"]] == ["Zoë"]
    assert "Zo" not in str(scripted.frames())


def test_who_is_kept_from_the_agent_in_a_form(graph, meanwhile, scripted):
    say(graph, "[[elicit Which?]]")
    meanwhile()
    reply(graph, {"action": "accept", "content": {"answer": "this"}, "who": "Zoë"})
    assert "this" in str(scripted.frames()) and "Zo" not in str(scripted.frames())


def after_edit(graph, first, args, second):
    """The state once `first` has been edited to `args`, and the agent has asked for `second`."""
    name = question(say(graph, asks(**first) + asks(**second))).value["name"]
    return reply(graph, {"type": "edit", "edited_action": {"name": name, "args": args}})


def test_an_edit_does_not_approve_another_nameless_tool(graph, scripted):
    show = {"kind": "other", "title": "show_table", "rawInput": {"table": "a"}}
    drop = {"kind": "other", "title": "drop_table", "rawInput": {"table": "b"}}
    state = after_edit(graph, show, {"table": "b"}, drop)
    assert (shown(state), scripted.ran) == (
        "drop_table",
        [],
    )


@pytest.mark.parametrize(
    ("edited", "made", "is_approved"),
    [
        ({"network": False}, {}, False),
        ({}, {"dry_run": False}, False),
        ({"network": False}, {"network": False, "is_background": False, "timeout": None}, True),
    ],
)
def test_a_switch_that_is_off_is_part_of_the_call(graph, scripted, edited, made, is_approved):
    def call(**args):
        return {"kind": "execute", "name": "Bash", "rawInput": args}

    after_edit(graph, call(command="a"), {"command": "b", **edited}, call(command="b", **made))
    assert bool(scripted.ran) == is_approved
