"""A sandbox on Podman or Docker, in which the image's programs run."""

import os
import secrets
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import ACPAgentNotFoundError, ACPOptionError
from .interface import ACPSandbox, paths_of, words_of
from .job import ACPSandboxCommand, ACPSandboxJob, Mount
from .starter import SHELL, find_program, starter

_ENGINES = ("podman", "docker")  # `docker` may be a client with no engine, or Podman's stand-in
_RUN = (
    *("run", "--rm", "--interactive", "--stop-timeout=0", "--label=langgraph-acp"),
    "--network=host",  # `tools` are served on loopback
    "--log-driver=none",  # else the engine would keep the whole conversation
    *("--cap-drop=ALL", "--security-opt=no-new-privileges"),
    "--security-opt=label=disable",  # else SELinux refuses every mount that is not relabelled
)


@dataclass(frozen=True)
class Container(ACPSandbox):
    """Confines in a container, which is removed when the agent or the host ends.

    Attributes:
        image: It has the agent on its PATH, `/bin/sh` and `python3`.
        engine: A name, a path, or a list of words. By default `podman`, or else `docker`.
        args: More options for the engine's `run`. They come after ours, so they can replace them.
        read: More files and folders of the host's to show, read-only.
        write: More to show, and to let it change.

    Example:
        ```python
        acp_subgraph("claude", cwd=repo, sandbox=Container("my-agents", args=["--memory=4g"]))
        ```
    """

    image: str
    engine: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None
    args: Sequence[str | os.PathLike[str]] = ()
    read: Sequence[str | os.PathLike[str]] = ()
    write: Sequence[str | os.PathLike[str]] = ()

    has_own_programs = True
    advice = "Check that the engine runs, and that the image has the program on its PATH."

    def __post_init__(self) -> None:
        image = self.image.strip() if isinstance(self.image, str) else ""
        if not image or image.startswith("-") or "\0" in image:
            raise ACPOptionError(f"`image` must be the name of an image, not {self.image!r}.")
        is_one = isinstance(self.engine, str | os.PathLike)
        engine = words_of([self.engine] if is_one else self.engine or (), "engine")
        object.__setattr__(self, "image", image)
        object.__setattr__(self, "engine", engine or None)
        object.__setattr__(self, "args", words_of(self.args or (), "args"))
        for name in ("read", "write"):
            object.__setattr__(self, name, paths_of(getattr(self, name) or (), name))

    def wrap(self, job: ACPSandboxJob) -> ACPSandboxCommand:
        engine, name = self._engine(job), f"langgraph-acp-{secrets.token_hex(8)}"
        arguments, carried = starter(job, stays=True)
        is_podman = "podman" in os.path.basename(os.path.realpath(engine[0]))
        words = [*engine, *_RUN, f"--name={name}", *_as_this_user(is_podman)]
        words += (f"--env={variable}" for variable in carried)
        words += (_mount_option(mount, is_podman) for mount in job.mounts)
        words += [f"--workdir={job.cwd}", f"--entrypoint={SHELL}", *map(str, self.args)]
        return ACPSandboxCommand(
            command=[*words, self.image, *arguments],
            env={**os.environ, **carried},
            stop=[*engine, "rm", "--force", name],
        )

    def _engine(self, job: ACPSandboxJob) -> list[str]:
        if sys.platform == "win32":
            raise ACPOptionError("A container cannot have Windows' paths. Run the graph in WSL.")
        chosen = words_of(self.engine or (), "engine")
        names = chosen[:1] or _ENGINES
        for name in names:
            if program := find_program(name, job) or find_program(name.strip().lower(), job):
                return [program, *chosen[1:]]
        raise ACPAgentNotFoundError(
            f"`Container` needs the program {' or '.join(names)}, which was not found. Install it, "
            "or give its path in `engine`."
        )


def _as_this_user(is_podman: bool) -> list[str]:
    """So that what it writes belongs to the host's user, who is root in Podman's containers."""
    user, group = (0, 0) if is_podman else (os.geteuid(), os.getegid())
    return [
        f"--user={user}:{group}",
        *(["--cap-add=SETFCAP"] if user == 0 else []),  # for an agent's own sandbox
        *(["--http-proxy=false"] if is_podman else []),  # the job's variables decide
    ]


def _mount_option(mount: Mount, is_podman: bool) -> str:
    empty = ["notmpcopyup"] if is_podman else []  # else it is filled with what it should hide
    if mount.source:
        fields = ["type=bind", f"source={mount.source}", f"target={mount.path}"]
        fields += [] if mount.is_writable else ["readonly"]
    elif ":" in mount.path:
        fields = ["type=tmpfs", f"target={mount.path}", *empty]
    else:  # only in this form does Docker let programs run from it
        return f"--tmpfs={mount.path}:{','.join(['exec', 'mode=1777', *empty])}"
    return "--mount=" + ",".join('"' + field.replace('"', '""') + '"' for field in fields)  # CSV
