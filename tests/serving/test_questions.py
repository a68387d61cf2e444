"""Questions and answers under a real `langgraph dev`."""

import json

import pytest
from langgraph_sdk import get_sync_client

from tests.support.dev_server import DevServer
from tests.support.person import APPROVE, REJECT
from tests.support.scripted import Scripted

IN_EACH_MODE = pytest.mark.parametrize("durability", ["sync", "async", "exit"])
GRAPHS = """
from langgraph.types import RetryPolicy
from langgraph_acp import acp_subgraph
from tests.support.graphs import embed
from tests.support.scripted import Scripted

provider = Scripted({folder!r}).provider
alone = acp_subgraph(provider, cwd={folder!r})
embedded = embed(alone, False)
retried = embed(alone, False, retry_policy=RetryPolicy(initial_interval=0.001, jitter=False))
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    agent = Scripted(folder / "agent")
    (folder / "graphs.py").write_text(GRAPHS.format(folder=str(agent.folder)))
    graphs = {name: f"./graphs.py:{name}" for name in ("alone", "embedded", "retried")}
    (folder / "langgraph.json").write_text(json.dumps({"graphs": graphs}))
    server = DevServer(folder / "server", folder / "langgraph.json")
    try:
        with get_sync_client(url=server.start().url, api_key=None) as client:
            yield client, agent
    finally:
        server.stop()
        agent.kill()


def on_new_thread(served, graph, durability):
    client, agent = served
    for name in ("ran.log", "crashed"):
        (agent.folder / name).unlink(missing_ok=True)
    thread_id = client.threads.create()["thread_id"]

    def run(**request):
        """Returns the open question's id and command."""
        state = client.runs.wait(thread_id, graph, durability=durability, **request)
        [asked] = state["__interrupt__"]
        return asked["id"], asked["value"]["args"]["command"]

    return run, agent


@IN_EACH_MODE
@pytest.mark.parametrize("graph", ["alone", "embedded"])
def test_an_answer_decides_only_the_question_that_was_shown(served, graph, durability):
    run, agent = on_new_thread(served, graph, durability)
    run(input={"messages": "[[run ls]] [[run rm a]] [[run rm b]] [[run rm c]]"})

    second, _ = run(command={"resume": {"decisions": [APPROVE]}})
    assert run(input=None) == (second, "rm a")
    with pytest.raises(Exception, match="still open"):
        run(command={"resume": "yes"})
    assert run(command={"resume": {second: REJECT}})[1] == "rm b"
    assert run(command={"resume": APPROVE})[1] == "rm c"
    assert agent.ran == ["ls", "rm b"]


@IN_EACH_MODE
def test_a_retry_gives_no_answer_to_another_attempts_question(served, durability):
    run, agent = on_new_thread(served, "retried", durability)
    run(input={"messages": "[[run ls]] [[crash-once 1]] [[run rm a]] [[run rm b]]"})

    assert run(command={"resume": APPROVE})[1] == "rm a"
    assert run(command={"resume": REJECT})[1] == "rm b"
    assert agent.ran == ["ls"]
