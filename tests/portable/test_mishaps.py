"""Workers that stop, stall or come back, and a database that goes back in time."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

from langgraph_acp import ACPError, PrivateCopy
from tests.portable.conftest import files_in, run, stored
from tests.support.graphs import answer, thread
from tests.support.waiting import DEADLINE, eventually

RECALL = "What do you remember?"


class Killed(BaseException):
    """Like a kill, it lets the library write nothing more."""


class Mortal(InMemorySaver):
    """It dies right after it has stored that many saves."""

    saves_left = None

    def put_writes(self, config, writes, *more):
        super().put_writes(config, writes, *more)
        if self.saves_left and any(key == "entry" and "before" in each for key, each in writes):
            self.saves_left -= 1
            if not self.saves_left:
                raise Killed


@pytest.mark.parametrize("saves", [1, 2, 3])
def test_a_kill_between_a_save_and_its_record(workers, saves):
    first, second = workers(saver=Mortal())
    run(first, "echo a > a")
    first.saver.saves_left = saves
    with pytest.raises(Killed):
        run(first, "echo b > b")
    run(second, "echo c > c")

    state = run(first, "echo d > d")
    assert files_in(state) == {"a": "a\n", "c": "c\n", "d": "d\n"}


class Watched(InMemorySaver):
    """It tells when a record names a save of files. `list` cannot bear a write meanwhile."""

    def __init__(self):
        super().__init__()
        self.has_recorded_files, self._saves_of_files = threading.Event(), set()

    def put_writes(self, config, writes, *more):
        super().put_writes(config, writes, *more)
        saves = (each for key, each in writes if key == "entry" and "before" in each)
        self._saves_of_files.update(save["id"] for save in saves if save.get("files"))

    def put(self, config, checkpoint, *more):
        place = super().put(config, checkpoint, *more)
        if checkpoint["channel_values"].get("files", {}).get("saved") in self._saves_of_files:
            self.has_recorded_files.set()
        return place


def test_a_cancelled_turn_keeps_what_its_finished_calls_did(workers):
    first, second = workers(saver=Watched(), permissions="allow")
    turn = {"messages": "[[sh echo a > a]] [[run look]] [[hang]]"}

    stream = first.graph().stream(turn, thread(), stream_mode="custom", subgraphs=True)
    with closing(stream):
        next(event for _, event in stream if event["type"] == "acp.tool.completed")
        assert first.saver.has_recorded_files.wait(DEADLINE)

    assert files_in(run(second, "true")) == {"a": "a\n"}


def test_a_worker_that_was_taken_for_dead_cannot_undo_its_successor(workers, tmp_path):
    first, second = workers()
    run(first, "echo a > a")
    began, go_on = tmp_path / "began", tmp_path / "go-on"
    stall = f"touch {began}; until test -e {go_on}; do sleep 0.05; done; echo late > late"
    with ThreadPoolExecutor(1) as beside:
        stalled = beside.submit(run, first, stall)
        eventually(began.exists)
        try:
            run(second, "echo b > b")
        finally:
            go_on.touch()
        with pytest.raises(ACPError, match="Another worker has taken the thread further"):
            stalled.result()

    assert files_in(run(first, "true")) == {"a": "a\n", "b": "b\n"}


def test_a_second_answer_on_the_worker_that_asked_changes_nothing(machines):
    first, second = machines(workspace=PrivateCopy())
    first.say("Write one to a.txt")
    answered = second.approve()

    assert first.approve()["messages"] == answered["messages"]
    assert list(first.home.rglob("a.txt")) == []
    assert files_in(state := first.say(RECALL)) == {"a.txt": "one"}
    assert answer(state).count("a.txt") == 1


def test_a_database_from_a_backup_outranks_a_workers_disk(machines):
    first, second = machines(workspace=PrivateCopy(), permissions="allow")
    first.say("Write one to a.txt")
    tables = {name: getattr(first.saver, name) for name in ("storage", "writes", "blobs")}
    backup = copy.deepcopy(tables)
    first.say("Write two to b.txt")
    vars(first.saver).update(backup)
    first.say("Write three to c.txt")

    state = second.say(RECALL)
    assert "a.txt" in answer(state) and "c.txt" in answer(state) and "b.txt" not in answer(state)
    assert files_in(state) == {"a.txt": "one", "c.txt": "three"}


def test_saves_are_encrypted_with_the_thread(machines):
    saver = InMemorySaver(serde=EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16))
    first, second = machines(saver=saver, workspace=PrivateCopy(), permissions="allow")
    first.say("Write one to a.txt")

    assert files_in(state := second.say(RECALL)) == {"a.txt": "one"} and "a.txt" in answer(state)
    values = [write[2] for writes in saver.writes.values() for write in writes.values()]
    assert len(stored(saver)) > 3 and all(kind.endswith("+aes") for kind, _ in values)
