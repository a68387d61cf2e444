"""Real servers, whose connections are cut."""

import shlex
import traceback

import pytest
from pydantic import SecretStr
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from langgraph_acp import ACPAuthError, ACPConnectionError, RemoteACPProvider, acp_subgraph
from tests.agents.remote.servers import cut_sockets, listening, sdk_server, ssh, sshd
from tests.support.graphs import answer, embed, question, say, thread
from tests.support.person import APPROVE, REJECT, reply, shown
from tests.support.waiting import eventually

TOKEN, WRONG = "right-0123456789", "wrong-0123456789"


def streamed(graph, text, thread_id="1"):
    parts = graph.stream(
        {"messages": text}, thread(thread_id), stream_mode="messages", subgraphs=True
    )
    return (message.text for _, (message, _) in parts if message.text)


def url_of(port):
    return f"ws://127.0.0.1:{port}/acp"


def wait_until_noticed(pool):
    eventually(lambda: not any(slot.process.connection.is_open for slot in pool._state._slots))


def test_the_sdks_server(tmp_path, pool):
    with sdk_server(tmp_path) as port:
        provider = RemoteACPProvider(name="sdk", url=url_of(port))
        graph = embed(acp_subgraph(provider, cwd="/only/over/there", pool=pool))
        assert "".join(streamed(graph, "token-a")) == "recall: token-a"
        assert shown(say(graph, "run deploy")) == "deploy"
        assert answer(reply(graph, APPROVE)) == "ran: deploy"

        assert cut_sockets(port)
        wait_until_noticed(pool)
        assert answer(say(graph, "token-b")) == "recall: token-a token-b"


def test_ssh(tmp_path, scripted, pool):
    def graph_with(key):
        command = [*ssh(tmp_path, port, key), shlex.join(scripted.command)]
        provider = RemoteACPProvider(name="box", command=command)
        return embed(acp_subgraph(provider, cwd="/only/over/there", pool=pool))

    scripted.configure(modes=["auto", "plan", "default"])
    with sshd(tmp_path) as (port, hang_up):
        with pytest.raises(ACPAuthError, match="Permission denied"):
            say(graph_with("stranger"), "hello")

        graph = graph_with("user")
        assert "".join(streamed(graph, "token-a [[stream 3]]")).split() == ["c0", "c1", "c2"]
        assert shown(say(graph, "[[run deploy]]")) == "deploy"
        hang_up()
        wait_until_noticed(pool)
        assert answer(reply(graph, APPROVE)) == "ran: deploy"
        assert scripted.ran == ["deploy"]

        with pytest.raises(ACPConnectionError, match="may still be at work"):
            for _ in streamed(graph, "token-b [[say begun]] [[hang]]"):
                hang_up()
        assert answer(say(graph, "[[recall]]")) == "recall: token-a token-b"
    modes = [frame["params"]["modeId"] for frame in scripted.frames("session/set_mode")]
    assert modes == ["default"] * 3


def test_qwen_serve(lab, pool, workdir):
    def graph_with(token, **options):
        headers = {"Authorization": SecretStr(f"Bearer {token}")}
        provider = RemoteACPProvider(name="box", url=url_of(port), headers=headers)
        return embed(acp_subgraph(provider, cwd=workdir, pool=pool, **options))

    def is_ready():  # it listens before it serves ACP
        try:
            with connect(url_of(port), additional_headers={"Authorization": f"Bearer {TOKEN}"}):
                return True
        except InvalidStatus:
            return False

    launch, log = lab.launch("qwen"), workdir / "log"
    command = [launch.command[0], "serve", f"--workspace={workdir}", "--no-web"]
    env = launch.env | {"QWEN_SERVER_TOKEN": TOKEN}
    with listening(lambda port: [*command, f"--port={port}"], env=env, cwd=workdir) as (port, _):
        eventually(is_ready)
        with pytest.raises(ACPAuthError, match="401") as refused:
            say(graph_with(WRONG), "hello")
        assert WRONG not in "".join(traceback.format_exception(refused.value))

        graph = graph_with(TOKEN)
        chunks = list(streamed(graph, "token-a [[stream 3 0.1]]"))
        assert len(chunks) > 1 and "".join(chunks).split() == ["c0", "c1", "c2"]

        asked = say(graph, f"[[insist echo ran >> {log}]]")
        assert question(asked).value["name"] == "run_shell_command"
        assert cut_sockets(port)
        wait_until_noticed(pool)
        assert not log.exists()
        assert "__interrupt__" not in reply(graph, APPROVE)
        assert log.read_text() == "ran\n"

        with pytest.raises(ACPConnectionError, match="may still be at work"):
            chunks = streamed(graph, "token-b [[stream 300 0.1]]")
            next(chunks)
            cut_sockets(port)
            list(chunks)
        assert answer(say(graph, "[[recall]]")) == "recall: token-a token-b"
        # Each connection begins in a mode that does not ask.
        assert shown(say(graph, f"[[run rm {log}]]")) == f"rm {log}"
        reply(graph, REJECT)
        assert log.exists()

        # With no mode to set, nothing else would hold the prompt back until the history has come.
        unasking = graph_with(TOKEN, permissions="allow")
        assert answer(say(unasking, "token-c [[recall]]", "2")) == "recall: token-c"
        assert cut_sockets(port)
        wait_until_noticed(pool)
        assert "".join(streamed(unasking, "[[say new]]", "2")) == "new"
