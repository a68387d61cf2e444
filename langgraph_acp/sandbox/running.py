"""Runs a confined command to its end, and tells a failure of the sandbox from one of the job."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from typing import IO

from ..errors import ACPOptionError
from ..transport.reaper import Tree
from .job import ACPSandboxCommand

STARTED = "langgraph-acp: the sandbox has started\n"
_CHECK = f"""\
while [ "$1" != -- ]; do
  command -v -- "$1" >/dev/null || {{ printf '%s was not found there.\\n' "$1" >&2; exit 127; }}
  shift
done
shift
echo '{STARTED.strip()}' >&2
exec "$@"
"""
_SHOWN = 2000


def announced(command: Sequence[str], programs: Sequence[str]) -> list[str]:
    """The command, after a check that the programs are there, and `STARTED` on stderr."""
    return ["/bin/sh", "-c", _CHECK, "sandbox", *programs, "--", *command]


def next_step(status: int | None, advice: str) -> str:
    """For a job that ended before `STARTED`. `advice` is the sandbox's own."""
    return "Install it where the sandbox can see it." if status == 127 else advice


def run_to_end(
    wrapped: ACPSandboxCommand, command: list[str], timeout: float | None, advice: str
) -> subprocess.CompletedProcess[str]:
    # Files and no pipes, which a process that it leaves behind would hold open.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        status = _wait_for(wrapped, output, errors, timeout)
        stdout, (before, has_started, stderr) = _text(output), _text(errors).partition(STARTED)
    if status is None:
        raise subprocess.TimeoutExpired(command, timeout or 0, stdout, stderr)
    if not has_started:
        raise ACPOptionError(
            f"{command[0]!r} could not be started in the sandbox: {before.strip()[-_SHOWN:]}\n"
            + next_step(status, advice)
        )
    return subprocess.CompletedProcess(command, status, stdout, stderr)


def _wait_for(
    wrapped: ACPSandboxCommand, output: IO[bytes], errors: IO[bytes], timeout: float | None
) -> int | None:
    tree, process = Tree(wrapped.stop), None
    try:
        process = subprocess.Popen(
            wrapped.command,
            env=tree.marked(wrapped.env),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
        tree.adopt(process.pid)
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        return None
    finally:
        tree.end()
        if process:
            process.wait()


def _text(file: IO[bytes]) -> str:
    file.seek(0, os.SEEK_SET)
    return file.read().decode(errors="replace")
