"""Finds and ends all that an agent started. Run as a script, it does so when the host dies.

Agents put commands in process groups of their own, and a command may outlive its parent. So a
process counts as an agent's if it descends from it, shares its session, or has inherited the mark
in its environment. As a script this file stands alone: it imports nothing from the package.
"""

import io
import json
import os
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import psutil

MARK_VARIABLE = "LANGGRAPH_ACP_TREE"
SAVE_SECONDS = 1.5  # for an agent to store its session once its stdin has closed
_TERMINATE_SECONDS = 0.5
_STOP_SECONDS = 60


class Outset:
    """When an agent started. It starts a session, so an older session has no process of its.

    Attributes:
        older_sessions: Those that have been found so far. Session 0 is the kernel's own.
    """

    def __init__(self, time: float) -> None:
        self.time, self.older_sessions = time, {0}


def find_tree(leaders: Collection[int], mark: str, since: Outset) -> set[psutil.Process]:
    children = defaultdict(list)
    found = []
    for pid in psutil.pids():
        # Any other error, such as having no file descriptor left, must not pass for an empty tree.
        with suppress(psutil.Error, ProcessLookupError, PermissionError, FileNotFoundError):
            session = os.getsid(pid) if sys.platform != "win32" else pid
            if session in since.older_sessions:
                continue
            process = psutil.Process(pid)
            with process.oneshot():
                if process.create_time() < since.time or pid == os.getpid():
                    since.older_sessions.add(session)
                    continue
                children[process.ppid()].append(process)
            if session in leaders or process.environ().get(MARK_VARIABLE, "").startswith(mark):
                found.append(process)
    for process in found:
        found.extend(children.pop(process.pid, ()))
    return set(found)


def end_tree(
    known: set[psutil.Process], leaders: Collection[int], mark: str, since: Outset
) -> None:
    """Terminate, then kill. It looks again each time, since a process may have started another."""
    for end in (psutil.Process.terminate, psutil.Process.kill, psutil.Process.kill):
        known = set(filter(_is_running, known | find_tree(leaders, mark, since)))
        if not known:
            return
        for process in known:
            with suppress(psutil.Error):
                end(process)
        _wait_for_exit(known, _TERMINATE_SECONDS)


def run_stop(command: Sequence[str], env: Mapping[str, str]) -> None:
    """End what is no process of ours, as a container is. Mostly it has ended by itself."""
    quiet = subprocess.DEVNULL
    with suppress(OSError, subprocess.TimeoutExpired):
        subprocess.run(
            command, env=env, stdin=quiet, stdout=quiet, stderr=quiet, timeout=_STOP_SECONDS
        )


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _wait_for_exit(processes: Collection[psutil.Process], seconds: float) -> None:
    # psutil.wait_procs would reap our own child, and take its exit status from the event loop.
    deadline = time.monotonic() + seconds
    while any(map(_is_running, processes)) and time.monotonic() < deadline:
        time.sleep(0.005)


def _outlive(host: int, mark: str, host_started: float) -> None:
    """Follow the agents' ids on stdin (`123` started, `-123` ended) until the host is gone.

    `123 MARK` asks to end that agent now, and a byte on stdout says that it is done.
    `[MARK, [COMMAND, VARIABLES]]` is what to run after that agent, and `[MARK, null]` drops it.
    """
    leaders: set[int] = set()
    stops: dict[str, tuple[list[str], dict[str, str]]] = {}

    def follow() -> None:
        for line in io.FileIO(0):  # unbuffered, or its lock would abort the exit
            if line.startswith(b"["):
                its, stops[its] = json.loads(line)
                if not stops[its]:
                    del stops[its]
                continue
            number, *marks = line.decode().split()
            pid = int(number)
            (leaders.add if pid > 0 else leaders.discard)(abs(pid))
            if marks:
                end_tree(set(), [pid], marks[0], Outset(host_started))
                with suppress(OSError):
                    os.write(1, b".")

    reader = threading.Thread(target=follow, daemon=True)
    reader.start()
    reader.join(0.2)  # the host may be gone already, and what it said still be unread
    # A fork of the host may keep the pipe open, so the parent's id is watched too.
    while reader.is_alive() and (sys.platform == "win32" or os.getppid() == host):
        reader.join(0.2)
    tree = find_tree(leaders, mark, since := Outset(host_started))
    _wait_for_exit([process for process in tree if process.pid in leaders], SAVE_SECONDS)
    end_tree(tree, leaders, mark, since)
    stopping = [threading.Thread(target=run_stop, args=stop) for stop in list(stops.values())]
    for thread in stopping:
        thread.start()
    for thread in stopping:
        thread.join()


if __name__ == "__main__":
    _outlive(int(sys.argv[1]), sys.argv[2], float(sys.argv[3]))
