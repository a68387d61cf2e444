"""`ACPSandbox`: what every sandbox offers."""

import os
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from ..agents.environment import Variables, inherited, reveal_env
from ..agents.provider import SessionSetup
from ..errors import ACPOptionError
from .job import ACPSandboxCommand, ACPSandboxJob
from .running import run_to_end
from .view import View


class ACPSandbox(ABC):
    """Confines a command. Only `wrap` is required.

    Attributes:
        has_own_programs: Whether it brings a system and programs, as an image does. If not, a
            job's mounts include the host's.
        advice: What to check when a job does not start, as a sentence for the error.
        read: More files and folders for every job's mounts, read-only.
        write: More that are writable.
    """

    has_own_programs: ClassVar[bool] = False
    advice: ClassVar[str] = "Check that the sandbox works on this machine."
    read: Sequence[str | os.PathLike[str]] = ()
    write: Sequence[str | os.PathLike[str]] = ()

    @abstractmethod
    def wrap(self, job: ACPSandboxJob) -> ACPSandboxCommand:
        """Return the command that runs the job in confinement. It may block.

        Raises:
            ACPError: This machine cannot do that.
        """

    def run(
        self,
        command: Sequence[str | os.PathLike[str]],
        *,
        cwd: str | os.PathLike[str],
        env: Variables | None = None,
        timeout: float | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Run a command that can change only `cwd`, and end all that it leaves running.

        Args:
            command: The program and its arguments. No shell reads them.
            cwd: The folder that it runs in.
            env: Variables besides the few that any program needs. `None` removes one.
            timeout: Seconds after which it is ended.

        Returns:
            Its `returncode`, with its `stdout` and `stderr` as text.

        Raises:
            ACPAgentNotFoundError: The sandbox's own program is not installed.
            ACPOptionError: An argument cannot be used, or the command could not be started.
            subprocess.TimeoutExpired: It ran past `timeout`.

        Example:
            ```python
            passed = Bubblewrap().run(["pytest"], cwd=folder).returncode == 0
            ```
        """
        if not (words := words_of(command, "command")):
            raise ACPOptionError('`command` is empty. Give a list of words, such as ["pytest"].')
        if not isinstance(cwd, str | os.PathLike) or not os.path.isdir(os.path.expanduser(cwd)):
            raise ACPOptionError(f"`cwd` {cwd!r} is no folder. Create it, or correct the path.")
        given = {**inherited((), programs=not self.has_own_programs), **reveal_env(env or {})[0]}
        setup = SessionSetup(cwd=os.path.realpath(os.path.expanduser(cwd)))
        variables = {name: value for name, value in given.items() if value is not None}
        view = View(setup, variables, self.read, self.write, self.has_own_programs)
        view.show_program(program := os.path.expanduser(words[0]))
        job = view.job([program, *words[1:]], setup.cwd, programs=[program])
        return run_to_end(self.wrap(job), list(words), timeout, self.advice)


def paths_of(given: object, name: str) -> tuple[str, ...]:
    """Absolute ones, from one path or several."""
    paths = words_of([given] if isinstance(given, str | os.PathLike) else given, name)
    if not all(map(str.strip, paths)):
        raise ACPOptionError(f"`{name}` has an empty path. Give it a value, or drop it.")
    return tuple(os.path.abspath(os.path.expanduser(path)) for path in paths)


def words_of(given: object, name: str) -> tuple[str, ...]:
    if isinstance(given, list | tuple) and all(isinstance(w, str | os.PathLike) for w in given):
        words = tuple(map(os.fsdecode, given))
        if not any("\0" in word for word in words):
            return words
    raise ACPOptionError(f'`{name}` must be a list of strings, such as ["one", "two"].')
