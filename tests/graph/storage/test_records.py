"""The binding's record in real savers."""

import json
import sqlite3
from contextlib import closing

import psycopg
import pytest
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from tests.support.chats import Chat, prune, records
from tests.support.graphs import facts, thread


def newest_record(saver):
    return records(saver)[0].checkpoint["channel_values"]["binding"]


@pytest.mark.parametrize("place", ["embedded", "alone"])
def test_records_do_not_show_in_the_history(scripted, pool, saver, place):
    chat = Chat(scripted, pool, place=place, saver=saver)
    chat.tell("a"), chat.tell("b")
    shown = {
        s.config["configurable"]["checkpoint_id"] for s in chat.graph.get_state_history(thread())
    }
    ours = {record.checkpoint["id"] for record in records(saver)}
    assert ours and shown and not ours & shown
    assert newest_record(saver)["turn"] == 2


def test_records_go_with_the_thread(scripted, pool, saver):
    chat = Chat(scripted, pool, "nothing", saver=saver)
    chat.tell("a")
    saver.delete_thread("1")
    assert list(saver.list(None)) == []
    assert chat.recall() == []


@pytest.mark.parametrize("shape", ["all", "nothing"])
def test_a_record_holds_no_words_and_no_thread_id(scripted, pool, shape):
    chat = Chat(scripted, pool, shape)
    chat.say("token-a [[say said-a]]", thread("my-thread"))
    chat.say("token-b [[run secret-command]]", thread("my-thread"))
    stored = json.dumps([(r.checkpoint, r.metadata) for r in records(chat.saver, "my-thread")])
    assert "sess_" in stored
    assert not [w for w in ("token-", "said-", "secret-command", "my-thread") if w in stored]


def sqlite_bytes(tmp_path, serde, use):
    with closing(sqlite3.connect(tmp_path / "db", check_same_thread=False)) as connection:
        use(SqliteSaver(connection, serde=serde))
        return repr(connection.execute("SELECT * FROM checkpoints").fetchall())


def postgres_bytes(url, serde, use):
    with psycopg.connect(url, autocommit=True) as connection:
        saver = PostgresSaver(connection, serde=serde)
        saver.setup()
        use(saver)
        tables = ("checkpoints", "checkpoint_blobs")
        return repr([connection.execute(f"SELECT * FROM {t}").fetchall() for t in tables])


@pytest.mark.parametrize("is_encrypted", [True, False])
@pytest.mark.parametrize(
    ("dump", "place"), [(sqlite_bytes, "tmp_path"), (postgres_bytes, "postgres_url")]
)
def test_an_encrypting_serializer_covers_records(
    scripted, pool, request, dump, place, is_encrypted
):
    def use(saver):
        chat = Chat(scripted, pool, saver=saver)
        chat.tell("a")
        assert chat.recall() == ["a"]

    serde = EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16) if is_encrypted else None
    stored = dump(request.getfixturevalue(place), serde, use)
    assert "acp-binding" in stored
    assert [word in stored for word in ("sess_", str(scripted.folder))] == [not is_encrypted] * 2


def test_a_record_stays_bounded_over_a_thousand_turns(scripted, pool):
    chat = Chat(scripted, pool, "nothing", durability="exit")
    chat.tell("a")
    first = len(json.dumps(newest_record(chat.saver)))
    for _ in range(999):
        chat.say("hi")
        prune(chat.saver)
    assert newest_record(chat.saver)["turn"] == 1000
    assert len(json.dumps(newest_record(chat.saver))) < first + 20 < 1200


def test_a_record_stays_bounded_however_many_messages_there_are(scripted, pool):
    chat = Chat(scripted, pool)
    for count in (1200, 3000):
        messages = [HumanMessage("hi", id=str(n)) for n in range(count)]
        chat.run({"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *messages]})
        assert len(json.dumps(newest_record(chat.saver))) < 9500


def test_a_worker_whose_clock_is_behind_still_writes_the_newest_record(scripted, pool, saver):
    chat = Chat(scripted, pool, saver=saver)
    chat.tell("a")
    newest = records(saver)[0]
    from_the_future = newest.checkpoint | {"id": "2" + newest.checkpoint["id"][1:]}
    saver.put(newest.config, from_the_future, newest.metadata, {})
    chat.tell("b")
    assert facts(chat.say("hi"))["turn"] == 3
