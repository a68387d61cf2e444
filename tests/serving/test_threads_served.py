"""Threads under a real `langgraph dev`."""

import os
import uuid
from pathlib import Path

import pytest
from langgraph_sdk import get_sync_client

from tests.support.chats import names
from tests.support.dev_server import DevServer
from tests.support.scripted import Scripted
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    scripted = Scripted(folder / "scripted")
    env = {**os.environ, "SCRIPTED_FOLDER": str(scripted.folder)}
    server = DevServer(folder / "server", Path(__file__).parent / "threads/langgraph.json", env)
    try:
        with get_sync_client(url=server.start().url, api_key=None) as client:
            yield client, scripted
    finally:
        server.stop()
        scripted.kill()


class Thread:
    def __init__(self, served, graph, thread_id=None):
        self.client, self.scripted = served
        self.graph = graph
        self.id = thread_id or self.client.threads.create()["thread_id"]

    def start(self, text, **options):
        input = {"messages": [text]} if self.graph == "alone" else {"task": text}
        return self.client.runs.create(self.id, self.graph, input=input, **options)["run_id"]

    def recalled_by(self, run_id):
        state = self.client.runs.join(self.id, run_id)
        return names(state["messages"][-1]["content"] if self.graph == "alone" else state["out"])

    def tell(self, name, **options):
        self.client.runs.join(self.id, self.start(f"token-{name}", **options))

    def hold(self, name):
        """Start a turn that waits at a gate, and return the gate's name."""
        gate = uuid.uuid4().hex
        # The server allows the command only once it has recorded that the prompt arrived.
        self.start(f"token-{name} [[think hm]] [[run ls]] [[wait {gate}]] [[say done]]")
        eventually(lambda: self.scripted.reached(gate), timeout=120)
        return gate


@pytest.fixture(params=["alone", "unmarked", "embedded"])
def thread(served, request):
    started = Thread(served, request.param)
    started.tell("a")
    return started


def test_a_copy_and_its_original_go_their_own_ways(served, thread):
    copy = Thread(served, thread.graph, thread.client.threads.copy(thread.id)["thread_id"])
    assert thread.recalled_by(thread.start("token-b [[recall]]")) == ["a", "b"]
    assert copy.recalled_by(copy.start("token-c [[run ls]] [[recall]]")) == ["a", "c"]


@pytest.mark.parametrize(
    ("strategy", "recalled"), [("rollback", "ac"), ("interrupt", "abc"), ("enqueue", "abc")]
)
def test_a_run_that_arrives_during_a_turn(thread, strategy, recalled):
    gate = thread.hold("b")
    run_id = thread.start("token-c [[recall]]", multitask_strategy=strategy)
    if strategy == "enqueue":
        thread.scripted.open_gate(gate)
    assert thread.recalled_by(run_id) == list(recalled)
