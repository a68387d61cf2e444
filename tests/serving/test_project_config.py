"""The langgraph.json at the top of the project, on the demo agent and on real ones."""

import os

import pytest

from tests.dev_server import DevServer
from tests.hosts import ROOT

CONFIG = ROOT / "langgraph.json"
NODES = {"resolve_prompt", "open_session", "prompt", "ask", "collect"}
APPROVE = {"type": "approve"}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def demo(home):
    env = {"PATH": os.environ["PATH"], "HOME": str(home)}
    with DevServer(home / "server", CONFIG, env) as server:
        yield server
    assert "Blocking call" not in server.log


def assistant(server, graph):
    [found] = server.client.assistants.search(graph_id=graph)
    return found["assistant_id"]


def answer(state):
    return state["messages"][-1]["content"]


def test_shows_the_nodes_by_name(demo):
    def nodes(graph):
        drawn = demo.client.assistants.get_graph(assistant(demo, graph), xray=True)
        return {node["id"] for node in drawn["nodes"]} - {"__start__", "__end__"}

    assert nodes("agent") == NODES
    assert nodes("team") == {f"{a}:{node}" for a in ("implementer", "reviewer") for node in NODES}


@pytest.mark.parametrize("graph", ["agent", "team"])
def test_asks_for_messages_alone(demo, graph):
    schemas = demo.client.assistants.get_schemas(assistant(demo, graph))

    for name in ("input_schema", "output_schema", "state_schema"):
        assert list(schemas[name]["properties"]) == ["messages"]


def test_the_team_works_outside_the_project_and_reviews_only_changes(demo, home):
    thread = demo.thread("team")
    assert thread.say("hello")["messages"][-1]["name"] == "implementer"

    thread.say("write pass to made.py")
    state = thread.resume(APPROVE)

    assert state["messages"][-1]["name"] == "reviewer"
    assert (home / "langgraph-acp-workspace/made.py").read_text() == "pass"


def test_remembers_and_keeps_a_question_open_across_a_restart(demo, home):
    threads = [demo.thread("agent"), demo.thread("team")]
    for thread in threads:
        thread.say(f"I am {thread.graph}")
        assert "__interrupt__" in thread.say(f"write hi to {thread.graph}.txt")

    demo.restart()

    for thread in threads:
        assert "__interrupt__" not in thread.resume(APPROVE)
        assert (home / f"langgraph-acp-workspace/{thread.graph}.txt").read_text() == "hi"
        assert f'I remember "I am {thread.graph}"' in answer(thread.say("What do you remember?"))


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_real_agent_streams_asks_and_remembers_across_a_restart(dev_server, lab, workdir, name):
    server = dev_server(CONFIG, lab.env(name) | {"ACP_AGENT": name, "ACP_WORKSPACE": str(workdir)})
    alone, embedded = threads = [server.thread("agent"), server.thread("team")]
    for thread in threads:
        parts = thread.stream(f"token-{thread.graph} [[stream 3 0]]", "messages-tuple")
        tokens = [part.data[0]["content"] for part in parts if part.event.startswith("messages")]
        assert "".join(tokens).split() == ["c0", "c1", "c2"]
    assert "__interrupt__" in alone.say("[[insist touch made]]")
    assert not (workdir / "made").exists()
    alone.resume(APPROVE)
    assert (workdir / "made").exists()

    server.restart()

    assert answer(alone.say("[[recall]]")) == "recall: token-agent"
    assert answer(embedded.say("[[recall]]")) == "recall: token-team"
    assert "Blocking call" not in server.log
