"""Qwen Code. Once set to ask, it still reads files in `cwd` unasked.

In an untrusted folder it also runs the commands that it judges to be read-only, such as `ls`.
"""

import json
import os
import re
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import ACPOptionError
from ..protocol.connection import Connection, RPCError
from ..protocol.settings import Setting
from ..protocol.tool_calls import ToolCall
from ..protocol.usage import Usage
from ..protocol.values import JSONObject, as_object, as_text, dig, digest
from .instructions import project_folders, read_instructions
from .own_folder import home_folder, own_folder
from .provider import ZERO_WIDTH_SPACE, Ending, Fault, Launch, SessionSetup
from .stdio_provider import StdioACPProvider
from .untrusted import check_links, needs_trust

_SYSTEM_SETTINGS = {"darwin": "/Library/Application Support/QwenCode/settings.json"}.get(
    sys.platform, "/etc/qwen-code/settings.json"
)
# An `ask` rule overrides the allow rules of the user and the folder.
_ASKS = [
    "run_shell_command",
    "monitor",
    "edit",
    "write_file",
    "notebook_edit",
    "web_fetch",
    "mcp__*",
]
# An approval does not answer the first, and the others act after the turn has ended.
_UNUSABLE = ["ask_user_question", "cron_create", "loop_wakeup"]
# These change files unasked, or let later calls do so: a subagent approves its own edits.
_UNASKING = [
    *("agent", "create_sub_session", "team_create", "workflow", "skill", "save_memory"),
    *("enter_worktree", "exit_worktree", "enter_plan_mode", "exit_plan_mode"),
]


@dataclass(frozen=True, kw_only=True)
class Qwen(StdioACPProvider):
    name: str = "qwen"
    command: Sequence[str] = ("qwen", "--acp")
    inherit_env: Sequence[str] = (
        *("OPENAI_*", "DASHSCOPE_API_KEY", "QWEN_HOME", "QWEN_CODE_SYSTEM_*_PATH"),
        *("QWEN_*DISABLE_*", "QWEN_TELEMETRY_*", "QWEN_USAGE_STATISTICS_ENABLED"),
        *("METADATA_SERVER_DETECTION", "NO_GCE_CHECK"),
    )

    npm_package = "@qwen-code/qwen-code@0.24.4"
    sign_in = "Set OPENAI_API_KEY, OPENAI_BASE_URL and OPENAI_MODEL, or run `qwen` and use /auth."
    asking_modes = ("default", "plan")

    def launch(self, setup: SessionSetup) -> Launch:
        launch = super().launch(setup)
        excluded = _UNUSABLE if setup.may_stop_asking else _UNUSABLE + _UNASKING
        command = [*launch.command, "--approval-mode=default"]
        command.append(f"--exclude-tools={','.join(excluded)}")
        if setup.short_system_prompt:
            command.append(f"--append-system-prompt={setup.short_system_prompt}")
        instructions = None
        if not setup.trust_workspace and (setup.tools or setup.mcp_servers):
            _check_folder(setup.cwd, launch.env)
        elif not setup.trust_workspace:
            command.append("--safe-mode")  # no hooks, servers, skills or extensions
            instructions = read_instructions(setup.cwd, "QWEN.md", "AGENTS.md")
        # Safe mode still obeys the folder's `.env` and model settings; distrust of the folder does
        # not. Distrust of the place where the process starts would drop the client's MCP servers.
        start = str(own_folder(launch.env, "empty"))
        others = "TRUST_FOLDER" if setup.trust_workspace else "DO_NOT_TRUST"
        system = Path(launch.env.get("QWEN_CODE_SYSTEM_SETTINGS_PATH") or _SYSTEM_SETTINGS)
        env = {
            "QWEN_CODE_MCP_TOOL_IDLE_TIMEOUT_MS": "86400000",
            "QWEN_CODE_SYSTEM_DEFAULTS_PATH": str(system.with_name("system-defaults.json")),
            **launch.env,
            "QWEN_CODE_LEGACY_MCP_BLOCKING": "1",  # else the first prompt misses the servers
            "QWEN_CODE_SYSTEM_SETTINGS_PATH": _stored(_settings(system), launch.env),
            "QWEN_CODE_TRUSTED_FOLDERS_PATH": _stored(
                {os.sep: others, start: "TRUST_FOLDER"}, launch.env
            ),
        }
        return replace(
            launch,
            command=command,
            cwd=start,
            env=env,
            instructions=instructions,
            has_system_prompt=bool(setup.short_system_prompt),
        )

    async def copy_session(self, connection: Connection, params: JSONObject) -> str | None:
        # A session keeps only its last writer's turns, so two processes must never share one.
        source = {"sessionId": params["sessionId"]}
        await connection.request("session/resume", params)
        copy = await connection.request("qwen/control/session/branch", source)
        with suppress(RPCError):  # the copy is good all the same
            await connection.request("qwen/control/session/close", source)
        return as_text(copy.get("newSessionId"))

    def model_name(self, setting: Setting) -> str:
        return setting.choices.get(setting.current or "") or super().model_name(setting)

    def as_text(self, text: str, setup: SessionSetup) -> str:
        # These would attach an image file, an extension or a server's resources.
        text = re.sub(r"@(?=[/\\]|ext:|mcp:)", f"@{ZERO_WIDTH_SPACE}", text)
        return super().as_text(text, setup)

    def takes(self, block: JSONObject, offered: frozenset[str]) -> bool:
        # It offers these, but for most models sends a note in their place.
        is_dropped = block["type"] == "audio" or dig(block, "resource", "blob") is not None
        return not is_dropped and super().takes(block, offered)

    def read_call(self, fields: JSONObject) -> ToolCall:
        call = super().read_call(fields | {"name": dig(fields, "_meta", "toolName")})
        if call.name.startswith("mcp__"):  # its kind follows what the server claims of the tool
            return replace(call, kind="other", command=None, command_cwd=None)
        folder = as_text(call.args.get("directory")) if call.command else ""
        return replace(call, command_cwd=folder or None)

    def read_ending(self, result: JSONObject, annotated: Sequence[JSONObject], text: str) -> Ending:
        requests = [Usage.read(dig(update, "_meta", "usage")) for update in annotated]
        return Ending(usage=sum(filter(None, requests), Usage()) if any(requests) else None)

    def diagnose(self, error: RPCError) -> Fault:
        is_refused = as_text(dig(error.data, "details")).startswith("401 ")
        return "auth" if is_refused else super().diagnose(error)


def _check_folder(cwd: str, env: Mapping[str, str]) -> None:
    """In safe mode the first prompt misses MCP servers, so there must be no need for it."""
    home = home_folder(env)
    folders = (folder for folder in project_folders(cwd) if folder != home)
    for path in (folder / name for folder in folders for name in (".qwen", ".mcp.json")):
        if path.exists():
            raise needs_trust(f"It cannot both ignore {path} and reach `tools` or `mcp_servers`")
    check_links(cwd, "QWEN.md", "AGENTS.md")


def _settings(system: Path) -> JSONObject:
    """The administrator's settings, whose place ours take, with ours added."""
    try:
        given = as_object(json.loads(system.read_bytes())) if system.exists() else {}
    except ValueError as error:
        raise ACPOptionError(f"{system} must be plain JSON, with no comments: {error}") from None
    security, permissions = as_object(given.get("security")), as_object(given.get("permissions"))
    return given | {
        "security": security | {"folderTrust": {"enabled": True}},
        "permissions": permissions | {"ask": [*permissions.get("ask", ()), *_ASKS]},
    }


def _stored(content: JSONObject, env: Mapping[str, str]) -> str:
    """The path of a file with that content. Other processes may be reading or writing it too."""
    path = own_folder(env, "qwen") / f"{digest(content)}.json"
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        json.dump(content, draft)
    os.replace(draft.name, path)
    return str(path)
