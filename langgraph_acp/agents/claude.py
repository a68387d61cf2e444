"""Claude, through its ACP adapter. Once set to ask, it still reads files in `cwd` unasked."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..protocol.tool_calls import ToolCall
from ..protocol.values import JSONObject, as_text, dig
from .instructions import instruction_file, project_folders, read_files
from .own_folder import home_folder
from .provider import (
    COMMON_IMAGES,
    ZERO_WIDTH_SPACE,
    Ending,
    Launch,
    SessionSetup,
    is_uncommon_image,
)
from .stdio_provider import StdioACPProvider

# The tools that can change something. An `ask` rule overrides any allow rule.
_ASKS = (
    *("Bash", "PowerShell", "Monitor", "Edit", "Write", "NotebookEdit", "WebFetch", "mcp__*"),
    *("Agent(isolation:*)", "EnterWorktree", "ExitWorktree", "Workflow", "SendMessage"),
    *("CronCreate", "CronDelete", "RemoteTrigger", "Artifact", "PushNotification"),
)
# Sign-in, network and limits. Among its hundreds of other variables, some stop it asking.
_CLAUDE_CODE_VARIABLES = (
    *("OAUTH_TOKEN", "USE_BEDROCK", "USE_VERTEX", "USE_FOUNDRY", "USE_MANTLE", "SKIP_*_AUTH"),
    *("CLIENT_CERT", "CLIENT_KEY", "CLIENT_KEY_PASSPHRASE", "CERT_STORE", "API_KEY_HELPER_TTL_MS"),
    *("DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_EXPERIMENTAL_BETAS", "MAX_*", "SUBAGENT_MODEL"),
    "EXECUTABLE",
)
_BINARY_FILES = (*COMMON_IMAGES, "application/pdf")
_TEXT_FILES = ("application/typescript", "application/x-yaml", "application/sql")
_A_DAY_IN_MS = "86400000"


@dataclass(frozen=True, kw_only=True)
class Claude(StdioACPProvider):
    name: str = "claude"
    command: Sequence[str] = ("claude-agent-acp",)
    inherit_env: Sequence[str] = (
        *("ANTHROPIC_*", "CLAUDE_CONFIG_DIR"),
        *(f"CLAUDE_CODE_{name}" for name in _CLAUDE_CODE_VARIABLES),
    )

    npm_package = "@agentclientprotocol/claude-agent-acp@0.117.1"
    sign_in = "Set ANTHROPIC_API_KEY, or run `claude` once and sign in with /login."
    asking_modes = ("default", "plan")

    def launch(self, setup: SessionSetup) -> Launch:
        launch = super().launch(setup)
        options: JSONObject = {
            "settings": {
                "permissions": _permissions(setup, launch.env),
                "sandbox": {"autoAllowBashIfSandboxed": False},
            },
            "verbatimPrompts": _is_verbatim(setup),
            # Else a kill soon after a turn loses the session.
            "env": {"CLAUDE_CODE_EAGER_FLUSH": "1"},
        }
        if not setup.trust_workspace:
            options["settingSources"] = ["user"]
        patience = dict.fromkeys(
            ("MCP_TOOL_TIMEOUT", "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT"), _A_DAY_IN_MS
        )
        return replace(
            launch,
            env={**patience, **launch.env},
            instructions=None if setup.trust_workspace else _dropped_instructions(setup.cwd),
            session_params={
                "configOptions": [{"configId": "mode", "value": "default"}],
                "_meta": {"claudeCode": {"options": options}},
            },
        )

    def takes(self, block: JSONObject, offered: frozenset[str]) -> bool:
        if is_uncommon_image(block):
            return False
        if dig(block, "resource", "blob") is not None:  # the adapter drops any other without a word
            return dig(block, "resource", "mimeType") in (*_BINARY_FILES, *_TEXT_FILES)
        return super().takes(block, offered)

    def read_call(self, fields: JSONObject) -> ToolCall:
        call = super().read_call(fields)
        if call.name == "Monitor":
            return replace(call, kind="execute", command=as_text(call.args.get("command")) or None)
        # A subagent counts as thinking, but one with a worktree changes the repository.
        return replace(call, kind="other") if call.args.get("isolation") else call

    def as_text(self, text: str, setup: SessionSetup) -> str:
        if not _is_verbatim(setup):
            text = re.sub(r"(?<![\w.])@", f"{ZERO_WIDTH_SPACE}@", text)
        return super().as_text(text, setup)

    def read_ending(self, result: JSONObject, annotated: Sequence[JSONObject], text: str) -> Ending:
        models = [as_text(dig(update, "_meta", "_claude/model")) for update in annotated]
        model = next(filter(None, reversed(models)), None)
        return replace(super().read_ending(result, annotated, text), model=model)


def _is_verbatim(setup: SessionSetup) -> bool:
    """Whether to switch off commands and `@path`, which sends any file to the model unasked."""
    return not re.search(r"\A\s*/|(?<!\S)@", setup.authors_prompt or "")


def _dropped_instructions(cwd: str) -> str | None:
    """The folder's instruction files and their imports. Claude would follow a link to any file."""
    names = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
    found = (instruction_file(folder, name) for folder in project_folders(cwd) for name in names)
    files = [path for path in found if path]
    imports = [
        instruction_file(cwd, os.path.join(path.parent, name))
        for path in files
        for name in re.findall(r"(?<!\S)@(\S+)", read_files([path]) or "")
    ]
    return read_files([*files, *imports])


def _permissions(setup: SessionSetup, env: Mapping[str, str]) -> JSONObject:
    """Ask for all but what a trusted folder allows. The user's own allow rules never count."""
    if not setup.trust_workspace:
        return {"ask": list(_ASKS)}
    folder = Path(setup.cwd, ".claude")
    allowed = _allow_rules(folder / "settings.json") | _allow_rules(folder / "settings.local.json")
    home = env.get("CLAUDE_CONFIG_DIR") or home_folder(env) / ".claude"
    users = _allow_rules(Path(home, "settings.json")) - allowed
    freed = set(map(_tool_of, allowed)) & set(map(_tool_of, _ASKS)) - {"Agent"}
    kept = [rule for rule in _ASKS if _tool_of(rule) not in freed]
    overruled = sorted(rule for rule in users if _tool_of(rule) in freed)
    # It ignores the folder's rules where nobody has accepted its own trust dialog.
    return {"ask": [*kept, *overruled], "allow": sorted(allowed)}


def _allow_rules(settings: Path) -> set[str]:
    try:
        rules = dig(json.loads(settings.read_bytes()), "permissions", "allow")
    except (OSError, ValueError):  # Claude skips such a file too
        return set()
    return set(filter(None, map(as_text, rules))) if isinstance(rules, list) else set()


def _tool_of(rule: str) -> str:
    return "mcp__*" if rule.startswith("mcp__") else rule.partition("(")[0]
