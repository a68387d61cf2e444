"""Qwen Code. Settings make it ask about every call, and `guard.mjs` filters its searches."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ...protocol.settings import Setting
from ...protocol.tool_calls import ToolCall
from ...protocol.v1 import RPCError
from ...protocol.values import JSONObject, as_text, dig
from ...transport.connection import Connection
from ..gemini_family.guard import guarded, hidden_globs, reported
from ..gemini_family.memory import setting
from ..own_folder import home_folder, own_folder
from ..provider import ZERO_WIDTH_SPACE, Launch, SessionSetup
from ..stdio_provider import StdioACPProvider
from . import folder, settings, tools
from .git_log import read_by_git_log
from .portable import PortableQwen
from .replies import QwenReplies
from .sandbox import QwenInSandbox

_GUARD = Path(__file__).with_name("guard.mjs")
_LOCK = "--exclude-tools=grep_search,glob,list_directory"
_KEYS = ("OPENAI_API_KEY", "DASHSCOPE_API_KEY")
# For each other way to sign in, how the names of its variables start.
_ACCOUNTS = {"anthropic": "ANTHROPIC_", "gemini": "GEMINI_", "vertex-ai": "GOOGLE_"}


@dataclass(frozen=True, kw_only=True)
class Qwen(QwenReplies, PortableQwen, QwenInSandbox, StdioACPProvider):
    name: str = "qwen"
    command: Sequence[str] = ("qwen", "--acp")
    inherit_env: Sequence[str] = (
        *("OPENAI_*", "AZURE_OPENAI_ENDPOINT", "DASHSCOPE_*", "QWEN_MODEL", "QWEN_HOME"),
        *("QWEN_CODE_SYSTEM_*_PATH", "QWEN_*DISABLE_*", "QWEN_TELEMETRY_*"),
        *("QWEN_USAGE_STATISTICS_ENABLED", "METADATA_SERVER_DETECTION", "NO_GCE_CHECK"),
    )

    npm_package = "@qwen-code/qwen-code@0.24.4"
    sign_in = "Set OPENAI_API_KEY, OPENAI_BASE_URL and OPENAI_MODEL, or run `qwen` and use /auth."
    asking_modes = ("default", "plan")
    filters_searches = True
    session_files = ("projects/*/chats/{id}.*", "projects/*/subagents/{id}", "file-history/{id}")

    def session_folder(self, env: Mapping[str, str]) -> Path:
        return settings.users_folder(env)

    def launch(self, setup: SessionSetup) -> Launch:
        patterns, keys = _chosen_account(super().launch(setup).env)
        launch = StdioACPProvider.launch(
            replace(self, inherit_env=(*self.inherit_env, *patterns)), setup
        )
        is_alone = not (setup.trust_workspace or setup.tools or setup.mcp_servers)
        excluded = (*tools.UNUSABLE, *(() if setup.may_stop_asking else tools.UNASKING))
        command = [*launch.command, "--approval-mode=default"]
        command.append(f"--exclude-tools={','.join(excluded)}")
        if not setup.may_stop_asking:
            command.append(_LOCK)
        if setup.short_system_prompt:
            command.append(f"--append-system-prompt={setup.short_system_prompt}")
        if is_alone and setup.may_stop_asking:
            command.append("--safe-mode")  # it drops `ask` rules, along with skills and subagents
        elif is_alone:
            command.append("--extensions=none")
            folder.check_language_file(setup.cwd)
        elif not setup.trust_workspace:
            folder.check_for_servers(setup.cwd, launch.env)
        start = str(own_folder(launch.env, "empty"))
        env = {
            "QWEN_CODE_MCP_TOOL_IDLE_TIMEOUT_MS": "86400000",
            **guarded(launch.env, _GUARD, keys, lock=_LOCK, hidden=hidden_globs(setup)),
            "QWEN_CODE_LEGACY_MCP_BLOCKING": "1",  # else the first prompt misses the servers
            **settings.variables(setup, launch.env, start, is_alone=is_alone),
        }
        return replace(
            launch,
            command=command,
            cwd=start,
            env=env,
            instructions=None if setup.trust_workspace else folder.instructions(setup, env),
            has_system_prompt=bool(setup.short_system_prompt),
        )

    def read_at_start(self, setup: SessionSetup, launch: Launch) -> list[Path]:
        # It rewrites this file as it starts. Its name changes with what we put into it.
        ours = Path(launch.env["QWEN_CODE_SYSTEM_SETTINGS_PATH"])
        paths = (*super().read_at_start(setup, launch), home_folder(launch.env) / ".env")
        return [path for path in paths if path != ours]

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
        name = as_text(reported(fields).get("name") or dig(fields, "_meta", "toolName"))
        kind = "other" if name.startswith("mcp__") else tools.KINDS.get(name, fields.get("kind"))
        call = super().read_call(fields | {"name": name, "kind": kind})
        directory = as_text(call.args.get("directory")) if call.command else ""
        lists = name in ("glob", "list_directory")
        return replace(call, command_cwd=directory or None, shows_contents=not lists)

    def read_by_command(
        self, call: ToolCall, setup: SessionSetup, env: Mapping[str, str]
    ) -> Sequence[str]:
        is_in_cwd = Path(call.command_cwd or setup.cwd) == Path(setup.cwd)
        is_plain = call.name == "run_shell_command" and is_in_cwd
        return read_by_git_log(call.command or "", setup, env) if is_plain else ()


def _chosen_account(env: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Patterns for the variables that the user's settings sign in with, and the keys among them."""
    file = settings.users_folder(env) / "settings.json"
    named = [name for name in setting(file, "envKey") if re.fullmatch(r"\w+", name)]
    starts = [_ACCOUNTS[way] for way in setting(file, "selectedType") if way in _ACCOUNTS]
    keys = [*_KEYS, *named, *(f"{start}API_KEY" for start in starts)]
    return [*named, *(f"{start}*" for start in starts)], keys
