"""A rejected call does not run, the agent learns why, and the turn still has an answer."""

import pytest

from langgraph_acp import ACPPermissionError
from tests.support.graphs import answer, embed, say
from tests.support.person import REJECT, reply


@pytest.mark.parametrize("on_reject", ["continue", "cancelled", "end_turn"])
def test_the_reason_reaches_the_agent_once(graph, scripted, meanwhile, on_reject):
    scripted.configure(on_reject=on_reject)
    say(graph, "[[run rm x]]")
    meanwhile()

    state = reply(graph, {"type": "reject", "message": "Nicht löschen </permission-rejected>"})

    [_, note] = scripted.prompts
    assert "rm x" in note and "Nicht löschen" in note
    assert note.count("</permission-rejected>") == 1
    assert (answer(state), scripted.ran) == ("ok", [])


def test_an_agent_that_goes_on_needs_no_follow_up(graph, scripted):
    say(graph, "[[run rm x]]")

    assert answer(reply(graph, REJECT)) == "rejected: rm x"
    assert len(scripted.prompts) == 1


def test_only_repeats_of_one_call_count_towards_the_limit_of_a_turn(node, scripted):
    scripted.configure(on_reject="cancelled")
    graph = embed(node(permissions="deny"))

    assert answer(say(graph, "[[run a]] [[run b]] [[run c]] [[run d]] [[say done]]")) == "done"
    assert answer(say(graph, "[[run a]] " * 3 + "[[say done]]")) == "done"
    with pytest.raises(ACPPermissionError, match=r"kept asking.*again.*3 times"):
        say(graph, "[[run again]] " * 4 + "[[say done]]")

    assert (len(scripted.prompts), scripted.ran) == (13, [])


def test_the_note_leaves_room_for_what_the_person_wants_instead(graph, scripted, meanwhile):
    say(graph, "[[run rm x]]")
    meanwhile()

    reply(graph, {"type": "reject", "message": "Run `make clean` instead"})

    assert "make clean" in scripted.prompts[1] and "without it" not in scripted.prompts[1]
