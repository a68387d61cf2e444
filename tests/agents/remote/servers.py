"""Servers on loopback, for a remote provider to reach."""

import getpass
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.support.ports import reserved_port
from tests.support.waiting import eventually

SSHD = Path("/usr/sbin/sshd")


@contextmanager
def listening(command_for, **options):
    """Run `command_for(port)`, yield the port and the process, and end it with all it started."""

    def is_up():
        assert process.poll() is None, "the server ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    reservation = ExitStack()
    port = reservation.enter_context(reserved_port())
    with psutil.Popen(command_for(port), stdin=subprocess.DEVNULL, **options) as process:
        try:
            with reservation:
                eventually(is_up, timeout=90)
            yield port, process
        finally:
            with suppress(psutil.NoSuchProcess):
                kill([process, *process.children(recursive=True)])


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def websocket_server(handler, **options):
    """Yield the URL of a server that calls `handler(connection)` in a thread."""
    with serve(handler, "127.0.0.1", 0, close_timeout=0.1, **options) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}/acp"


def bridge_to(command, spell=lambda line: [line]):
    """A handler that gives each connection an agent. `spell` makes the messages for a line."""

    def handler(connection):
        def forward():
            with suppress(ConnectionClosed, ValueError):
                for line in agent.stdout:
                    for message in spell(line):
                        connection.send(message)
            connection.close()

        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, text=True, **pipes) as agent:
            threading.Thread(target=forward, daemon=True).start()
            with suppress(ConnectionClosed):
                for message in connection:
                    print(message, file=agent.stdin, flush=True)
            agent.kill()

    return handler


@contextmanager
def sdk_server(folder):
    """Yield the port of the official SDK's server."""
    # Not at the top, where each worker would spend seconds on them.
    import uvicorn
    from acp.http.asgi import create_asgi_app

    from tests.support.programs.sdk_agent import SdkAgent

    app = create_asgi_app(lambda _: SdkAgent(folder, "load"))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            eventually(lambda: server.started)
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def sshd(folder):
    """Yield its port, and a function that ends its connections. It lets in the key "user"."""
    if not SSHD.exists():
        pytest.skip("sshd is not installed: apt-get install openssh-server")
    for key in ("host", "user", "stranger"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key], check=True)
    with suppress(PermissionError):  # only root's `sshd` needs it
        Path("/run/sshd").mkdir(exist_ok=True)
    settings = [
        *("ListenAddress=127.0.0.1", f"HostKey={folder}/host", "PidFile=none"),
        *(f"AuthorizedKeysFile={folder}/user.pub", "StrictModes=no", "PermitUserRC=no"),
        *("AuthenticationMethods=publickey", "UsePAM=yes", f"SetEnv=HOME={folder}"),
    ]
    command = [SSHD, "-De", "-f/dev/null", *(f"-o{each}" for each in settings)]
    with listening(lambda port: [*command, f"-p{port}"]) as (port, server):
        yield port, lambda: kill(server.children(recursive=True))


def ssh(folder, port, key="user"):
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    return [
        *("ssh", "-F/dev/null", f"-p{port}", f"-i{folder / key}", "-oIdentitiesOnly=yes"),
        *("-oBatchMode=yes", f"-oUserKnownHostsFile={folder}/known", "-oIdentityAgent=none"),
        f"{getpass.getuser()}@127.0.0.1",
    ]


def cut_sockets(port):
    """Break this process's connections to the port, with no closing handshake."""
    ours = [c for c in psutil.Process().net_connections() if c.raddr and c.raddr.port == port]
    for each in ours:
        with socket.fromfd(each.fd, each.family, each.type) as end:
            end.shutdown(socket.SHUT_RDWR)
    return len(ours)
