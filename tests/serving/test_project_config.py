"""The langgraph.json at the top of the project, on the demo agent and on real ones."""

import os
import runpy
import shutil

import pytest

from langgraph_acp import ACPAgentNotFoundError
from tests.support.dev_server import DevServer
from tests.support.graphs import embed, say
from tests.support.hosts import ROOT
from tests.support.pictures import PNG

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
    inner = {f"{agent}:{node}" for agent in ("implementer", "reviewer") for node in NODES}
    assert nodes("team") == inner | {"add_placeholder", "remove_placeholder"}


def test_each_graph_is_a_tool_of_its_own_name(demo):
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    accept = {"Accept": "application/json, text/event-stream"}

    tools = demo.client.http.post("/mcp", json=request, headers=accept)["result"]["tools"]

    assert {tool["name"] for tool in tools} >= {"agent", "team", "sandboxed"}


@pytest.mark.parametrize("graph", ["agent", "team"])
def test_asks_for_messages_alone(demo, graph):
    schemas = demo.client.assistants.get_schemas(assistant(demo, graph))

    for name in ("input_schema", "output_schema", "state_schema"):
        assert list(schemas[name]["properties"]) == ["messages"]
    assert list(schemas["context_schema"]["properties"]) == ["model", "mode", "system_prompt"]


@pytest.mark.parametrize("graph", ["agent", "team"])
def test_a_question_stands_below_an_ai_message_in_every_turn(demo, home, graph):
    thread, made = demo.thread(graph), home / f"langgraph-acp-workspace/{graph}-chat.txt"

    def ask(text):
        thread.say(f"write {text} to {made.name}")
        reloaded = demo.client.threads.get_state(thread.id)
        assert reloaded["values"]["messages"][-1]["type"] == "ai"
        [action] = reloaded["interrupts"][0]["value"]["action_requests"]
        assert "```diff\n" in action["description"] and f"\n+{text}\n```" in action["description"]
        return action

    ask("abandoned")
    ask("one")
    thread.resume({"decisions": [APPROVE]})
    ask("two")
    thread.resume({"decisions": [{"type": "reject", "message": "No."}]})
    assert made.read_text() == "one"
    action = ask("three")
    edited = {"name": action["name"], "args": action["args"] | {"text": "four"}}
    state = thread.resume({"decisions": [{"type": "edit", "edited_action": edited}]})

    assert made.read_text() == "four"
    assert all(m["content"] or m["tool_calls"] for m in state["messages"])


@pytest.mark.parametrize("graph", ["agent", "team"])
def test_takes_a_chat_uis_uploads_and_regenerates(demo, graph):
    thread = demo.thread(graph)
    image = {"type": "image", "mimeType": "image/png", "data": PNG, "metadata": {"name": "a.png"}}
    pdf = {"type": "file", "mimeType": "application/pdf", "data": "JVBERi0xLjQK"}
    first = thread.say([{"type": "text", "text": "Look"}, image, pdf])["messages"][-1]
    assert "1 image(s). I received 1 file(s)" in first["content"]

    history = demo.client.threads.get_history(thread.id)
    oldest = [at for at in history if first in at["values"]["messages"]][-1]
    state = demo.client.runs.wait(thread.id, graph, checkpoint=oldest["parent_checkpoint"])

    _, again = state["messages"]
    assert again["id"] != first["id"] and again["content"] == first["content"]


def test_mark_as_resolved_closes_the_question(demo):
    thread = demo.thread("agent")
    thread.say("run ls")

    state = demo.client.runs.wait(thread.id, "agent", command={"goto": "__end__"})

    assert [message["type"] for message in state["messages"]] == ["human", "ai", "tool"]
    assert demo.client.threads.get(thread.id)["status"] == "idle"
    assert 'You said: "Hello"' in answer(thread.say("Hello"))


def test_a_route_steers_the_turn(demo):
    thread = demo.thread("agent")

    def steer(text):
        return demo.client.http.post(f"/threads/{thread.id}/steer", json={"text": text})

    assert steer("Too early.") == {"steered": False}
    thread.say("run ls")
    assert steer("Use pytest.") == {"steered": True}
    with pytest.raises(Exception, match="nothing to steer with"):
        steer(" ")
    assert answer(thread.resume("approve")).startswith('You said: "Use pytest."')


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


@pytest.mark.usefixtures("bubblewrap")
def test_a_sandboxed_thread_keeps_to_its_copy_and_moves_to_a_bare_worker(demo, home):
    (home / "decoy.txt").write_text("not for the agent")
    thread = demo.thread("sandboxed")
    thread.say("write kept to copied.txt")
    changes = thread.resume(APPROVE)["messages"][-1]["response_metadata"]["acp"]["changes"]
    assert changes["files"] == {"copied.txt": "added"}
    assert not (home / "langgraph-acp-workspace/copied.txt").exists()
    thread.say(f"read {home}/decoy.txt")
    assert 'I found ""' in answer(thread.resume(APPROVE))

    demo.restart()
    for own in (".local/share/langgraph-acp", ".cache/langgraph-acp"):
        shutil.rmtree(home / own)

    assert 'I found "kept"' in answer(thread.say("read copied.txt"))
    assert "write kept to copied.txt" in answer(thread.say("What do you remember?"))


def test_only_the_sandboxed_graph_needs_bwrap(tmp_path, monkeypatch):
    (tmp_path / "git").symlink_to(shutil.which("git"))
    for name in ("PATH", "HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    graphs = runpy.run_path(str(ROOT / "examples/served.py"))

    assert "Hi" in say(embed(graphs["agent"]), "Hi")["messages"][-1].text
    with pytest.raises(ACPAgentNotFoundError, match="bubblewrap"):
        say(embed(graphs["sandboxed"]), "Hi")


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
