"""Gemini CLI. A policy and `guard.mjs` make it ask about every call.

Its trust is all or nothing: in an untrusted folder it drops even the client's MCP servers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...protocol.tool_calls import ToolCall
from ...protocol.values import JSONObject, as_text
from ..gemini_family.guard import guarded, hidden_globs, is_stopped, reported
from ..gemini_family.memory import named_in, setting, with_imports
from ..instructions import needs_trust, project_folders, read_files
from ..own_folder import home_folder
from ..provider import ZERO_WIDTH_SPACE, Launch, SessionSetup
from ..stamps import at_and_above
from ..stdio_provider import StdioACPProvider
from .replies import GeminiReplies
from .sandbox import GeminiInSandbox
from .sessions import GeminiSessions, gemini_home

_POLICY = Path(__file__).with_name("policy.toml")
_GUARD = Path(__file__).with_name("guard.mjs")
_LOCK = f"--admin-policy={Path(__file__).with_name('lock.toml')}"
_KEYS = (
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_CLOUD_ACCESS_TOKEN",
    "GEMINI_CLI_CUSTOM_HEADERS",
)
# These touch only the conversation, and the output of commands that were approved.
_HARMLESS = (
    *("update_topic", "write_todos", "list_background_processes", "read_background_output"),
    *("tracker_create_task", "tracker_update_task", "tracker_get_task", "tracker_list_tasks"),
    *("tracker_add_dependency", "tracker_visualize"),
)
# Where Gemini's own word would mislead a rule.
_KINDS = {
    **dict.fromkeys(_HARMLESS, "think"),
    **dict.fromkeys(("read_mcp_resource", "list_mcp_resources"), "other"),
    "google_web_search": "fetch",
}
# It takes these even from an untrusted folder's `.env`, unless they are set.
_ACCOUNT_VARIABLES = (
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_CLOUD_PROJECT",
    "GOOGLE_CLOUD_LOCATION",
)


@dataclass(frozen=True, kw_only=True)
class Gemini(GeminiReplies, GeminiSessions, GeminiInSandbox, StdioACPProvider):
    name: str = "gemini"
    command: Sequence[str] = ("gemini", "--acp")
    inherit_env: Sequence[str] = (
        *("GEMINI_API_KEY*", "GEMINI_MODEL", "GEMINI_CLI_HOME", "GEMINI_TELEMETRY_*"),
        *("GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_*", "GOOGLE_GENAI_*"),
        *("GOOGLE_*_BASE_URL", "METADATA_SERVER_DETECTION", "NO_GCE_CHECK", "GCE_METADATA_*"),
        *(
            "GCLOUD_PROJECT",
            "CODE_ASSIST_*",
            "GEMINI_CLI_CUSTOM_HEADERS",
            "GEMINI_CLI_SYSTEM_*_PATH",
        ),
    )

    npm_package = "@google/gemini-cli@0.72.0"
    sign_in = "Set GEMINI_API_KEY, or run `gemini` once and sign in."
    asking_modes = ("default", "plan")
    filters_searches = True

    def launch(self, setup: SessionSetup) -> Launch:
        launch = super().launch(setup)
        is_trusted = setup.trust_workspace
        if not is_trusted and (setup.tools or setup.mcp_servers):
            raise needs_trust("It drops `tools` and `mcp_servers` in a folder that it distrusts")
        env = {
            **launch.env,
            "GEMINI_CLI_TRUST_WORKSPACE": "true" if is_trusted else "false",
            "GEMINI_CLI_NO_RELAUNCH": "true",  # its second process would lose the next variable
        }
        if not is_trusted and _has_env_file(Path(setup.cwd), env):
            env = dict.fromkeys(_ACCOUNT_VARIABLES, "") | env
        users = gemini_home(env) / "settings.json"
        chosen = setting(users, "selectedType")
        is_unusable = setup.sandbox and chosen == ["oauth-personal"]  # its token is a file
        if (is_unusable or not chosen) and (way := _way_to_sign_in(env)):
            env["GEMINI_CLI_AUTH_OVERRIDE"] = way
        command = [*launch.command, "--approval-mode=default"]
        lock = None if setup.may_stop_asking else _LOCK
        if lock:
            command += [f"--admin-policy={_POLICY}", lock]
        free = [tool for tool in _HARMLESS if not is_stopped(tool, setup)]
        env = guarded(env, _GUARD, _KEYS, lock=lock, free=free, hidden=hidden_globs(setup))
        instructions = None
        if not is_trusted:
            names = [*setting(users, "fileName"), "GEMINI.md"]
            files = named_in(project_folders(setup.cwd), names)
            instructions = read_files(with_imports(files, setup))
        return replace(launch, command=command, env=env, instructions=instructions)

    def read_at_start(self, setup: SessionSetup, launch: Launch) -> list[Path]:
        names = [f".gemini/{name}" for name in self.settings_files]
        of_folders = at_and_above([setup.cwd], [*names, ".env"])
        of_user = gemini_home(launch.env).with_name(".env")
        return [*super().read_at_start(setup, launch), *of_folders, of_user]

    def as_text(self, text: str, setup: SessionSetup) -> str:
        is_command = text.lstrip("\ufeff").lstrip().startswith("$")
        return ZERO_WIDTH_SPACE + text if is_command else super().as_text(text, setup)

    def takes(self, block: JSONObject, offered: frozenset[str]) -> bool:
        # Any file in a prompt makes it drop the images and audio.
        is_file = block["type"] == "resource" or block.get("uri", "").startswith("file://")
        return not is_file and super().takes(block, offered)

    def read_call(self, fields: JSONObject) -> ToolCall:
        note = reported(fields)
        start, is_named, _ = as_text(fields.get("toolCallId")).partition("__")
        name = as_text(note.get("name")) or (start if is_named else "")
        kind = _KINDS.get(name, fields.get("kind"))
        call = super().read_call(
            fields | {"name": name, "kind": kind, "rawInput": note.get("input")}
        )
        return replace(
            call,
            command_cwd=call.command_cwd if call.command else None,
            shows_contents=name not in ("glob", "list_directory"),
        )


def _has_env_file(cwd: Path, env: Mapping[str, str]) -> bool:
    home = home_folder(env)
    return any((folder / ".env").exists() for folder in (cwd, *cwd.parents) if folder != home)


def _way_to_sign_in(env: Mapping[str, str]) -> str | None:
    """Left to itself over ACP, it ignores the switches, and with a key loads no session."""
    if env.get("GOOGLE_GENAI_USE_GCA") == "true":
        return "oauth-personal"
    if env.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
        return "vertex-ai"
    return "gemini-api-key" if env.get("GEMINI_API_KEY") else None
