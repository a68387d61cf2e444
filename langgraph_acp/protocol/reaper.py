"""The host's side of the watchdog that ends agents when the host is killed.

One watchdog process runs while the host has any agent. Every method here blocks.
"""

import os
import subprocess
import sys
import threading
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

from . import process_tree


class Tree:
    """One agent's processes, under the watchdog's eye from before the agent starts."""

    def __init__(self) -> None:
        self._watchdog = _watchdog
        self.mark = self._watchdog.enrol()
        self._host_started = psutil.Process().create_time()
        self._leaders: list[int] = []
        self._known: set[psutil.Process] = set()

    def adopt(self, pid: int) -> None:
        self._leaders.append(pid)
        self._watchdog.follow(self.mark, pid)

    def take_stock(self) -> None:
        """Note the descendants while the agent lives: once it exits, they are nobody's children."""
        self._known = process_tree.find_tree(self._leaders, self.mark, self._host_started)

    def end(self) -> None:
        process_tree.end_tree(self._known, self._leaders, self.mark, self._host_started)
        self._watchdog.release(self.mark)


class _Watchdog:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._prefix = uuid.uuid4().hex
        self._leaders: dict[str, int | None] = {}  # by mark
        self._process: subprocess.Popen[bytes] | None = None

    def enrol(self) -> str:
        mark = f"{self._prefix}-{uuid.uuid4().hex}"
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._stop()
                self._process = self._start()
                for pid in filter(None, self._leaders.values()):
                    self._tell(pid)
            self._leaders[mark] = None
        return mark

    def follow(self, mark: str, pid: int) -> None:
        with self._lock:
            self._leaders[mark] = pid
            self._tell(pid)

    def release(self, mark: str) -> None:
        with self._lock:
            if pid := self._leaders.pop(mark):
                self._tell(-pid)
            if not self._leaders:
                self._stop()

    def _tell(self, signed_pid: int) -> None:
        if self._process and self._process.stdin:
            with suppress(BrokenPipeError):
                self._process.stdin.write(b"%d\n" % signed_pid)

    def _stop(self) -> None:
        if self._process:
            with self._process as process:
                process.kill()
            self._process = None

    def _start(self) -> subprocess.Popen[bytes]:
        host = psutil.Process()
        arguments = [str(host.pid), self._prefix, repr(host.create_time())]
        return subprocess.Popen(
            [sys.executable, "-P", "-S", process_tree.__file__, *arguments],
            env={"PYTHONPATH": str(Path(psutil.__file__).parent.parent)}
            | {k: os.environ[k] for k in ("SYSTEMROOT", "LD_LIBRARY_PATH") if k in os.environ},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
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
