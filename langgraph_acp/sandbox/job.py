"""What a sandbox is asked to run, and the command that it answers with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Mount:
    """One file or folder in a sandbox.

    Attributes:
        path: Where it is inside.
        source: Its real path on the host. `None` is an empty folder that goes with the sandbox.
    """

    path: str
    source: str | None = None
    is_writable: bool = False


@dataclass(frozen=True, kw_only=True)
class ACPSandboxJob:
    """A command to confine, and all that it may see.

    Attributes:
        command: The program and its arguments, as they are inside.
        cwd: The folder that it starts in.
        env: Its variables. They may hold keys, so keep them off every command line.
        mounts: Each has `path`, `source` and `is_writable`. A later one lies over an earlier one.
        links: Symbolic links to make, each with its target. A sandbox that has its own programs
            gets none.
    """

    command: Sequence[str]
    cwd: str
    env: Mapping[str, str] = field(repr=False)
    mounts: Sequence[Mount]
    links: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class ACPSandboxCommand:
    """What the host runs for a job. It must pass stdin, stdout and the exit status through.

    Attributes:
        command: The program and its arguments.
        env: Its whole environment.
        stop: A command that ends the job, if ending `command` and its descendants does not. It
            runs after every job, with the host's variables, also when the host was killed.
    """

    command: Sequence[str]
    env: Mapping[str, str] = field(repr=False)
    stop: Sequence[str] = ()
