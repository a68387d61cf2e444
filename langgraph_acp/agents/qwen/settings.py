"""The settings that Qwen Code is given as an administrator's, which outrank all others."""

import json
import os
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ...errors import ACPOptionError
from ...protocol.values import JSONObject, as_object, digest
from ..gemini_family.guard import is_stopped
from ..own_folder import home_folder, own_folder
from ..provider import SessionSetup
from . import tools

_SYSTEM_SETTINGS = {"darwin": "/Library/Application Support/QwenCode/settings.json"}.get(
    sys.platform, "/etc/qwen-code/settings.json"
)
# Its memory is written unasked, and shared between threads. Omni tools read any file.
_ASKING: JSONObject = {
    "memory": dict.fromkeys(
        (
            *("enableManagedAutoMemory", "enableManagedAutoDream", "enableAutoSkill"),
            *("enableTeamMemory", "enableTeamMemorySync"),
        ),
        False,
    ),
    "omni": {"enabled": False},
}
# No file can have that name. It would follow a link or an import to any file.
_DISTRUSTING: JSONObject = {"context": {"fileName": "\0"}}
# The rest of what safe mode does. The user's own hook could run a script of the folder's.
_ALONE: JSONObject = {
    "disableAllHooks": True,
    "skills": {"disabledLevels": ["project", "user", "extension"]},
    "tools": {"discoveryCommand": "", "webSearch": {"enabled": False}},
}


def users_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("QWEN_HOME") or home_folder(env) / ".qwen").expanduser()


def variables(
    setup: SessionSetup, env: Mapping[str, str], start: str, *, is_alone: bool
) -> dict[str, str]:
    """The variables that name our settings. `is_alone` if it needs no server and no trust."""
    system = Path(env.get("QWEN_CODE_SYSTEM_SETTINGS_PATH") or _SYSTEM_SETTINGS)
    asked = [*tools.ASKED, *(tool for tool in tools.HARMLESS if is_stopped(tool, setup))]
    settings = _administrators(system)
    for ours, applies in (
        ({"security": {"folderTrust": {"enabled": True}}}, True),
        ({"permissions": {"ask": asked}} | _ASKING, not setup.may_stop_asking),
        (_DISTRUSTING, not setup.trust_workspace),
        (_ALONE, is_alone),
    ):
        settings = _merged(settings, ours) if applies else settings
    # Its trust in `cwd` decides about that folder's `.env` and settings. Its trust in the place
    # where it starts decides about all MCP servers, and the rest of `cwd`.
    trust = {os.sep: setup.trust_workspace, start: not is_alone}
    folders = {path: "TRUST_FOLDER" if yes else "DO_NOT_TRUST" for path, yes in trust.items()}
    defaults = env.get("QWEN_CODE_SYSTEM_DEFAULTS_PATH") or system.with_name("system-defaults.json")
    return {
        "QWEN_CODE_SYSTEM_DEFAULTS_PATH": str(defaults),
        "QWEN_CODE_SYSTEM_SETTINGS_PATH": _stored(settings, env),
        "QWEN_CODE_TRUSTED_FOLDERS_PATH": _stored(folders, env),
    }


def _administrators(system: Path) -> JSONObject:
    """The administrator's own settings, whose place ours take."""
    try:
        return as_object(json.loads(system.read_bytes())) if system.exists() else {}
    except ValueError as error:
        raise ACPOptionError(f"{system} must be plain JSON, with no comments: {error}") from None


def _merged(given: JSONObject, ours: JSONObject) -> JSONObject:
    merged = given | ours
    for key, value in ours.items():
        if isinstance(value, dict):
            merged[key] = _merged(as_object(given.get(key)), value)
        elif isinstance(value, list):
            merged[key] = [*given.get(key, ()), *value]
    return merged


def _stored(content: JSONObject, env: Mapping[str, str]) -> str:
    """The path of a file with that content. Other processes may be reading or writing it too."""
    path = own_folder(env, "qwen") / f"{digest(content)}.json"
    with suppress(OSError, ValueError):
        if json.loads(path.read_bytes()) == content:  # a sandbox may have mounted this very file
            return str(path)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        json.dump(content, draft)
    os.replace(draft.name, path)
    return str(path)
