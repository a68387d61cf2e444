"""What both sandboxes need to start a job: their own program, and a script to run inside."""

import os
import re
import shutil
from pathlib import Path

from ..errors import ACPOptionError
from .job import ACPSandboxJob

SHELL = "/bin/sh"
_CARRIER = "LANGGRAPH_ACP_VALUE_"


def find_program(name: str, job: ACPSandboxJob) -> str | None:
    """Never in a folder that the job can write to, as an activated `.venv` may be."""
    writable = [mount.source for mount in job.mounts if mount.source and mount.is_writable]
    folders = [
        folder
        for folder in filter(os.path.isabs, os.get_exec_path())
        for spellings in [(Path(folder), Path(os.path.realpath(folder)))]
        if not any(each.is_relative_to(place) for each in spellings for place in writable)
    ]
    found = shutil.which(os.path.expanduser(name), path=os.pathsep.join(folders))
    return found and os.path.abspath(found)


def starter(job: ACPSandboxJob, *, stays: bool = False) -> tuple[list[str], dict[str, str]]:
    """The arguments for `SHELL` that start the job, and the variables that they need.

    The job's variables travel under other names. Under their own, such as `LD_PRELOAD` or
    `DOCKER_HOST`, they would act on the sandbox's program, which is not confined.

    Args:
        stays: The shell stays as the job's parent, to reap its orphans.
    """
    lines, carried = [], {}
    for number, (name, value) in enumerate(job.env.items()):
        if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
            raise ACPOptionError(
                f"The variable {name!r} cannot be passed into a sandbox. Name it with letters, "
                "digits and `_`, or leave it out."
            )
        carried[carrier := f"{_CARRIER}{number}"] = value
        lines.append(f'export {name}="${carrier}"; unset {carrier}')
    lines.append('"$@"; exit' if stays else 'exec "$@"')
    return ["-c", "\n".join(lines), "sandbox", *job.command], carried
