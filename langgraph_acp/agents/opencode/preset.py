"""OpenCode. A plugin makes it ask, about reads and searches too.

Nothing stops it from running a folder's plugins, so an untrusted folder that has any is refused.
"""

import json
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from ...errors import ACPAgentCapabilityError
from ...protocol.tool_calls import ToolCall
from ...protocol.values import JSONObject, as_object, dig
from ..environment import json_variable
from ..instructions import needs_trust, read_instructions
from ..own_folder import home_folder, own_folder
from ..plugin_guard import check_tool_names, guard_variables, without_listing_time
from ..provider import Launch, SessionSetup
from ..stdio_provider import StdioACPProvider
from .calls import RENAMED, read_call
from .replies import OpenCodeReplies
from .sandbox import OpenCodeInSandbox
from .sessions import OpenCodeSessions

_PLUGIN = Path(__file__).with_name("plugin.mjs")
_MODES = ("build", "plan")
# Inherited for the model's sake, so its commands do not get them.
_ACCOUNT = (
    *("OPENCODE_API_KEY", "OPENCODE_AUTH_CONTENT", "OPENROUTER_API_KEY", "ANTHROPIC_API_KEY"),
    *("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "*_BASE_URL"),
)
# Settings that load code or fetch a repository, and the escapes that could spell them.
_ACTIVE_SETTINGS = re.compile(rb'"(plugins?|providers?|references?|skills)"|\\u00[67]')


@dataclass(frozen=True, kw_only=True)
class OpenCode(OpenCodeReplies, OpenCodeSessions, OpenCodeInSandbox, StdioACPProvider):
    name: str = "opencode"
    command: Sequence[str] = ("opencode", "acp")
    inherit_env: Sequence[str] = (
        *_ACCOUNT,
        *("OPENCODE_CONFIG*", "OPENCODE_DISABLE_*", "OPENCODE_MODELS_*"),
        *("NPM_CONFIG_OFFLINE", "NPM_CONFIG_REGISTRY"),  # it installs packages of its own
    )

    npm_package = "opencode-ai@1.19.5"
    sign_in = "Run `opencode auth login`, or pass your model provider's key through `env=`."
    asking_modes = _MODES
    late_input_period = 2.0
    filters_searches = True

    def launch(self, setup: SessionSetup) -> Launch:
        launch = super().launch(setup)
        _check_server_names(setup)
        check_tool_names(setup, RENAMED)
        password = secrets.token_urlsafe()  # it serves HTTP on loopback, else to any local user
        env = {**launch.env, "OPENCODE_SERVER_PASSWORD": password}
        env |= guard_variables(setup, {"todowrite": "think"})
        account = [name for name in env if any(fnmatchcase(name.upper(), p) for p in _ACCOUNT)]
        inherited = [name for name in account if name not in {**self.env, **setup.env}]
        env["LANGGRAPH_ACP_ACCOUNT"] = json.dumps(inherited)
        config = _with_plugin(json_variable(env, "OPENCODE_CONFIG_CONTENT"))
        if not setup.trust_workspace:
            _check_folder(Path(setup.cwd), home_folder(env))
            env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
            config |= {"formatter": False, "lsp": False}  # these run the folder's own programs
            read_instructions(setup.cwd, "AGENTS.md", "CLAUDE.md")  # it garbles what is not UTF-8
        return replace(
            launch,
            cwd=str(own_folder(env, "empty")),
            env=env | {"OPENCODE_CONFIG_CONTENT": json.dumps(config)},
            secrets=launch.secrets | {password},
            has_system_prompt=bool(setup.short_system_prompt),
        )

    def has_credentials(self, launch: Launch, models: Sequence[str]) -> bool | None:
        # With no sign-in it still opens a session, and offers only its makers' free models.
        if not all(model.startswith("opencode/") for model in models):
            return True
        file = self.sign_in_file(launch.env)
        return False if file and not file.exists() else None

    def lasting_variables(self, env: Mapping[str, str]) -> Mapping[str, str]:
        return without_listing_time(env) | {"OPENCODE_SERVER_PASSWORD": ""}

    def takes(self, block: JSONObject, offered: frozenset[str]) -> bool:
        # For most models it sends a note in place of a file that is not text.
        return dig(block, "resource", "blob") is None and super().takes(block, offered)

    def read_call(self, fields: JSONObject) -> ToolCall:
        return read_call(fields)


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
