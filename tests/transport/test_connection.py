"""The official Python SDK as an independent peer."""

import sys

import pytest
from langchain_core.messages import HumanMessage
from langgraph.types import Command
from pydantic import TypeAdapter

from langgraph_acp import ACPTimeoutError, StdioACPProvider, acp_subgraph
from langgraph_acp.graph.options.keywords import ACPTimeouts
from tests.support.graphs import answer, embed, question, say, thread
from tests.support.hosts import PROGRAMS

SDK_AGENT = PROGRAMS / "sdk_agent.py"
PARAMS = {
    "initialize": "InitializeRequest",
    "session/new": "NewSessionRequest",
    "session/load": "LoadSessionRequest",
    "session/resume": "ResumeSessionRequest",
    "session/fork": "ForkSessionRequest",
    "session/close": "CloseSessionRequest",
    "session/prompt": "PromptRequest",
    "session/cancel": "CancelNotification",
    "session/set_mode": "SetSessionModeRequest",
    "session/set_config_option": "SetSessionConfigOptionSelectRequest",
}
RESULTS = {
    "outcome": "RequestPermissionResponse",
    "action": "AcceptElicitationResponse",
    "result": "MessageMcpResponse",
}


@pytest.mark.parametrize("reopening", ["resume", "load"])
def test_an_agent_written_with_the_sdk(pool, workdir, reopening):
    provider = StdioACPProvider(name="sdk", command=[sys.executable, SDK_AGENT, workdir, reopening])
    graph = embed(acp_subgraph(provider, pool=pool))
    assert answer(say(graph, "token-a")) == "recall: token-a"
    pool.close()
    assert answer(say(graph, "token-b")) == "recall: token-a token-b"
    assert "ls" in question(say(graph, "run ls")).value["description"]
    assert "__interrupt__" not in graph.invoke(Command(resume={"type": "approve"}), thread())


def test_the_sdks_models_keep_all_of_every_frame_that_we_send(scripted, pool, workdir):
    def add(a: int) -> int:
        """Add one."""
        return a + 1

    scripted.configure(options={"model": ["small", "large"]}, modes=["ask", "careful"])
    scripted.configure(
        mcp_http=True, embeddedContext=True, systemPrompt=True, additionalDirectories=True
    )
    servers = {
        "local": {"command": sys.executable, "args": ["-V"], "env": {"A": "1"}},
        "remote": {"url": "http://127.0.0.1:1/mcp", "headers": {"X": "1"}},
    }
    options = {"model": "large", "mode": "careful", "system_prompt": "Be brief", "tools": [add]}
    options |= {"mcp_servers": servers, "additional_dirs": [workdir], "pool": pool}
    graph = embed(acp_subgraph(scripted.provider, **options))
    content = [
        {"type": "text", "text": '[[call add {"a": 1}]] [[run ls]] [[elicit Which?]]'},
        {"type": "image", "base64": "AAAA", "mime_type": "image/png"},
        {"type": "file", "base64": "AAAA", "mime_type": "application/pdf"},
        {"type": "file", "url": "file:///notes.txt"},
        {"type": "text-plain", "text": "notes", "mime_type": "text/plain"},
    ]
    graph.invoke({"messages": [HumanMessage(content)]}, thread())
    graph.invoke(Command(resume={"type": "approve"}), thread())
    graph.invoke(Command(resume={"action": "accept", "content": {"answer": "this"}}), thread())
    after_one = graph.get_state(thread()).config
    pool.close()
    say(graph, "resumed")
    graph.invoke({"messages": "forked"}, after_one)
    pool.close()
    scripted.configure(resume=False, load=True)
    impatient = acp_subgraph(scripted.provider, timeouts=ACPTimeouts(turn=0.05), **options)
    with pytest.raises(ACPTimeoutError):
        say(embed(impatient, graph.checkpointer), "[[hang]]")

    from acp import schema  # it takes a second, and every worker collects this file

    met = set()
    for frame in scripted.frames():
        assert frame["jsonrpc"] == "2.0"
        body = frame.get("params") or frame["result"]
        name = frame.get("method") or next(key for key in RESULTS if key in body)
        model = TypeAdapter(getattr(schema, (PARAMS | RESULTS)[name])).validate_python(body)
        # The SDK drops what it does not understand, so only a round trip shows that it did.
        assert model.model_dump(mode="json", by_alias=True, exclude_unset=True) == body
        met.add(name)
    assert met == {*PARAMS, *RESULTS}
