"""Gemini CLI. Once set to ask, it still reads files in `cwd` and searches the web unasked.

Its trust is all or nothing: in an untrusted folder it drops even the client's MCP servers.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..protocol.connection import RPCError
from ..protocol.tool_calls import ToolCall
from ..protocol.values import JSONObject, dig
from .instructions import read_instructions
from .own_folder import home_folder
from .provider import ZERO_WIDTH_SPACE, Fault, Launch, SessionSetup
from .stdio_provider import StdioACPProvider
from .untrusted import needs_trust

_POLICY = Path(__file__).with_name("gemini_policy.toml")
# It takes these even from an untrusted folder's `.env`, unless they are set.
_ACCOUNT_VARIABLES = (
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_CLOUD_PROJECT",
    "GOOGLE_CLOUD_LOCATION",
)
_FOLDER = re.compile(r"\[in (.*?)\](?= \(| \[background\]\Z|\Z)", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Gemini(StdioACPProvider):
    name: str = "gemini"
    command: Sequence[str] = ("gemini", "--acp")
    inherit_env: Sequence[str] = (
        *("GEMINI_API_KEY*", "GEMINI_MODEL", "GEMINI_CLI_HOME", "GEMINI_TELEMETRY_*"),
        *("GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_*", "GOOGLE_GENAI_*"),
        *("GOOGLE_*_BASE_URL", "METADATA_SERVER_DETECTION", "NO_GCE_CHECK", "GCE_METADATA_*"),
    )

    npm_package = "@google/gemini-cli@0.72.0"
    sign_in = "Set GEMINI_API_KEY, or run `gemini` once and sign in."
    asking_modes = ("default", "plan")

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
        if _has_only_a_key(env):
            env["GEMINI_CLI_AUTH_OVERRIDE"] = "gemini-api-key"
        command = [*launch.command, "--approval-mode=default"]
        if not setup.may_stop_asking:
            command.append(f"--admin-policy={_POLICY}")
        instructions = None if is_trusted else read_instructions(setup.cwd, "GEMINI.md")
        return replace(launch, command=command, env=env, instructions=instructions)

    def as_text(self, text: str, setup: SessionSetup) -> str:
        is_command = text.lstrip("\ufeff").lstrip().startswith("$")
        return ZERO_WIDTH_SPACE + text if is_command else super().as_text(text, setup)

    def takes(self, block: JSONObject, offered: frozenset[str]) -> bool:
        # Any file in a prompt makes it drop the images and audio.
        is_file = block["type"] == "resource" or block.get("uri", "").startswith("file://")
        return not is_file and super().takes(block, offered)

    def read_call(self, fields: JSONObject) -> ToolCall:
        call = super().read_call(fields)
        # There is no input. The title and, until the call ends, the text tell what it was.
        details = call.output if call.status in ("pending", "in_progress") else ""
        if mcp := dig(fields, "_meta", "gemini-cli", "mcp"):
            name = f"mcp__{dig(mcp, 'server_name')}__{dig(mcp, 'tool_name')}"
            return replace(call, name=name, args={"call": f"{call.title} {details}".strip()})
        call = replace(call, name=call.id.partition("__")[0] if "__" in call.id else "")
        if call.kind != "execute":
            return call
        folder = found[1] if (found := _FOLDER.match(details)) else None
        args = {"command": call.title} | ({"cwd": folder} if folder else {})
        return replace(call, args=args, command=call.title or None, command_cwd=folder)

    def diagnose(self, error: RPCError) -> Fault:
        if re.search("Invalid session identifier|No previous sessions", str(error)):
            return "gone"
        return "auth" if "API_KEY_INVALID" in str(error) else super().diagnose(error)


def _has_env_file(cwd: Path, env: Mapping[str, str]) -> bool:
    home = home_folder(env)
    return any((folder / ".env").exists() for folder in (cwd, *cwd.parents) if folder != home)


def _has_only_a_key(env: Mapping[str, str]) -> bool:
    """With a key and no chosen way to sign in, it starts sessions but will not load them."""
    home = env.get("GEMINI_CLI_HOME") or home_folder(env)
    settings = Path(home, ".gemini", "settings.json")
    has_chosen = settings.is_file() and b'"selectedType"' in settings.read_bytes()
    return bool(env.get("GEMINI_API_KEY")) and not has_chosen
