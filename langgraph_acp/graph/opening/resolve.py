"""Resolves the options: the prompt once for a turn, and the others at each opening."""

import os
import shutil
import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable

from ...agents import start_in
from ...agents.environment import reveal_env
from ...agents.provider import SessionSetup
from ...agents.remote.options import check_remote_options, with_remote_folders
from ...agents.sandboxing import Confinement
from ...errors import ACPError, ACPOptionError, ACPPromptError
from ...messages.content import message_blocks, prompt_messages
from ...permissions.planning import is_plan_mode
from ...permissions.policy import PermissionPolicy
from ...protocol.scrubbing import Scrubber
from ...protocol.settings import Value
from ...protocol.values import JSONObject
from ...sandbox.servers import with_server
from ..invocation.invocation import NodeRun
from ..options.context import chosen_by
from ..options.keywords import Folder
from ..options.mcp_servers import declare_servers
from ..state.schemas import as_mapping


async def resolve_setup(node: NodeRun) -> SessionSetup:
    options = node.options
    env, env_secrets = reveal_env(await node.resolve("env") or {})
    servers, server_secrets = declare_servers(await node.resolve("mcp_servers") or {})
    config = await _config(node.resolve)
    taken = {*options, *(key.strip().casefold() for key in config)}
    chosen = {k: v for k, v in chosen_by(node.runtime.context).items() if k not in taken}
    system_prompt = chosen.pop("system_prompt", None) or await node.resolve("system_prompt")
    config, prompt = config | chosen, options.get("prompt")
    if isinstance(system_prompt, BaseMessage):
        system_prompt = str(system_prompt.text)
    policy, sandbox = options["permissions"], options.get("sandbox")
    is_in_process = node.checked.provider().is_in_process
    is_planning = any(map(is_plan_mode, config.items()))
    setup = SessionSetup(
        cwd="",
        trust_workspace=options["trust_workspace"],
        env=env,
        mcp_servers=servers,
        tools=node.checked.toolbox.listing if node.checked.toolbox else (),
        secrets=env_secrets | server_secrets,
        can_elicit=node.can_pause,
        authors_prompt=prompt if isinstance(prompt, str) else None,
        system_prompt=system_prompt or None,
        config=config,
        may_stop_asking=policy == "allow" and not is_planning and "mode" not in chosen,
        is_planning=is_planning,
        rules=tuple(policy.rules) if isinstance(policy, PermissionPolicy) else (),
        sandbox=Confinement(sandbox) if sandbox and not is_in_process else None,
    )
    cwd, others = await node.resolve("cwd"), await node.resolve("additional_dirs") or ()
    if cwd is None and "cwd" in options:
        raise ACPOptionError("The `cwd` function returned None. Return the folder to work in.")
    others = [others] if isinstance(others, str | os.PathLike) else others
    if node.checked.provider().is_remote:
        check_remote_options(options)  # the name may have been registered anew since the build
        return with_remote_folders(setup, cwd, others)
    return await node.io.offload(_find_on_disk, setup, "." if cwd is None else cwd, others)


async def scrubber_for(node: NodeRun) -> Scrubber:
    if node.lease.slot:
        return node.lease.process.scrubber
    # A run that resumes in a tool holds no agent yet.
    setup = await resolve_setup(node)
    launch = await node.io.offload(node.checked.provider().launch, setup)
    return Scrubber(setup.secrets | launch.secrets)


async def _config(resolve: Callable[[str], Awaitable[Any]]) -> dict[str, Value]:
    given: dict[Any, Any] = dict(await resolve("config") or {})
    for option in ("model", "mode"):
        if value := await resolve(option):
            given[option] = value
    return {str(k): v if isinstance(v, bool) else str(v) for k, v in given.items() if v is not None}


def past_planning(setup: SessionSetup) -> SessionSetup:
    """For a turn whose plan has been approved."""
    config = dict(item for item in setup.config.items() if not is_plan_mode(item))
    return replace(setup, config=config, is_planning=False)


def _find_on_disk(setup: SessionSetup, cwd: Folder, others: Sequence[Folder]) -> SessionSetup:
    found = replace(
        setup,
        cwd=_folder(cwd, "cwd"),
        additional_dirs=tuple(_folder(folder, "additional_dirs") for folder in others),
        mcp_servers=[],
    )
    return reduce(_with_server, setup.mcp_servers, found)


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


def _with_server(setup: SessionSetup, server: JSONObject) -> SessionSetup:
    """An agent starts a server in the session's folder, whose files `args` might then name."""
    if "command" not in server:
        return replace(setup, mcp_servers=[*setup.mcp_servers, server])
    name, command = server["name"], server["command"]
    folder = _folder(server["cwd"], f"mcp_servers[{name!r}]['cwd']")
    if not setup.has_host_programs:
        return with_server(setup, server, folder, command)
    # An agent would go on in silence without a server that is missing.
    found = shutil.which(os.path.join(folder, command) if os.path.dirname(command) else command)
    if not found:
        raise ACPOptionError(
            f"The program {command!r} of the MCP server {name!r} was not found. Install it, or "
            "give its full path."
        )
    if setup.sandbox:
        return with_server(setup, server, folder, os.path.abspath(found))
    args = ["-I", "-S", start_in.__file__, folder, os.path.abspath(found), *server["args"]]
    entry = {"name": name, "command": sys.executable, "args": args, "env": server["env"]}
    return replace(setup, mcp_servers=[*setup.mcp_servers, entry])


async def prompt_blocks(node: NodeRun) -> list[JSONObject] | None:
    if "prompt" not in node.options:
        # A lone task is in no state's messages, so it is kept here for a later seed.
        task = node.invocation.task or []
        try:
            return (message_blocks(task) or None) if len(task) == 1 else None
        except ACPError:
            return None  # `open_session` refuses it, and notes that it has
    prompt = await node.resolve("prompt")
    if isinstance(prompt, Runnable):
        prompt = await node.io.method(
            prompt, "invoke", _variables(prompt, node.state()), node.config
        )
    if hasattr(prompt, "to_messages"):  # a `PromptValue`, which is slow to import
        prompt = prompt.to_messages()
    blocks = [] if prompt is None else message_blocks(prompt_messages(prompt))
    if node.placement.kind == "tool":
        blocks += message_blocks(node.messages())
    if not blocks:
        raise ACPPromptError(
            "The `prompt` is empty, so there is nothing to send. Give it some text."
        )
    return blocks


def _variables(template: Runnable[Any, Any], state: object) -> dict[str, Any]:
    values = dict(as_mapping(state))
    if missing := [name for name in getattr(template, "input_variables", ()) if name not in values]:
        raise ACPPromptError(
            f"The `prompt` template needs {missing}, and the state has only {list(values)}. "
            "Add them to the state, or change the template."
        )
    return values
