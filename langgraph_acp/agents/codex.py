"""Codex, through its ACP adapter. It runs commands unasked, in a sandbox that cannot write."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import ACPAgentCapabilityError, ACPOptionError
from ..protocol.connection import RPCError
from ..protocol.tool_calls import ToolCall
from ..protocol.values import JSONObject, as_object, dig, objects_in
from .environment import json_variable
from .instructions import read_instructions
from .own_folder import home_folder
from .provider import Ending, Fault, Launch, SessionSetup, is_uncommon_image
from .stdio_provider import StdioACPProvider

_KEY_PROVIDER = "langgraph-acp"
_RESTRICTS = re.compile(r"""\bdecision\s*=\s*["'](prompt|forbidden)["']""")


@dataclass(frozen=True, kw_only=True)
class Codex(StdioACPProvider):
    name: str = "codex"
    command: Sequence[str] = ("codex-acp",)
    inherit_env: Sequence[str] = ("OPENAI_*", "CODEX_HOME", "CODEX_API_KEY")

    npm_package = "@agentclientprotocol/codex-acp@2.14.1"
    sign_in = "Set OPENAI_API_KEY, or run `codex login`."
    asking_modes = ("read-only",)
    locks_sessions = True

    def launch(self, setup: SessionSetup) -> Launch:
        launch = super().launch(setup)
        env = {**launch.env, "INITIAL_AGENT_MODE": "read-only"}
        config = json_variable(env, "CODEX_CONFIG")
        config["thread_unload_delay_secs"] = 0  # so that close frees the lock at once
        # A snapshot copies every variable, keys too, to a file that any user may read.
        config["features"] = as_object(config.get("features")) | {"shell_snapshot": False}
        instructions = None
        if not setup.trust_workspace:
            folders = (setup.cwd, *setup.additional_dirs)
            config["projects"] = {folder: {"trust_level": "untrusted"} for folder in folders}
            instructions = read_instructions(setup.cwd, "AGENTS.override.md", "AGENTS.md")
        if not setup.may_stop_asking:
            _refuse_standing_approvals(_home(env))
        if provider := _provider_for_key(env):
            env["MODEL_PROVIDER"] = _KEY_PROVIDER
            config["model_providers"] = {_KEY_PROVIDER: provider}
        return replace(
            launch,
            env=env | {"CODEX_CONFIG": json.dumps(config)},
            instructions=instructions,
            # Else the first prompt misses a slow server. Codex gives one up after 30 s.
            session_params={"_meta": {"mcpStartupAwaitTimeoutMs": 60_000}},
            # Else a second thread reads the prompt to name the session, with none of our settings.
            session_title="LangGraph",
        )

    def read_call(self, fields: JSONObject) -> ToolCall:
        call = super().read_call(fields)
        if dig(fields, "_meta", "is_mcp_tool_call"):
            name = f"mcp__{call.args.get('server')}__{call.args.get('tool')}"
            args = as_object(call.args.get("arguments"))
            return replace(call, name=name, kind="other", args=args, command=None)
        # Its tools' names come only once they have run.
        if call.kind == "edit":
            kind, *others = _patch_kinds(call, fields)
            return replace(call, name="apply_patch", kind=kind, other_kinds=tuple(others))
        return replace(call, name="exec_command") if call.kind == "execute" else call

    def takes(self, block: JSONObject, offered: frozenset[str]) -> bool:
        # The model would get a binary file as base64 text, and a placeholder for any other image.
        is_binary = dig(block, "resource", "blob") is not None
        return not (is_uncommon_image(block) or is_binary) and super().takes(block, offered)

    def read_ending(self, result: JSONObject, annotated: Sequence[JSONObject], text: str) -> Ending:
        statuses = [dig(update, "_meta", "codex", "threadStatus", "type") for update in annotated]
        if "systemError" in statuses:
            return Ending(failure=text or "system error")
        return super().read_ending(result, annotated, text)

    def diagnose(self, error: RPCError) -> Fault:
        return "gone" if "no rollout found" in str(error) else super().diagnose(error)


def _patch_kinds(call: ToolCall, fields: JSONObject) -> list[str]:
    """What a patch does, the gravest first. Codex calls all of it an edit."""
    changes = {dig(diff, "_meta", "kind") for diff in objects_in(fields.get("content"))}
    kinds = ["delete"] if "delete" in changes else []
    # A path with no diff is a move's source, or a file too large to show what becomes of it.
    if call.diffs and set(call.paths) - {diff["path"] for diff in call.diffs}:
        kinds.append("move")
    return kinds if changes == {"delete"} else [*kinds, "edit"]


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or home_folder(env) / ".codex")


def _refuse_standing_approvals(home: Path) -> None:
    """What the user's own rules allow runs outside the sandbox, and no setting turns them off."""
    for path in sorted(home.glob("rules/*.rules")):
        text = re.sub(r"(?m)^\s*#.*", "", path.read_text("utf-8", "replace"))
        # A rule with no decision allows.
        if not all(map(_RESTRICTS.search, re.split(r"\bprefix_rule\s*\(", text)[1:])):
            raise ACPAgentCapabilityError(
                f"It would run the commands that {path} allows without asking. Give it a home of "
                'its own with env={"CODEX_HOME": ...}, remove those rules, or pass '
                'permissions="allow".'
            )


def _provider_for_key(env: Mapping[str, str]) -> JSONObject | None:
    """A key alone is no sign-in, and `authenticate` would write it to disk. A provider takes it."""
    key = next((name for name in ("CODEX_API_KEY", "OPENAI_API_KEY") if env.get(name)), None)
    home = _home(env)
    if not key or "MODEL_PROVIDER" in env or (home / "auth.json").exists():
        return None
    if (config := home / "config.toml").exists():
        try:
            if "model_provider" in tomllib.loads(config.read_text("utf-8-sig")):
                return None
        except ValueError as error:
            raise ACPOptionError(f"{config} is not valid TOML: {error}. Correct it.") from None
    url = env.get("OPENAI_BASE_URL", "https://api.openai.com/v1")
    return {"name": "OpenAI", "base_url": url, "env_key": key, "wire_api": "responses"}
