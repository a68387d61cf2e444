"""Real agents on two workers that share only Postgres."""

import zlib

import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from pydantic import SecretStr

from langgraph_acp import PrivateCopy
from tests.portable.conftest import files_in, stored
from tests.support.graphs import answer, facts, question


@pytest.fixture
def database(postgres_url):
    with PostgresSaver.from_conn_string(postgres_url) as saver:
        saver.setup()
        yield saver


def recalled(state):
    return list(dict.fromkeys(answer(state).removeprefix("recall:").split()))


@pytest.mark.parametrize("agent", ["claude", "codex", "dsh", "gemini", "qwen"])
def test_two_workers_take_turns(machines, database, agent):
    env = {"DEPLOY": SecretStr("hunter2-hunter2")}
    first, second = machines(agent, database, workspace=PrivateCopy(), env=env)
    (first.cwd / "draft").write_text("uncommitted\n")
    assert question(first.say("token-a hunter2-hunter2 [[insist echo one > made]]"))
    first.approve()
    early = first.now()
    assert question(first.say("token-b [[insist echo ran >> log]]"))
    first.wipe()

    assert "__interrupt__" not in second.approve()
    state = second.say("token-c [[recall]]")
    assert recalled(state) == ["token-a", "token-b", "token-c"]
    expected = {"draft": "uncommitted\n", "made": "one\n", "log": "ran\n"}
    assert files_in(state) == expected

    state = first.say("token-d [[recall]]")
    assert recalled(state) == ["token-a", "token-b", "token-c", "token-d"]
    assert files_in(state) == expected
    later = second.say("[[recall]]")  # its files and its process are a turn behind
    assert recalled(later) == recalled(state)
    assert facts(later)["session_id"] == facts(state)["session_id"]

    edits = [edit for save in stored(database) for edit in save.get("edits", ())]
    text = b"".join(zlib.decompress(added) for _, _, added in edits)
    assert b"token-a ***************" in text and b"hunter2" not in text

    if agent in ("claude", "codex"):
        second.wipe()
        rewind = second.graph().stream(
            {"messages": "token-e [[recall]]"}, early, stream_mode="custom", subgraphs=True
        )
        assert "acp.session.forked" in [event["type"] for _, event in rewind]
        state = first.say("[[recall]]")
        assert recalled(state) == ["token-a", "token-e"]
        assert files_in(state) == {"draft": "uncommitted\n", "made": "one\n"}
