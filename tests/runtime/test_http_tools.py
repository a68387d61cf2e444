"""The graph's tools over HTTP. While the scripted agent waits, the test calls in its place."""

import json
import logging
import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from urllib.parse import urlsplit

import anyio
import httpx2
import pytest
from langgraph_sdk import get_sync_client

from langgraph_acp import ACPAgentCapabilityError, StdioACPProvider, acp_subgraph
from langgraph_acp.runtime.inbox import Inbox
from tests.support.graphs import answer, embed, say
from tests.support.hosts import PROGRAMS
from tests.support.waiting import DEADLINE, aeventually, eventually

HANDSHAKES = ["legacy", "auto"]  # `initialize`, and MCP 2026-07-28
ADD = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "add"}}


@pytest.fixture
def agent(scripted):
    return scripted.configure(mcp_acp=False, mcp_http=True)


@pytest.fixture
def requests(monkeypatch):
    """What the server passes on to the turn. No client can see when it withdraws one."""
    seen, submit = [], Inbox.submit

    def note_and_submit(inbox, request, *rest):
        seen.append(request)
        submit(inbox, request, *rest)

    monkeypatch.setattr(Inbox, "submit", note_and_submit)
    return seen


def newest_server(agent):
    [server] = agent.frames("session/new")[-1]["params"]["mcpServers"]
    return server["url"], {header["name"]: header["value"] for header in server["headers"]}


@contextmanager
def open_turn(agent, run, gate="gate"):
    """Holds a turn open, and yields the future of its state."""
    with ThreadPoolExecutor(1) as threads:
        turn = threads.submit(run, f"[[wait {gate}]] [[say done]]")
        try:
            eventually(lambda: agent.reached(gate) or (turn.done() and turn.result()))
            yield turn
        finally:
            agent.open_gate(gate)


@asynccontextmanager
async def client_of(agent, mode="legacy"):
    from mcp import Client  # not at the top, where each worker would import it
    from mcp.client.streamable_http import streamable_http_client

    url, headers = newest_server(agent)
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=DEADLINE) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client


@pytest.mark.parametrize("mode", HANDSHAKES)
async def test_the_official_client_lists_and_calls(agent, pool, add, sums, mode):
    graph = embed(acp_subgraph(agent.provider, tools=[add], pool=pool))
    with open_turn(agent, lambda text: say(graph, text)) as turn:
        async with client_of(agent, mode) as client:
            [listed] = (await client.list_tools()).tools
            good = await client.call_tool("add", {"a": 1, "b": 2})
            bad = await client.call_tool("add", {"a": "one", "b": 2})
    assert (listed.name, listed.input_schema["required"]) == ("add", ["a", "b"])
    assert (good.content[0].text, good.is_error, bad.is_error) == ("3", False, True)
    assert (answer(turn.result()), sums) == ("done", [(1, 2)])


def test_it_refuses_no_token_and_another_sessions(agent, pool, add, sums):
    graph = embed(acp_subgraph(agent.provider, tools=[add], pool=pool))
    say(graph, "[[say hi]]", "other")
    _, others = newest_server(agent)
    with open_turn(agent, lambda text: say(graph, text)):
        url, own = newest_server(agent)
        statuses = [
            httpx2.post(url, json=ADD, headers=headers, trust_env=False).status_code
            for headers in ({}, others, own)
        ]
    assert urlsplit(url).hostname == "127.0.0.1"
    assert [status == 401 for status in statuses] == [True, True, False]
    assert sums == []


async def test_a_call_between_turns_runs_nothing(agent, pool, add, sums):
    say(embed(acp_subgraph(agent.provider, tools=[add], pool=pool)), "[[say hi]]")
    async with client_of(agent) as client:
        assert (await client.call_tool("add", {"a": 1, "b": 2})).is_error
    assert sums == []


async def test_arguments_may_be_as_large_as_over_acp(agent, pool):
    def measure(text: str) -> int:
        """Count the letters."""
        return len(text)

    graph = embed(acp_subgraph(agent.provider, tools=[measure], pool=pool))
    with open_turn(agent, lambda text: say(graph, text)):
        async with client_of(agent) as client:
            result = await client.call_tool("measure", {"text": "x" * 5_000_000})
    assert result.content[0].text == "5000000"


@pytest.mark.parametrize("mode", HANDSHAKES)
async def test_a_result_that_the_client_gave_up_on_goes_in_a_follow_up(agent, pool, requests, mode):
    started, may_end = threading.Event(), threading.Event()

    def slow() -> str:
        """Take long."""
        started.set()
        may_end.wait(DEADLINE)
        return "the late result"

    graph = embed(acp_subgraph(agent.provider, tools=[slow], pool=pool))
    with open_turn(agent, lambda text: say(graph, text)) as turn:
        async with client_of(agent, mode) as client:
            async with anyio.create_task_group() as calls:
                calls.start_soon(client.call_tool, "slow", {})
                await aeventually(started.is_set)
                calls.cancel_scope.cancel()
            await aeventually(requests[0].reply.cancelled)
        may_end.set()
    turn.result()
    assert "the late result" in agent.prompts[1]


async def test_it_stops_with_the_agent_and_leaves_the_hosts_log_alone(agent, pool, add, caplog):
    caplog.set_level(logging.INFO, "uvicorn.error")
    say(embed(acp_subgraph(agent.provider, tools=[add], pool=pool)), "[[say hi]]")
    url = urlsplit(newest_server(agent)[0])
    with socket.create_connection((url.hostname, url.port), DEADLINE) as connection:
        async with client_of(agent) as client:
            await client.list_tools()
        pool.close()
        assert connection.recv(1) == b""
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((url.hostname, url.port))
    assert [r.message for r in caplog.records if r.name.startswith("uvicorn")] == []


def test_its_token_is_masked(agent, pool, add):
    graph = embed(acp_subgraph(agent.provider, tools=[add], pool=pool))
    say(graph, "[[say hi]]")
    header = newest_server(agent)[1]["Authorization"]
    assert answer(say(graph, f"[[say {header}]]")) == "Bearer **********"


@pytest.mark.parametrize(
    ("given", "expected"), [({}, "127.0.0.1"), ({"no_proxy": "corp.test"}, "corp.test,127.0.0.1")]
)
def test_no_proxy_gets_the_calls(agent, pool, add, monkeypatch, given, expected):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    env = {"HTTP_PROXY": "http://proxy.invalid", **given}
    graph = embed(acp_subgraph(agent.provider, tools=[add], env=env, pool=pool))
    seen = json.loads(answer(say(graph, "[[env]]")))
    assert (seen["NO_PROXY"], seen["no_proxy"]) == (expected, expected)


def test_without_the_extra_the_error_says_what_to_install(agent, pool, add, monkeypatch):
    monkeypatch.delitem(sys.modules, "langgraph_acp.runtime.http_tools", raising=False)
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(ACPAgentCapabilityError, match=r"pip install 'mcp"):
        say(embed(acp_subgraph(agent.provider, tools=[add], pool=pool)), "hi")


def test_an_agent_with_neither_transport_is_refused_before_the_prompt(agent, pool, add):
    agent.configure(mcp_http=False)
    with pytest.raises(ACPAgentCapabilityError, match="cannot call `tools`"):
        say(embed(acp_subgraph(agent.provider, tools=[add], pool=pool)), "hi")
    assert agent.prompts == []


async def test_it_blocks_no_loop_under_langgraph_dev(agent, dev_server, tmp_path):
    config, served = tmp_path / "langgraph.json", PROGRAMS / "served_graph.py"
    config.write_text(json.dumps({"graphs": {"agent": f"{served}:graph"}}))
    server = dev_server(config, {**os.environ, "AGENT_COMMAND": json.dumps(agent.command)})
    runs = get_sync_client(url=server.url).runs
    with open_turn(agent, lambda text: runs.wait(None, "agent", input={"messages": text})) as turn:
        for mode in HANDSHAKES:
            async with client_of(agent, mode) as client:
                await client.list_tools()
                assert (await client.call_tool("add", {"a": 1, "b": 2})).content[0].text == "3"
    assert turn.result()["messages"][-1]["content"] == "done"
    server.stop()
    assert "Blocking call" not in server.log


@pytest.mark.parametrize("name", ["dsh", "gemini"])
def test_a_real_agent_calls_over_http(lab, pool, workdir, add, sums, name):
    launch = lab.launch(name)
    env = launch.env | {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
    provider = StdioACPProvider(name="plain", command=launch.command, env=env)
    node = acp_subgraph(provider, tools=[add], cwd=workdir, permissions="allow", pool=pool)
    said = answer(say(embed(node), '[[call add {"a": 40, "b": 2}]]'))
    assert ("42" in said, "error" in said, sums) == (True, False, [(40, 2)]), said
