"""Loads a module of ours into the agent's process, for what its settings cannot do."""

import json
import os
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from ...permissions.policy import PermissionRequest, first_match
from ...permissions.special_files import SECRET_GLOBS, is_env_name
from ...protocol.values import JSONObject, as_object, dig, objects_in
from ..provider import SessionSetup
from ..reach import guarded_globs, secret_files

_COMMAND_START = Path(__file__).with_name("command_start.sh")


def guarded(
    env: Mapping[str, str], module: Path, keys: Iterable[str], **settings: object
) -> dict[str, str]:
    """The variables that load the module with its settings. Commands get neither it nor `keys`."""
    ours = {
        "NODE_OPTIONS": f"{env.get('NODE_OPTIONS', '')} --import={module.as_uri()}".lstrip(),
        "BASH_ENV": str(_COMMAND_START),
        "LANGGRAPH_ACP_GUARD": json.dumps(settings),
    }
    lines = [shlex.join(["unset", "LANGGRAPH_ACP_COMMAND_START", *ours, *keys])]
    lines += (shlex.join(["export", f"{name}={env[name]}"]) for name in ours if name in env)
    lines.append('if [ -r "${BASH_ENV-}" ]; then . "$BASH_ENV"; fi')
    return {**env, **ours, "LANGGRAPH_ACP_COMMAND_START": "\n".join(lines)}


def reported(fields: JSONObject) -> JSONObject:
    """What the module has added to a call: its real `name` and `input`."""
    notes = (dig(each, "_meta", "langgraph-acp") for each in objects_in(fields.get("locations")))
    return as_object(next(filter(None, notes), None))


def hidden_globs(setup: SessionSetup) -> list[str]:
    """What a search of a folder leaves out."""
    if setup.may_stop_asking:
        return []
    # A glob also holds for a file that is made after the start.
    by_name = (os.path.join(setup.cwd, glob) for glob in SECRET_GLOBS)
    others = (path for path in secret_files(setup).paths if not is_env_name(Path(path).name))
    return [*by_name, *others, *guarded_globs(setup)]


def is_stopped(tool: str, setup: SessionSetup) -> bool:
    """Whether a rule denies, or asks about, a tool that touches only the conversation."""
    rule = first_match(setup.rules, PermissionRequest(kind="think", tool=tool, cwd=setup.cwd))
    return rule is not None and rule.action != "allow"
