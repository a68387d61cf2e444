"""What a node's options mean for an agent on another machine. No I/O."""

import os
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...errors import ACPOptionError
from ..provider import SessionSetup

# The options that only an agent on this machine can honour, and what to do instead.
_LOCAL_ONLY = {
    "workspace": "its files are not on this machine. Leave it out",
    "portable": "it keeps its sessions on its own machine, for any worker. Leave it out",
    "sandbox": "it does not run on this machine. Confine it where it is started",
    "env": "its variables are set where it is started. Set them there",
}


def check_remote_options(options: Mapping[str, object]) -> None:
    for name, why in _LOCAL_ONLY.items():
        if options.get(name):
            raise ACPOptionError(f"A remote agent takes no `{name}`: {why}.")
    if not callable(cwd := options.get("cwd")):
        _folder(cwd, "cwd")


def with_remote_folders(setup: SessionSetup, cwd: object, others: Sequence[object]) -> SessionSetup:
    for server in setup.mcp_servers:
        if "command" in server:
            raise ACPOptionError(
                f"A remote agent cannot start the MCP server {server['name']!r} on this machine. "
                "Give a `url` that it can reach, or add the server to the agent's own settings."
            )
    folders = tuple(_folder(folder, "additional_dirs") for folder in others)
    return replace(setup, cwd=_folder(cwd, "cwd"), additional_dirs=folders)


def _folder(given: object, option: str) -> str:
    path = os.fsdecode(given) if isinstance(given, str | os.PathLike) else ""
    if not posixpath.isabs(path) or "\0" in path:
        raise ACPOptionError(
            f"A remote agent's `{option}` must be an absolute path on its own machine, such as "
            f'"/srv/repo", not {given!r}.'
        )
    return posixpath.normpath(path)
