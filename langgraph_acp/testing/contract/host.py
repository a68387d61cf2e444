"""Takes one turn in a second host, and kills that host."""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import psutil

from ...graph.subgraph import acp_subgraph
from .trial import Breach, Trial, expect

_SECONDS_TO_END = 30
_REPORT = "session:"


def turn_in_killed_host(trial: Trial, prompt: str) -> str:
    """Return the id of the session, once nothing of the host is left."""
    order = pickle.dumps((trial.provider, {**trial.options, "cwd": trial.folder}, prompt))
    with subprocess.Popen(
        [sys.executable, "-c", f"import {__name__} as host; host.serve()"],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as host:
        assert host.stdin and host.stdout
        try:
            host.stdin.write(order)
            host.stdin.flush()
            lines: list[str] = []
            for line in map(bytes.decode, host.stdout):
                if line.startswith(_REPORT):
                    break
                lines.append(line)
            else:
                raise Breach(f"The turn failed in a second host:\n{''.join(lines)[-2000:]}")
            started = psutil.Process(host.pid).children(recursive=True)
        finally:
            host.kill()
    expect_ended(started, "its host was killed")
    return line.removeprefix(_REPORT).strip()


def expect_ended(processes: Iterable[psutil.Process], after: str) -> None:
    deadline = time.monotonic() + _SECONDS_TO_END
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                expect(time.monotonic() < deadline, f"{process.name()} still ran after {after}.")
                time.sleep(0.05)


def serve() -> None:
    provider, options, prompt = pickle.load(sys.stdin.buffer)
    question: Any = {"messages": [("user", prompt)]}
    answer = acp_subgraph(provider, **options).invoke(question)["messages"][-1]
    print(f"\n{_REPORT}{answer.response_metadata['acp']['session_id']}", flush=True)
    sys.stdin.read()
