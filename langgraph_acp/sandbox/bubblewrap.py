"""A sandbox on Linux's `bwrap`, in which the host's own programs run."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import ACPAgentNotFoundError
from .interface import ACPSandbox, paths_of
from .job import ACPSandboxCommand, ACPSandboxJob
from .starter import SHELL, find_program, starter

# Not `--die-with-parent`: that would end an agent before it has stored its session.
_APART = ("--new-session", "--unshare-pid", "--unshare-ipc", "--unshare-uts")
# Else its commands keep root's capabilities. Every system's `/etc/passwd` has this user.
_AS_NOBODY = ("--unshare-user", "--uid", "65534", "--gid", "65534", "--cap-drop", "ALL")


@dataclass(frozen=True)
class Bubblewrap(ACPSandbox):
    """Confines with `bwrap`, on Linux. The system and the programs on the PATH are read-only.

    Attributes:
        read: More files and folders to show, read-only.
        write: More to show, and to let it change.

    Example:
        ```python
        acp_subgraph("claude", cwd=repo, sandbox=Bubblewrap(read=["~/datasets"]))
        ```
    """

    read: Sequence[str | os.PathLike[str]] = ()
    write: Sequence[str | os.PathLike[str]] = ()

    advice = "Check that `bwrap --unshare-user --ro-bind / / true` works for this user."

    def __post_init__(self) -> None:
        for name in ("read", "write"):
            object.__setattr__(self, name, paths_of(getattr(self, name) or (), name))

    def wrap(self, job: ACPSandboxJob) -> ACPSandboxCommand:
        if not (program := find_program("bwrap", job)):
            raise ACPAgentNotFoundError(
                "`Bubblewrap` needs the program bwrap, which is not on the PATH. On Linux, install "
                "the package `bubblewrap`. Elsewhere, use `Container`."
            )
        words = [program, *_APART, *(_AS_NOBODY if os.geteuid() == 0 else ())]
        words += ["--proc", "/proc", "--dev", "/dev"]
        for mount in job.mounts:
            if mount.source is None:
                words += ["--tmpfs", mount.path]
            else:
                words += ["--bind" if mount.is_writable else "--ro-bind", mount.source, mount.path]
        for path, target in job.links.items():
            words += ["--symlink", target, path]
        arguments, env = starter(job)
        words += ["--remount-ro", "/", "--chdir", job.cwd, SHELL, *arguments]
        return ACPSandboxCommand(command=words, env=env)
