"""The host's side of the watchdog that ends agents when the host is killed.

One watchdog process runs while the host has any agent. Every method here blocks.
"""

import json
import os
import subprocess
import sys
import threading
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import psutil

from . import process_tree

# Its imports would compete with the agent's start, and a short turn is over before it is needed.
# What it is told meanwhile waits in the pipe.
_START_LATE = """
import sys, time
time.sleep(0.5)
with open(sys.argv.pop(1), "rb") as script:  # `runpy` would add a quarter to its cost
    source = script.read()
exec(source)
"""
_CLOCK_SLACK_SECONDS = 1.5  # start times build on the time of the boot, in whole seconds


class Tree:
    """One agent's processes, under the watchdog's eye from before the agent starts.

    Args:
        stop: A command to run once they have ended, for an agent that runs under an engine.
    """

    def __init__(self, stop: Sequence[str] = ()) -> None:
        self._stop = (list(stop), dict(os.environ)) if stop else None
        self._watchdog = _watchdog
        self._host_age = 0.0  # when the agent started
        self.mark = self._watchdog.enrol(self._stop)
        self._leaders: list[int] = []
        self._known: set[psutil.Process] = set()

    def marked(self, env: Mapping[str, str]) -> dict[str, str]:
        """The agent's variables. An engine's helpers get no mark, since others may share them."""
        return {**env, **({} if self._stop else {process_tree.MARK_VARIABLE: self.mark})}

    def adopt(self, pid: int) -> None:
        self._leaders.append(pid)
        self._watchdog.follow(self.mark, pid)
        with suppress(psutil.Error, OSError):
            self._host_age = psutil.Process(pid).create_time() - psutil.Process().create_time()

    def take_stock(self) -> None:
        """Note the descendants while the agent lives: once it exits, they are nobody's children."""
        with suppress(OSError):  # `end` finds most of them all the same
            self._known = process_tree.find_tree(self._leaders, self.mark, self._since)

    def end(self) -> None:
        try:
            process_tree.end_tree(self._known, self._leaders, self.mark, self._since)
        except OSError:  # finding processes takes file descriptors, and the watchdog has its own
            self._watchdog.end(self.mark)
        if self._stop:
            process_tree.run_stop(*self._stop)
        self._watchdog.release(self.mark)

    @cached_property
    def _since(self) -> process_tree.Outset:
        """Worked out only at the end, since setting the clock moves the start of every process."""
        host_started = psutil.Process().create_time()
        return process_tree.Outset(host_started + self._host_age - _CLOCK_SLACK_SECONDS)


class _Watchdog:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._prefix = uuid.uuid4().hex
        self._leaders: dict[str, int | None] = {}  # by mark
        self._stops: dict[str, object] = {}
        self._process: subprocess.Popen[bytes] | None = None

    def enrol(self, stop: object) -> str:
        mark = f"{self._prefix}-{uuid.uuid4().hex}"
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._stop()
                self._process = self._start()
                for pid in filter(None, self._leaders.values()):
                    self._tell(pid)
                for entry in self._stops.items():
                    self._write(json.dumps(entry))
            self._leaders[mark] = None
            if stop:
                self._stops[mark] = stop
                self._write(json.dumps([mark, stop]))
        return mark

    def follow(self, mark: str, pid: int) -> None:
        with self._lock:
            self._leaders[mark] = pid
            self._tell(pid)

    def release(self, mark: str) -> None:
        with self._lock:
            if pid := self._leaders.pop(mark):
                self._tell(-pid)
            if self._stops.pop(mark, None):
                self._write(json.dumps([mark, None]))
            if not self._leaders:
                self._stop()

    def end(self, mark: str) -> None:
        with self._lock:
            if (pid := self._leaders[mark]) and self._process and self._process.stdout:
                self._tell(pid, mark)
                self._process.stdout.read(1)

    def _tell(self, signed_pid: int, mark_to_end: str = "") -> None:
        self._write(f"{signed_pid} {mark_to_end}")

    def _write(self, line: str) -> None:
        if self._process and self._process.stdin:
            with suppress(BrokenPipeError):
                self._process.stdin.write(f"{line}\n".encode())

    def _stop(self) -> None:
        if self._process:
            with self._process as process:
                process.kill()
            self._process = None

    def _start(self) -> subprocess.Popen[bytes]:
        host = psutil.Process()
        arguments = [str(host.pid), self._prefix, repr(host.create_time())]
        return subprocess.Popen(
            [sys.executable, "-P", "-S", "-c", _START_LATE, process_tree.__file__, *arguments],
            env={"PYTHONPATH": str(Path(psutil.__file__).parent.parent)}
            | {k: os.environ[k] for k in ("SYSTEMROOT", "LD_LIBRARY_PATH") if k in os.environ},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,  # out of reach of a signal to the host's group
        )


_watchdog = _Watchdog()


def _start_over() -> None:
    global _watchdog
    _watchdog = _Watchdog()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_start_over)
