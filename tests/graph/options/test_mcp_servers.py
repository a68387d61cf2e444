"""`mcp_servers=`."""

import subprocess
import sys
from pathlib import Path

import pytest
from langgraph.types import Command
from pydantic import SecretStr

from langgraph_acp import ACPAgentCapabilityError, ACPOptionError, acp_subgraph
from tests.support.graphs import answer, embed, question, say, thread
from tests.support.hosts import PROGRAMS
from tests.support.lab_tools import write

URL = "https://mcp.invalid/mcp"


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_real_agent_asks_then_uses_a_real_stdio_server(lab, pool, workdir, agent):
    weather = {
        "command": sys.executable,
        "args": [PROGRAMS / "stdio_server.py"],
        "env": {"STATION": "Blindern", "STATION_KEY": SecretStr("hunter2-hunter2")},
    }
    node = acp_subgraph(lab.use(agent), mcp_servers={"weather": weather}, cwd=workdir, pool=pool)
    graph = embed(node)
    asked = question(say(graph, '[[call forecast {"city": "Oslo"}]]')).value
    assert (asked["name"], asked["args"]) == ("mcp__weather__forecast", {"city": "Oslo"})
    state = graph.invoke(Command(resume={"type": "approve"}), thread())
    assert "Sunny in Oslo, says Blindern with **********" in answer(state)


@pytest.mark.parametrize("wrap", [dict, lambda servers: {"mcpServers": servers}])
def test_the_usual_mapping_is_declared_at_every_opening(scripted, pool, monkeypatch, wrap):
    monkeypatch.setenv("HOME", str(Path(sys.executable).parent))
    servers = {
        "local": {
            "command": f"~/{Path(sys.executable).name}",
            "args": ["-p", 1],
            "env": {"A": "b"},
        },
        "remote": {
            "transport": "streamable_http",
            "url": URL,
            "headers": {"X": SecretStr("abcd\n")},
        },
    }
    scripted.configure(mcp_http=True)
    graph = embed(acp_subgraph(scripted.provider, mcp_servers=wrap(servers), pool=pool))
    say(graph, "one")
    pool.close()
    say(graph, "two")
    remote = {"type": "http", "url": URL, "headers": [{"name": "X", "value": "abcd"}]}
    for method in ("session/new", "session/resume"):
        [frame] = scripted.frames(method)
        local, declared = frame["params"]["mcpServers"]
        assert declared == {"name": "remote", **remote}
        assert (local["name"], local["env"]) == ("local", [{"name": "A", "value": "b"}])
        assert local["args"][-3:] == [sys.executable, "-p", "1"]


@pytest.mark.parametrize(
    ("servers", "said"),
    [
        ({"a": {}}, "needs"),
        ({"a": "npx server"}, "needs"),
        ({"mcpServers": []}, "needs"),
        ({"a": {"command": "x", "args": "-y server"}}, "list of words"),
        ({"a": {"command": "x", "timeout": 5}}, "timeout"),
        ({"a": {"url": URL, "headers": {"X": "Bearer ${HOME}"}}}, "Pass the value itself"),
        ({"mcpServers": {"a": {"command": "x", "args": ["${NOT_SET}"]}}}, "NOT_SET, which is not"),
        ({"a": {"url": URL, "transport": "websocket"}}, "Choose from"),
        ({"a": {"url": "mcp.invalid"}}, "https://"),
        ({"a": {"url": URL, "headers": {"X": "a\r\nY: b"}}}, "line break"),
        *[({name: {"url": URL}}, "kept") for name in ("langgraph", "LangGraph ", "langgraph__x")],
    ],
)
def test_a_wrong_server_fails_at_build(servers, said):
    with pytest.raises(ACPOptionError, match=said):
        acp_subgraph("demo", mcp_servers=servers)


@pytest.mark.parametrize(
    ("server", "error", "said"),
    [
        ({"url": URL}, ACPAgentCapabilityError, "'langgraph-docs' over http. It speaks: stdio"),
        ({"command": "no-such-program"}, ACPOptionError, "'no-such-program'.*not found"),
        ({"command": "sh", "cwd": "no-such-folder"}, ACPOptionError, "'cwd'.*does not exist"),
    ],
)
def test_a_server_that_cannot_work_is_refused_before_the_prompt(
    scripted, pool, server, error, said
):
    node = acp_subgraph(scripted.provider, mcp_servers={"langgraph-docs": server}, pool=pool)
    with pytest.raises(error, match=said):
        say(node, "hi")
    assert scripted.prompts == []


@pytest.mark.parametrize(("field", "folder"), [({}, "host"), ({"cwd": "../own"}, "own")])
def test_a_stdio_server_starts_in_the_hosts_folder_or_its_own(
    scripted, pool, workdir, tmp_path, monkeypatch, field, folder
):
    for each in ("host", "own", "work"):
        write(tmp_path / each / "server", f'#!/bin/sh\necho {each} "$(pwd)" "$@"')
        (tmp_path / each / "server").chmod(0o700)
    monkeypatch.chdir(tmp_path / "host")
    servers = {"notes": {"command": "./server", "args": ["$HOME;"], **field}}
    say(acp_subgraph(scripted.provider, mcp_servers=servers, cwd=workdir, pool=pool), "hi")

    [server] = scripted.frames("session/new")[0]["params"]["mcpServers"]
    said = subprocess.check_output([server["command"], *server["args"]], cwd=workdir, text=True)
    assert said == f"{folder} {tmp_path / folder} $HOME;\n"


def test_the_variables_of_an_mcp_json_are_expanded_and_masked(scripted, pool, monkeypatch):
    monkeypatch.setenv("NOTES", "hunter2-hunter2")
    server = {"url": "${NOT_SET:-https://mcp.invalid}/mcp", "headers": {"X": "Bearer ${NOTES}"}}
    agent = scripted.configure(mcp_http=True).provider
    node = acp_subgraph(agent, mcp_servers={"mcpServers": {"notes": server}}, pool=pool)

    assert answer(say(node, "[[say hunter2-hunter2]]")) == "**********"
    [sent] = scripted.frames("session/new")[0]["params"]["mcpServers"]
    assert (sent["url"], sent["headers"][0]["value"]) == (URL, "Bearer hunter2-hunter2")
