"""An agent's session on two workers, with the `demo` agent."""

import random
import zlib
from dataclasses import dataclass

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import SecretStr

from langgraph_acp import (
    ACPAgentCapabilityError,
    ACPOptionError,
    ACPSessionError,
    PrivateCopy,
    TrackedFolder,
    acp_subgraph,
)
from langgraph_acp.agents.demo import Demo
from tests.portable.conftest import rewrite_saves, stored
from tests.support.chats import copy_thread, prune
from tests.support.graphs import answer, facts, question, thread
from tests.support.workspaces import changes_of

RECALL = "What do you remember?"


def session_files(machine):
    return sorted(machine.home.glob(".cache/langgraph-acp/demo/*.json"))


def test_workers_take_turns_in_one_session(machines, saver):
    first, second = machines(saver=saver)
    states = [worker.say(word) for worker, word in zip([first, second, first], "ABC", strict=True)]

    assert '"A", "B", "C"' in answer(state := second.say(RECALL))
    assert {facts(each)["session_id"] for each in states} == {facts(state)["session_id"]}


@pytest.mark.anyio
async def test_an_async_worker_answers_anothers_question(machines, async_saver):
    first, second = machines(saver=async_saver, workspace=PrivateCopy())
    await first.graph().ainvoke({"messages": "Write one to a.txt"}, thread())

    state = await second.graph().ainvoke(Command(resume={"type": "approve"}), thread())

    assert facts(state)["changes"]["files"] == {"a.txt": "added"}


def test_a_question_that_changes_machines_stores_no_second_session(machines):
    first, second = machines()
    session = facts(first.say("A"))["session_id"]
    first.say("Write one to a.txt")

    assert facts(second.approve())["session_id"] == session
    assert {save.get("session", session) for save in stored(first.saver)} == {session}


def test_an_approval_covers_only_that_place_in_the_new_folder(machines):
    first, second = machines()
    assert question(first.say("Write one to a.txt"))
    (second.cwd / "a.txt").write_text("another worker's own")

    assert question(second.approve())
    assert (second.cwd / "a.txt").read_text() == "another worker's own"


@pytest.mark.parametrize("workspace", [None, PrivateCopy()], ids=["cwd", "copy"])
def test_an_edited_call_is_made_in_the_new_folder(machines, workspace):
    first, second = machines(workspace=workspace)
    asked = question(first.say("Write one to a.txt")).value
    edited = {"name": asked["name"], "args": asked["args"] | {"text": "two"}}

    state = second.graph().invoke(
        Command(resume={"type": "edit", "edited_action": edited}), thread()
    )

    if workspace:
        changes_of(state).apply()
    assert (second.cwd / "a.txt").read_text() == "two"
    assert not list(first.disk.rglob("a.txt"))


def test_a_rewind_a_copied_thread_and_pruning(machines):
    first, second = machines()
    first.say("A")
    early = first.now()
    first.say("B")
    second.say("C", early)
    prune(first.saver)
    copied = copy_thread(first.saver, "1", "2")
    first.say("D")
    first.saver.delete_thread("1")
    second.wipe()

    assert 'remember "A", "C".' in answer(second.say(RECALL, copied))
    assert stored(first.saver) == []


def test_a_thread_can_become_portable_where_its_session_is(machines):
    first, second = machines()
    first.say("A", portable=False)
    assert stored(first.saver) == []
    first.say("B")

    assert '"A", "B"' in answer(second.say(RECALL))


def test_a_hundred_turns_take_less_than_twice_the_agents_files(machines):
    workers, chance = machines(), random.Random(1)
    for number in range(100):
        workers[number // 10 % 2].say(chance.randbytes(150).hex())

    saver = workers[0].saver
    size = sum(len(saver.serde.dumps_typed(save)[1]) for save in stored(saver))
    [file] = session_files(workers[1])
    assert 0 < size < 2 * file.stat().st_size


def test_a_secret_becomes_filler_of_its_length(machines):
    secrets = {"MARKED": SecretStr("hunter2-é-hunter2"), "MY_API_KEY": "sk-named-1234567890"}
    first, second = machines(env=secrets)
    first.say("Keys hunter2-é-hunter2 and sk-named-1234567890")
    second.say("B")

    edits = (edit for save in stored(first.saver) for edit in save["edits"])
    text = b"".join(zlib.decompress(added) for _, _, added in edits)
    assert b"Keys ***" in text and b"hunter2" not in text and b"sk-named" not in text
    [own], [moved] = session_files(first), session_files(second)
    assert moved.read_text().index('"}') == own.read_text().index('"}')


def test_a_failed_save_fails_the_turn_and_a_retry_mends_it(machines):
    class Failing(InMemorySaver):
        is_full = False

        def put_writes(self, config, writes, *more):
            if self.is_full and any(key == "entry" and "edits" in value for key, value in writes):
                raise OSError("the database is full")
            super().put_writes(config, writes, *more)

    first, second = machines(saver=Failing())
    first.say("A")
    first.saver.is_full = True
    with pytest.raises(OSError, match="the database is full"):
        first.say("B")
    first.saver.is_full = False

    second.graph().invoke(None, thread())

    assert '"A", "B"' in answer(first.say(RECALL))


@pytest.mark.parametrize("name", ["../out.json", "/out.json", "x.json/../../out.json", "run.sh"])
def test_a_stored_name_cannot_leave_the_sessions_files(machines, name):
    first, second = machines()
    first.say("A")
    rewrite_saves(first.saver, lambda save: save | {"names": [name]})

    with pytest.raises(ACPSessionError, match="is no file of a session"):
        second.say("B")
    assert [path for path in second.home.rglob("*") if path.is_file()] == []


def test_no_link_is_written_through(machines, tmp_path):
    first, second = machines()
    first.say("A")
    [file] = session_files(first)
    (link := second.home / file.relative_to(first.home)).parent.mkdir(parents=True)
    link.symlink_to(outside := tmp_path / "outside")

    with pytest.raises(ACPSessionError, match="A link is in the way"):
        second.say("B")
    assert not outside.exists()


def test_no_link_is_saved(machines, tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class WithNotes(Demo):
        portable_files = ("{id}.json", "notes")

    first, _ = machines(WithNotes())
    (notes := first.home / ".cache/langgraph-acp/demo/notes").mkdir(parents=True)
    (notes / "own").write_text("a note")
    (notes / "file").symlink_to(first.cwd / "README")
    (notes / "folder").symlink_to(first.cwd)
    session = facts(first.say("A"))["session_id"]

    assert stored(first.saver)[0]["names"] == [f"{session}.json", "notes/own"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"format": 2}, "Upgrade langgraph-acp"), ({"before": 7}, "a part is missing")],
)
def test_saves_that_cannot_be_read_are_an_error(machines, change, cause):
    first, second = machines()
    first.say("A")
    rewrite_saves(first.saver, lambda save: save | change)

    with pytest.raises(ACPSessionError, match=cause):
        second.say("B")


def test_what_cannot_be_moved_is_refused(pool, workdir):
    options = {"portable": True, "cwd": workdir, "pool": pool}
    with pytest.raises(ACPOptionError, match="cannot move a `TrackedFolder`"):
        acp_subgraph("demo", workspace=TrackedFolder(), **options)
    with pytest.raises(ACPOptionError, match="Leave `key` out"):
        acp_subgraph("demo", workspace=PrivateCopy(key="shared"), **options)
    with pytest.raises(ACPOptionError, match="checkpointer"):
        acp_subgraph("demo", **options).invoke({"messages": "A"})
    opencode = acp_subgraph("opencode", checkpointer=InMemorySaver(), **options)
    with pytest.raises(ACPAgentCapabilityError, match="cannot be moved between machines"):
        opencode.invoke({"messages": "A"}, thread())
