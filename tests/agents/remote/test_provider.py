"""What being remote means for the options and the permissions."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from langgraph_acp import (
    ACPAgentCapabilityError,
    ACPAgentNotFoundError,
    ACPOptionError,
    ACPSessionError,
    PermissionPolicy,
    PermissionRequest,
    PermissionRule,
    PrivateCopy,
    RemoteACPProvider,
    TrackedFolder,
    acp_subgraph,
)
from tests.support.graphs import answer, embed, question, say
from tests.support.person import APPROVE_TURN, Denier, asks, reply, shown
from tests.support.waiting import eventually

URL, TOKEN = "ws://127.0.0.1:1/acp", "s3cret-0123456789"


@pytest.fixture
def far(scripted, pool):
    provider = RemoteACPProvider(name="far", command=scripted.command)
    return lambda **options: embed(
        acp_subgraph(provider, **{"pool": pool, "cwd": "/far"} | options)
    )


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({}, "either"),
        ({"url": URL, "command": ["ssh"]}, "either"),
        ({"command": "ssh box agent"}, "list of words"),
        ({"command": ["ssh"], "headers": {"A": TOKEN}}, "only with a `url`"),
        ({"url": URL, "env": {"A": TOKEN}}, "only with a `command`"),
        ({"url": f"box:80/acp?t={TOKEN}"}, "must be like"),
        ({"url": f"ws://box:{TOKEN}/acp"}, "must be like"),
        ({"url": f"ws://box/acp?t=#{TOKEN}"}, "must be like"),
        ({"url": f"ws://{TOKEN}@box/acp"}, "no password"),
        ({"url": URL, "headers": {"A": f"{TOKEN}\r\nB: c"}}, "one line"),
        ({"url": URL, "headers": {f"A: {TOKEN}": ""}}, "plain names"),
        ({"url": URL, "headers": {"A": None}}, "must be text"),
    ],
)
def test_a_wrong_provider(given, words):
    with pytest.raises(ACPOptionError, match=words) as raised:
        RemoteACPProvider(name="far", **given)
    assert TOKEN not in str(raised.value)


def test_its_repr_has_no_token():
    assert TOKEN not in repr(
        RemoteACPProvider(name="a", url=f"{URL}?{TOKEN}", headers={"A": TOKEN})
    )


@pytest.mark.parametrize(
    "options",
    [
        *({"workspace": kind()} for kind in (PrivateCopy, TrackedFolder)),
        *({"cwd": cwd} for cwd in (None, "repo", "~/repo")),
        {"env": {"A": "b"}},
        {"portable": True},
    ],
)
def test_refused_when_the_graph_is_built(far, options):
    with pytest.raises(ACPOptionError, match=f"remote agent.* `{next(iter(options))}`"):
        far(**options)


def test_refused_before_the_prompt(far, scripted, add):
    with pytest.raises(ACPOptionError, match="absolute path"):
        say(far(cwd=lambda state: "repo"), "hello")
    with pytest.raises(ACPOptionError, match="cannot start the MCP server"):
        say(far(mcp_servers={"own": {"command": sys.executable}}), "hello")
    scripted.configure(mcp_acp=False, mcp_http=True)
    with pytest.raises(ACPAgentCapabilityError, match="this machine alone"):
        say(far(tools=[add]), "hello")
    assert scripted.prompts == []


def test_tools_over_acp(far, add):
    assert answer(say(far(tools=[add]), '[[call add {"a": 1, "b": 2}]]')) == "result: 3"


def test_a_url_without_the_extra(monkeypatch, pool):
    monkeypatch.delitem(sys.modules, "langgraph_acp.transport.websocket", raising=False)
    monkeypatch.setitem(sys.modules, "websockets.asyncio.client", None)
    graph = embed(acp_subgraph(RemoteACPProvider(name="far", url=URL), cwd="/far", pool=pool))
    with pytest.raises(ACPAgentNotFoundError, match="`remote` extra"):
        say(graph, "hello")


def test_the_command_keeps_its_words_and_gets_the_ssh_agent(scripted, pool, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", "socket")
    monkeypatch.setenv("OPENAI_API_KEY", TOKEN)
    command = ["sh", "-c", 'WORD="$0" exec "$@"', "~/agent", *scripted.command]
    graph = embed(acp_subgraph(RemoteACPProvider(name="a", command=command), cwd="/far", pool=pool))
    env = json.loads(answer(say(graph, "[[env]]")))
    assert (env["WORD"], env["SSH_AUTH_SOCK"], env.get("OPENAI_API_KEY")) == (
        "~/agent",
        "socket",
        None,
    )


def test_a_session_that_the_server_has_lost(far, scripted, pool):
    graph = far()
    say(graph, "hello")
    pool.close()
    lost = {"code": -32602, "message": 'No session with id "1"'}
    scripted.configure(error_on={"session/resume": lost})
    with pytest.raises(ACPSessionError, match='on_lost="restart"'):
        say(graph, "again")


def test_a_session_that_is_still_closing_is_waited_for(far, scripted, pool):
    graph = far(on_lost="restart")
    say(graph, "hello")
    pool.close()
    closing = {"code": -32602, "message": 'No session with id "1". The session is closing'}
    scripted.configure(error_on={"session/resume": closing})
    with ThreadPoolExecutor() as threads:
        turn = threads.submit(say, graph, "again")
        eventually(lambda: len(scripted.frames("session/resume")) > 1)
        scripted.configure(error_on={})
        assert answer(turn.result()) == "ok"
    assert len(scripted.frames("session/new")) == 1


def test_a_folder_of_the_same_name_here_is_left_alone(far, scripted, workdir):
    (link := workdir.with_name("link")).symlink_to(workdir)
    (workdir / "a.txt").write_text("only here\n")
    path, denier = str(link / "a.txt"), Denier()
    read = asks(toolCallId="r", kind="read", locations=[{"path": path}])
    diff = {"type": "diff", "path": path, "newText": "new\n"}
    write = asks(toolCallId="w", kind="edit", content=[diff])

    say(far(cwd=link, permissions=denier), f"{read} {write}")
    assert [request.tool_call_id for request in denier.requests] == ["r", "w"]
    assert denier.requests[1].diffs[0]["old_text"] is None
    assert scripted.frames("session/new")[0]["params"]["cwd"] == str(link)
    shown_to_person = str(question(say(far(cwd=link), write, "2")).value)
    assert "+new" in shown_to_person and "only here" not in shown_to_person


def test_a_scope_covers_commands_but_no_path(far, scripted):
    graph = far()
    say(graph, "[[run a]] [[run b]] [[edit x]] [[edit y]]")
    reply(graph, APPROVE_TURN)
    assert "y" in shown(reply(graph, APPROVE_TURN))
    assert scripted.ran[:2] == ["a", "b"] and len(scripted.ran) == 3


def verdict(rule, default="ask", **fields):
    request = PermissionRequest(**{"kind": "edit", "cwd": "/far", "is_remote": True} | fields)
    return PermissionPolicy([rule], default)(request)


@pytest.mark.parametrize("glob", ["**", "src/a.py", "/far/src/**"])
def test_paths_allow_nothing(glob):
    rule = PermissionRule("allow", paths=glob)
    assert verdict(rule, paths=("/far/src/a.py",)) == "ask"
    assert verdict(rule, paths=("/far/src/a.py",), is_remote=False) == "allow"


@pytest.mark.parametrize(
    ("glob", "path"),
    [
        ("keys", "/far/src/../KEYS/a"),
        ("keys", "//far/keys/a"),
        ("/etc", "etc/a"),
        ("/etc", "/etc/a"),
        ("*.pem", "/elsewhere/a.pem"),
        ("~/keys", "/home/anyone/keys/a"),
        ("/home/anyone/keys", "~/keys/a"),
    ],
)
def test_paths_deny_by_their_spelling(glob, path):
    rule = PermissionRule("deny", paths=glob)
    assert verdict(rule, "allow", paths=(path,)) == "deny"
    assert verdict(rule, "allow", paths=("/far/src/a.py",)) == "allow"


def test_other_allow_rules_hold_where_they_are_sure():
    edits, status = (
        PermissionRule("allow", kind="edit"),
        PermissionRule("allow", command="git status"),
    )
    assert verdict(edits, paths=("src/a.py",)) == "allow"
    for path in (".git/config", "/home/anyone/.bashrc", "opencode.json"):
        assert verdict(edits, paths=(path,)) == "ask"
    assert verdict(status, kind="execute", command="git status") == "allow"
    assert verdict(status, kind="execute", command="git status", command_cwd="link") == "ask"
