"""What earlier releases saved still opens, and the manual describes all that is saved."""

import json
from dataclasses import MISSING, fields

import pytest
from langchain_core.messages import messages_from_dict
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, Interrupt, Send

from langgraph_acp import ACPSessionError
from langgraph_acp.graph.state.schemas import PrivateState
from langgraph_acp.sessions.record import Record
from langgraph_acp.sessions.stored import FORMAT
from langgraph_acp.sessions.turn_state import TurnState
from tests.sessions.samples.make import SHAPES, build, path_of
from tests.support.graphs import answer, facts, say, thread
from tests.support.hosts import ROOT

APPROVE = Command(resume={"type": "approve"})


def from_json(value):
    if "$message" in value:
        return messages_from_dict([value["$message"]])[0]
    if "$send" in value:
        return Send(*value["$send"])
    return Interrupt(**value["$interrupt"]) if "$interrupt" in value else value


def saver_with(checkpoints):
    saver = InMemorySaver()
    for saved in checkpoints:
        checkpoint, config = saved["checkpoint"], saved["config"]
        place = {"configurable": config["configurable"] | {"checkpoint_id": None}}
        versions = checkpoint["channel_versions"]
        saver.put(saved["parent_config"] or place, checkpoint, saved["metadata"], versions)
        for task in {task for task, _, _ in saved["pending_writes"]}:
            writes = [write[1:] for write in saved["pending_writes"] if write[0] == task]
            saver.put_writes(config, writes, task)
    return saver


def restore(text, shape, scripted, pool):
    stored = json.loads(text, object_hook=from_json)
    session = stored["session"]
    (scripted.folder / f"{session['id']}.session").write_text(json.dumps(session))
    return build(shape, scripted, pool, saver_with(stored["checkpoints"]))


@pytest.fixture(params=SHAPES)
def shape(request):
    return request.param


@pytest.fixture(params=range(1, FORMAT + 1))
def graph(request, shape, scripted, pool):
    return restore(path_of(request.param, shape).read_text(), shape, scripted, pool)


def test_a_stored_question_can_be_answered(graph, shape, scripted):
    [asked] = graph.get_state(thread()).interrupts
    assert asked.value["args"] == {"command": "deploy"}
    state = graph.invoke(APPROVE, thread())
    assert answer(state) == ("recall: token-b" if shape == "send" else "recall: token-a token-b")
    assert shape == "tool" or facts(state)["turn"] == (1 if shape == "send" else 2)
    assert scripted.ran == ["deploy"]


@pytest.mark.parametrize("shape", ["writes"])
def test_what_a_tool_wrote_before_a_stored_question_arrives_once(graph):
    assert graph.invoke(APPROVE, thread())["labels"] == ["bug"]


def test_a_stored_binding_knows_what_its_session_has_seen(graph, shape, scripted):
    known = "token-c" if shape == "send" else "token-a token-b token-c"
    assert answer(say(graph, "token-c [[recall]]")) == f"recall: {known}"
    assert scripted.ran == []


def test_a_question_of_a_newer_format_is_a_clear_error(scripted, pool):
    newer = path_of(FORMAT, "node").read_text()
    newer = newer.replace(f'"format": {FORMAT}', f'"format": {FORMAT + 1}, "novelty": 1')
    with pytest.raises(ACPSessionError, match="Upgrade langgraph-acp"):
        restore(newer, "node", scripted, pool).invoke(APPROVE, thread())
    assert scripted.pids == []


def test_the_manual_describes_every_field():
    rows = (ROOT / "docs" / "stored-formats.md").read_text().splitlines()
    described = "".join(row.split("|")[1] for row in rows if row.startswith("|"))
    names = [*Record.__annotations__, *TurnState.__annotations__, *PrivateState.__annotations__]
    assert [name for name in names if f"`{name}`" not in described] == []


def test_a_field_that_is_left_out_comes_back_as_it_was():
    defaults = [field.default for field in (*fields(Record), *fields(TurnState))]
    assert [default for default in defaults if default and default is not MISSING] == []


def test_a_later_answer_takes_the_place_of_a_stored_one(graph, scripted, shape):
    state = graph.invoke(Command(resume={"type": "reject"}), thread())

    assert scripted.ran == []
    assert shape == "tool" or [made["decision"] for made in facts(state)["permissions"]] == [
        "reject"
    ]


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_stored_approval_is_used_if_no_other_answer_comes(scripted, pool, number):
    graph = restore(path_of(number, "decided").read_text(), "decided", scripted, pool)

    assert answer(graph.invoke(None, thread())) == "recall: token-a token-b"
    assert scripted.ran == ["deploy"]
