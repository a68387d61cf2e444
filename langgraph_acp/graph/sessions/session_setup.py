"""Resolves the options that a session is opened with. It happens anew for every turn."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage

from ...agents.environment import reveal
from ...agents.provider import SessionSetup
from ...errors import ACPOptionError
from ...protocol.settings import Value
from ...protocol.values import digest
from ..options import Folder
from ..visit import Visit
from .mcp_servers import declare_servers


async def resolve_setup(visit: Visit) -> SessionSetup:
    options = visit.options
    env, env_secrets = reveal(await visit.resolve("env") or {}, "`env`")
    servers, server_secrets = declare_servers(await visit.resolve("mcp_servers") or {})
    system_prompt, prompt = await visit.resolve("system_prompt"), options.get("prompt")
    if isinstance(system_prompt, BaseMessage):
        system_prompt = str(system_prompt.text)
    setup = SessionSetup(
        cwd="",
        trust_workspace=options["trust_workspace"],
        env=env,
        mcp_servers=servers,
        tools=visit.spec.toolbox.listing if visit.spec.toolbox else (),
        secrets=env_secrets | server_secrets,
        can_elicit=visit.can_pause,
        authors_prompt=prompt if isinstance(prompt, str) else None,
        system_prompt=system_prompt or None,
        config=await _config(visit),
        may_stop_asking=options["permissions"] == "allow",
    )
    cwd, others = await visit.resolve("cwd"), await visit.resolve("additional_dirs") or ()
    if cwd is None and "cwd" in options:
        raise ACPOptionError("The `cwd` function returned None. Return the folder to work in.")
    others = [others] if isinstance(others, str | os.PathLike) else others
    return await visit.io.offload(_find_on_disk, setup, "." if cwd is None else cwd, others)


def system_digest(setup: SessionSetup) -> str | None:
    return digest(setup.system_prompt) if setup.system_prompt else None


async def _config(visit: Visit) -> dict[str, Value]:
    given: dict[Any, Any] = dict(await visit.resolve("config") or {})
    for option in ("model", "mode"):
        if value := await visit.resolve(option):
            given[option] = value
    return {str(k): v if isinstance(v, bool) else str(v) for k, v in given.items() if v is not None}


def _find_on_disk(setup: SessionSetup, cwd: Folder, others: Sequence[Folder]) -> SessionSetup:
    servers = [
        server | {"command": _program(server["name"], server["command"])}
        if "command" in server
        else server
        for server in setup.mcp_servers
    ]
    return replace(
        setup,
        cwd=_folder(cwd, "cwd"),
        additional_dirs=tuple(_folder(folder, "additional_dirs") for folder in others),
        mcp_servers=servers,
    )


def _folder(given: Folder, option: str) -> str:
    if not isinstance(given, str | os.PathLike) or not str(given).strip() or "\0" in str(given):
        raise ACPOptionError(f"`{option}` needs the path of a folder, not {given!r}.")
    folder = os.path.realpath(os.path.expanduser(given))
    if not os.path.isdir(folder):
        state = "is not a folder" if os.path.exists(folder) else "does not exist"
        raise ACPOptionError(
            f"`{option}` {folder!r} {state}. Create the folder, or correct the path."
        )
    return folder


def _program(server: str, command: str) -> str:
    # ACP wants a full path, and an agent would go on in silence without a server that is missing.
    if found := shutil.which(command):
        return os.path.abspath(found)
    raise ACPOptionError(
        f"The program {command!r} of the MCP server {server!r} was not found. Install it, or give "
        "its full path."
    )
