"""What earlier releases saved still opens, and the manual describes all that is saved."""

import json
from dataclasses import MISSING, fields
from pathlib import Path

import pytest
from langchain_core.messages import messages_from_dict
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, Interrupt

from langgraph_acp import ACPSessionError
from langgraph_acp.graph.sessions.record import Record
from langgraph_acp.graph.state import PrivateState, TurnState
from langgraph_acp.graph.stored import FORMAT
from tests.graphs import answer, facts, say, thread
from tests.hosts import ROOT
from tests.sessions.samples.make import build

APPROVE = Command(resume={"type": "approve"})


def from_json(value):
    if "$message" in value:
        return messages_from_dict([value["$message"]])[0]
    return Interrupt(**value["$interrupt"]) if "$interrupt" in value else value


def sample(number):
    return (Path(__file__).parent / "samples" / f"format-{number}.json").read_text()


def restore(text, scripted, pool):
    stored, saver = json.loads(text, object_hook=from_json), InMemorySaver()
    session = stored["session"]
    (scripted.folder / f"{session['id']}.session").write_text(json.dumps(session))
    for saved in stored["checkpoints"]:
        checkpoint, config = saved["checkpoint"], saved["config"]
        place = {"configurable": config["configurable"] | {"checkpoint_id": None}}
        versions = checkpoint["channel_versions"]
        saver.put(saved["parent_config"] or place, checkpoint, saved["metadata"], versions)
        for task in {task for task, _, _ in saved["pending_writes"]}:
            writes = [write[1:] for write in saved["pending_writes"] if write[0] == task]
            saver.put_writes(config, writes, task)
    return build(scripted, pool, saver)


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_stored_question_can_be_answered(scripted, pool, number):
    graph = restore(sample(number), scripted, pool)
    [asked] = graph.get_state(thread()).interrupts
    assert asked.value["args"] == {"command": "deploy"}
    state = graph.invoke(APPROVE, thread())
    assert (answer(state), facts(state)["turn"]) == ("recall: token-a token-b", 2)
    assert scripted.ran == ["deploy"]


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_stored_binding_knows_what_its_session_has_seen(scripted, pool, number):
    graph = restore(sample(number), scripted, pool)
    assert answer(say(graph, "token-c [[recall]]")) == "recall: token-a token-b token-c"
    assert scripted.ran == []


def test_a_question_of_a_newer_format_is_a_clear_error(scripted, pool):
    newer = sample(FORMAT).replace(f'"format": {FORMAT}', f'"format": {FORMAT + 1}, "novelty": 1')
    with pytest.raises(ACPSessionError, match="Upgrade langgraph-acp"):
        restore(newer, scripted, pool).invoke(APPROVE, thread())
    assert scripted.pids == []


def test_the_manual_describes_every_field():
    rows = (ROOT / "docs" / "stored-formats.md").read_text().splitlines()
    described = "".join(row.split("|")[1] for row in rows if row.startswith("|"))
    names = [*Record.__annotations__, *TurnState.__annotations__, *PrivateState.__annotations__]
    assert [name for name in names if f"`{name}`" not in described] == []


def test_a_field_that_is_left_out_comes_back_as_it_was():
    defaults = [field.default for field in (*fields(Record), *fields(TurnState))]
    assert [default for default in defaults if default and default is not MISSING] == []
