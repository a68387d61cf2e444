"""Starts Python scripts from programs/fork_server.py, which spares each a second of imports."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

PROGRAM = Path(__file__).parent / "programs" / "fork_server.py"
READ_AT_START = ("PATH", "PYTHON", "LANG", "LC_", "LD_", "TZ")


def read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(READ_AT_START)}


class ForkServer:
    """It starts at the first request, and ends with this process."""

    def __init__(self, env):
        self._env, self._requests = env, None

    def suits(self, env):
        """Whether a new interpreter with these variables would start as the server did."""
        return read_at_start(env) == read_at_start(self._env)

    def start(self, argv, env, cwd, stdout, stderr):
        if self._requests is None:
            self._requests, theirs = socket.socketpair()
            with theirs:
                self._process = subprocess.Popen(
                    [sys.executable, "-u", PROGRAM],
                    env=self._env,
                    stdin=theirs,
                    stdout=subprocess.DEVNULL,
                    start_new_session=True,
                )
        (channel, theirs), (their_stdin, stdin) = socket.socketpair(), os.pipe()
        with theirs:
            descriptors = [theirs.fileno(), their_stdin, stdout.fileno(), stderr.fileno()]
            socket.send_fds(self._requests, [b"."], descriptors)
            os.close(their_stdin)
        job = json.dumps({"argv": argv, "env": env, "cwd": cwd}, default=os.fspath)
        channel.sendall(f"{job}\n".encode())
        return Fork(channel, os.fdopen(stdin, "wb"))


class Fork:
    """As much of `subprocess.Popen` as a host needs."""

    def __init__(self, channel, stdin):
        with channel:
            self._reports = channel.makefile("rb", buffering=0)
        self.pid, self.stdin, self.returncode = int(self._reports.readline()), stdin, None

    def poll(self, timeout=0):
        if self.returncode is None:
            reports = select.poll()
            reports.register(self._reports, select.POLLIN)
            if reports.poll(timeout * 1000):
                with self._reports:
                    self.returncode = int(self._reports.readline())
        return self.returncode

    def wait(self, timeout):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)
