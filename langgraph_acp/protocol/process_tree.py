"""Finds and ends all that an agent started. Run as a script, it does so when the host dies.

Agents put commands in process groups of their own, and a command may outlive its parent. So a
process counts as an agent's if it descends from it, shares its session, or has inherited the mark
in its environment. As a script this file stands alone: it imports nothing from the package.
"""

import io
import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

import psutil

MARK_VARIABLE = "LANGGRAPH_ACP_TREE"
SAVE_SECONDS = 1.5  # for an agent to store its session once its stdin has closed
_TERMINATE_SECONDS = 0.5


def find_tree(leaders: Collection[int], mark: str, host_started: float) -> set[psutil.Process]:
    children = defaultdict(list)
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            with process.oneshot():
                if process.create_time() < host_started or pid == os.getpid():
                    continue
                children[process.ppid()].append(process)
            session = os.getsid(pid) if sys.platform != "win32" else pid
            if session in leaders or process.environ().get(MARK_VARIABLE, "").startswith(mark):
                found.append(process)
    for process in found:
        found.extend(children.pop(process.pid, ()))
    return set(found)


def end_tree(
    known: set[psutil.Process], leaders: Collection[int], mark: str, host_started: float
) -> None:
    """Terminate, then kill. It looks again each time, since a process may have started another."""
    for end in (psutil.Process.terminate, psutil.Process.kill, psutil.Process.kill):
        known = set(filter(_is_running, known | find_tree(leaders, mark, host_started)))
        if not known:
            return
        for process in known:
            with suppress(psutil.Error):
                end(process)
        _wait_for_exit(known, _TERMINATE_SECONDS)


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
    """Follow the agents' ids on stdin (`123` started, `-123` ended) until the host is gone."""
    leaders: set[int] = set()

    def follow() -> None:
        for pid in map(int, io.FileIO(0)):  # unbuffered, or its lock would abort the exit
            (leaders.add if pid > 0 else leaders.discard)(abs(pid))

    reader = threading.Thread(target=follow, daemon=True)
    reader.start()
    # A fork of the host may keep the pipe open, so the parent's id is watched too.
    while reader.is_alive() and (sys.platform == "win32" or os.getppid() == host):
        reader.join(0.2)
    tree = find_tree(leaders, mark, host_started)
    _wait_for_exit([process for process in tree if process.pid in leaders], SAVE_SECONDS)
    end_tree(tree, leaders, mark, host_started)


if __name__ == "__main__":
    _outlive(int(sys.argv[1]), sys.argv[2], float(sys.argv[3]))
