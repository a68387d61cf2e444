"""An agent's own questions."""

import pytest
from pydantic import ValidationError

from tests.support.graphs import answer, embed, question, say
from tests.support.person import APPROVE, reply

BLUE = {"action": "accept", "content": {"answer": "blue"}}


@pytest.mark.parametrize(
    ("given", "received"),
    [
        (BLUE, '{"action": "accept", "content": {"answer": "blue"}}'),
        ({"action": "decline"}, '{"action": "decline"}'),
    ],
)
def test_the_reply_reaches_the_agent_once(graph, meanwhile, given, received):
    value = question(say(graph, "[[elicit Colour?]] [[elicit Colour?]]")).value
    assert (value["type"], value["message"]) == ("elicitation", "Colour?")
    assert value["schema"]["required"] == ["answer"]
    meanwhile()

    assert question(reply(graph, given)).value["message"] == "Colour?"

    state = reply(graph, {"action": "cancel"})
    assert answer(state) == f'elicited: {received}\nelicited: {{"action": "cancel"}}'


def test_a_late_reply_is_in_the_note_for_an_agent_that_does_not_ask_again(graph, scripted, pool):
    say(graph, "[[elicit Colour?]]")
    pool.close()

    reply(graph, BLUE)

    assert "Colour?" in scripted.prompts[1] and "blue" in scripted.prompts[1]


def test_a_reply_that_does_not_fit_leaves_the_question_open(graph):
    say(graph, "[[elicit Colour?]]")

    for value in ["blue", APPROVE, {"action": "accept"}, {**BLUE, "content": {"answer": 5}}]:
        with pytest.raises(ValidationError, match="still open"):
            reply(graph, value)

    assert "blue" in answer(reply(graph, BLUE))


def test_it_is_offered_only_where_the_run_can_pause(node, scripted):
    say(embed(node()), "[[say hi]]")
    state = say(embed(node(), False), "[[elicit Colour?]]")

    offers = [frame["params"]["clientCapabilities"] for frame in scripted.frames("initialize")]
    assert ["elicitation" in offer for offer in offers] == [True, False]
    assert answer(state) == 'elicited: {"action": "cancel"}'
