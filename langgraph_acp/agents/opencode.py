"""OpenCode. Once set to ask, it still reads and searches files in `cwd` unasked.

Nothing stops it from running a folder's plugins, so an untrusted folder that has any is refused.
"""

import json
import re
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import ACPAgentCapabilityError
from ..protocol.connection import RPCError
from ..protocol.tool_calls import ToolCall
from ..protocol.values import JSONObject, as_object, as_text, dig
from .environment import json_variable
from .instructions import instruction_file, project_folders
from .own_folder import home_folder, own_folder
from .provider import Fault, Launch, SessionSetup
from .stdio_provider import StdioACPProvider
from .untrusted import needs_trust

_PLUGIN = Path(__file__).with_name("opencode_plugin.mjs")
_MODES = ("build", "plan")
_TOOLS = {"execute": "bash", "edit": "edit", "read": "read", "fetch": "webfetch"}
_MARKED_COMMAND = re.compile(r": cwd=((?:[0-9a-f]{2})*)\n(.*)", re.DOTALL)  # see the plugin
# Settings that load code or fetch a repository, and the escapes that could spell them.
_ACTIVE_SETTINGS = re.compile(rb'"(plugins?|providers?|references?|skills)"|\\u00[67]')


@dataclass(frozen=True, kw_only=True)
class OpenCode(StdioACPProvider):
    name: str = "opencode"
    command: Sequence[str] = ("opencode", "acp")
    inherit_env: Sequence[str] = (
        *("OPENCODE_API_KEY", "OPENCODE_CONFIG*", "OPENCODE_DISABLE_*", "NPM_CONFIG_OFFLINE"),
        *("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY"),
    )

    npm_package = "opencode-ai@1.19.5"
    sign_in = "Run `opencode auth login`, or pass your model provider's key through `env=`."
    asking_modes = _MODES
    late_input_period = 2.0

    def launch(self, setup: SessionSetup) -> Launch:
        launch = super().launch(setup)
        _check_server_names(setup)
        password = secrets.token_urlsafe()  # it serves HTTP on loopback, else to any local user
        env = {**launch.env, "OPENCODE_SERVER_PASSWORD": password}
        env["LANGGRAPH_ACP_SYSTEM_PROMPT"] = setup.short_system_prompt or ""
        config = _with_plugin(json_variable(env, "OPENCODE_CONFIG_CONTENT"))
        if not setup.trust_workspace:
            _check_folder(Path(setup.cwd), home_folder(env))
            env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
            config |= {"formatter": False, "lsp": False}  # these run the folder's own programs
            folders = project_folders(setup.cwd)
            files = (instruction_file(folder, "AGENTS.md", "CLAUDE.md") for folder in folders)
            env["LANGGRAPH_ACP_INSTRUCTIONS"] = json.dumps([str(path) for path in files if path])
        return replace(
            launch,
            cwd=str(own_folder(env, "empty")),
            env=env | {"OPENCODE_CONFIG_CONTENT": json.dumps(config)},
            secrets=launch.secrets | {password},
            has_system_prompt=bool(setup.short_system_prompt),
        )

    def takes(self, block: JSONObject, offered: frozenset[str]) -> bool:
        # For most models it sends a note in place of a file that is not text.
        return dig(block, "resource", "blob") is None and super().takes(block, offered)

    def read_call(self, fields: JSONObject) -> ToolCall:
        call = super().read_call(fields)
        if marked := _MARKED_COMMAND.fullmatch(as_text(call.args.get("command"))):
            folder, command = bytes.fromhex(marked[1]).decode(errors="replace"), marked[2]
            args = {"command": command} | ({"cwd": folder} if folder else {})
            call = replace(call, title=command, args=args)
            if call.kind == "execute":
                call = replace(call, command=command, command_cwd=folder or None)
        if call.kind == "execute":
            call = replace(call, paths=())  # its location is the folder that it runs in
        # An MCP tool's title is SERVER_TOOL. Other titles may repeat what the model wrote.
        mcp = re.fullmatch(r"([A-Za-z0-9-]+)_([\w-]+)", call.title)
        if call.kind == "other" and mcp and call.title not in call.args.values():
            return replace(call, name=f"mcp__{mcp[1]}__{mcp[2]}")
        return replace(call, name=_TOOLS.get(call.kind, ""))

    def diagnose(self, error: RPCError) -> Fault:
        if dig(error.data, "errorName") == "ProviderAuthError":
            return "auth"
        # It says no more than this of a session that it cannot find.
        is_gone = error.data == {"service": "session"} and "service failure" in str(error)
        return "gone" if is_gone else super().diagnose(error)


def _with_plugin(config: JSONObject) -> JSONObject:
    """Deny every tool until the plugin lifts that, since one that fails to load is skipped."""
    modes = as_object(config.get("mode"))
    locked = {name: as_object(modes.get(name)) | {"permission": {"**": "deny"}} for name in _MODES}
    return config | {
        "mode": modes | locked,
        "plugin": [*config.get("plugin", ()), _PLUGIN.as_uri()],
    }


def _check_server_names(setup: SessionSetup) -> None:
    for server in setup.mcp_servers:
        if not re.fullmatch(r"[A-Za-z0-9-]+", server["name"]):
            raise ACPAgentCapabilityError(
                f"Rules could not tell the tools of the MCP server {server['name']!r} from "
                "another's. Name it with letters, digits and `-` only."
            )


def _check_folder(cwd: Path, home: Path) -> None:
    for folder in (cwd, *cwd.parents):
        if folder != home and (code := next(_code_in(folder), None)):
            raise needs_trust(f"It may run code through {code}, and cannot be told not to")
        # A `.git` that is no repository would not stop its search.
        if (folder / ".git" / "HEAD").is_file() and (folder / ".git" / "objects").is_dir():
            return


def _code_in(folder: Path) -> Iterator[Path]:
    own = folder / ".opencode"
    yield from (path for path in (own / "plugin", own / "plugins") if path.exists())
    for path in (place / f"opencode.{end}" for place in (folder, own) for end in ("json", "jsonc")):
        if path.is_file() and _ACTIVE_SETTINGS.search(path.read_bytes()):
            yield path
