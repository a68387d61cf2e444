"""The WebSocket transport, against servers that refuse, die, stall or speak oddly."""

import json
import logging
import socket
import threading
import traceback
from contextlib import suppress

import pytest
from websockets.exceptions import ConnectionClosed

from langgraph_acp import (
    ACPAuthError,
    ACPConnectionError,
    ACPOutputError,
    ACPPromptError,
    ACPTimeoutError,
    ACPTimeouts,
    RemoteACPProvider,
    acp_subgraph,
)
from langgraph_acp.transport import websocket
from tests.agents.remote.servers import bridge_to, websocket_server
from tests.support.graphs import answer, embed, say
from tests.support.ports import reserved_port

pytestmark = pytest.mark.usefixtures("nothing_lost_in_the_background")
TOKEN = "s3cret-0123456789"


@pytest.fixture
def reach(pool):
    def reach(url, headers=None, **options):
        provider = RemoteACPProvider(name="far", url=url, headers=headers or {})
        return embed(acp_subgraph(provider, cwd="/only/over/there", pool=pool, **options))

    return reach


def ignore(connection):
    with suppress(ConnectionClosed):
        for _ in connection:
            pass


def echo_of(request):
    return f"{request.path} {request.headers['X-Gate']}"


def status(code):
    return {"handler": ignore, "process_request": lambda c, asked: c.respond(code, echo_of(asked))}


def closing(code):
    return {"handler": lambda c: c.close(code, echo_of(c.request))}


@pytest.mark.parametrize(
    ("server", "kind", "words"),
    [
        (status(401), ACPAuthError, "status 401"),
        (status(403), ACPAuthError, "status 403"),
        (status(404), ACPConnectionError, "ends in /acp"),
        (closing(1008), ACPAuthError, "code 1008"),
        (closing(1011), ACPConnectionError, "was lost .1011"),
    ],
)
def test_a_refusal_shows_no_token(reach, caplog, server, kind, words):
    caplog.set_level(logging.DEBUG)
    with websocket_server(**server) as url, pytest.raises(kind, match=words) as raised:
        say(reach(f"{url}/{TOKEN}a?t={TOKEN}b", {"X-Gate": f"{TOKEN}c\n"}), "hello")

    logged = [r.getMessage() for r in caplog.records if r.name != "websockets.server"]
    assert TOKEN not in "".join([*traceback.format_exception(raised.value), *logged])


def test_a_redirect_is_not_followed(reach):
    def redirect(connection, request):
        response = connection.respond(307, "")
        response.headers["Location"] = elsewhere
        return response

    visits = []
    with (
        websocket_server(visits.append) as elsewhere,
        websocket_server(ignore, process_request=redirect) as url,
        pytest.raises(ACPConnectionError, match="status 307"),
    ):
        say(reach(url, {"X-Api-Key": TOKEN}), "hello")
    assert visits == []


@pytest.fixture
def port():
    """Nothing listens on it."""
    with reserved_port() as port:
        yield port


def test_no_server(reach, port):
    with pytest.raises(ACPConnectionError, match=f"not be reached at 127.0.0.1:{port}") as raised:
        say(reach(f"ws://me:{TOKEN}@127.0.0.1:{port}/acp"), "hello")
    assert TOKEN not in str(raised.value)


def test_the_startup_timeout_covers_the_handshake_and_the_first_reply(reach):
    with socket.create_server(("127.0.0.1", 0)) as mute, websocket_server(ignore) as url:
        for each in (f"ws://127.0.0.1:{mute.getsockname()[1]}", url):
            with pytest.raises(ACPTimeoutError, match="startup"):
                say(reach(each, timeouts=ACPTimeouts(startup=0.2)), "hello")


def test_a_server_that_stops_reading_is_noticed(reach, monkeypatch):
    for name in ("_PING_SECONDS", "_PONG_SECONDS", "_CLOSE_SECONDS"):
        monkeypatch.setattr(websocket, name, 0.1)
    done = threading.Event()
    # With its queue full, it answers no ping.
    with websocket_server(lambda _: done.wait(), max_queue=0) as url:
        try:
            with pytest.raises(ACPConnectionError, match="ping timeout"):
                say(reach(url), "hello")
        finally:
            done.set()


def test_messages_of_any_layout(reach, scripted, monkeypatch, port):
    def oddly(line):
        as_binary = line.replace("c0", "binary").encode()
        return [as_binary, "", "not JSON", json.dumps(json.loads(line), indent=1)]

    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{port}")  # loopback needs none
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.delenv("NO_PROXY", raising=False)
    with websocket_server(bridge_to(scripted.command, oddly)) as url:
        graph = reach(f" {url.replace('ws', 'HTTP', 1)}\n", {"Authorization": f"Bearer {TOKEN}"})
        assert answer(say(graph, "[[stream 2]]")).split() == ["c0", "c1"]
        assert answer(say(graph, f"[[say é {TOKEN}]]")) == "é **********"


def test_messages_that_are_too_large(reach, scripted, monkeypatch):
    monkeypatch.setattr(websocket, "MAX_FRAME_BYTES", 4 * 2**20)
    with websocket_server(bridge_to(scripted.command), max_size=10_000) as url:
        graph = reach(url)
        assert len(answer(say(graph, "[[big 3000000]]"))) == 3_000_000
        with pytest.raises(ACPOutputError, match="limit of 4 MiB"):
            say(graph, "[[big 5000000]]")
        with pytest.raises(ACPPromptError, match="too large"):
            say(graph, "x" * 20_000, "2")
