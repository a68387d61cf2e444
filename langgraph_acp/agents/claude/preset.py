"""Claude, through its ACP adapter. It is made to ask about every read, for the host to judge."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...protocol.tool_calls import ToolCall
from ...protocol.values import JSONObject, as_text, dig
from ..provider import (
    COMMON_IMAGES,
    ZERO_WIDTH_SPACE,
    Launch,
    SessionSetup,
    is_uncommon_image,
)
from ..reach import SecretFiles, secret_files
from ..stdio_provider import StdioACPProvider
from .account import INHERITED, claude_home, cloud_variables, clouds_in, hiding_keys
from .ahead import seen_by_new_session
from .asking import Settings, permissions
from .calls import completed
from .instructions import check_encoding, excluded_instructions
from .replies import ClaudeReplies
from .sandbox import ClaudeInSandbox
from .searches import search_hook
from .sessions import ClaudeSessions

_BINARY_FILES = (*COMMON_IMAGES, "application/pdf")
_TEXT_FILES = ("application/typescript", "application/x-yaml", "application/sql")
_A_DAY_IN_MS = "86400000"


@dataclass(frozen=True, kw_only=True)
class Claude(ClaudeReplies, ClaudeSessions, ClaudeInSandbox, StdioACPProvider):
    name: str = "claude"
    command: Sequence[str] = ("claude-agent-acp",)
    inherit_env: Sequence[str] = INHERITED

    npm_package = "@agentclientprotocol/claude-agent-acp@0.117.1"
    sign_in = "Set ANTHROPIC_API_KEY, or run `claude` once and sign in with /login."
    asking_modes = ("default", "plan")
    late_input_period = 2.0

    def launch(self, setup: SessionSetup) -> Launch:
        launch = super().launch(setup)
        users, folders = Settings.of_user(launch.env), Settings.of_folder(setup)
        clouds = clouds_in({**launch.env, **users.env, **folders.env})
        if clouds and self.inherit_env:
            given = [name for name, value in {**self.env, **setup.env}.items() if value is not None]
            inherited = (*self.inherit_env, *cloud_variables(clouds, given))
            launch = StdioACPProvider.launch(replace(self, inherit_env=inherited), setup)
        options: JSONObject = {
            "settings": _settings(setup, users, folders),
            "allowedTools": ["Grep", "Glob"],  # else it has neither
            "verbatimPrompts": _is_verbatim(setup),
            "env": _switches(setup) | hiding_keys(clouds, launch.env),
        }
        if setup.cost_left is not None:
            options["maxBudgetUsd"] = setup.cost_left
        if not setup.trust_workspace:
            check_encoding(setup.cwd)
            options |= _distrust(setup)
        patience = dict.fromkeys(
            ("MCP_TOOL_TIMEOUT", "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT"), _A_DAY_IN_MS
        )
        return replace(
            launch,
            env={**patience, **launch.env},
            session_params={
                "configOptions": [{"configId": "mode", "value": "default"}],
                "_meta": {"claudeCode": {"options": options}},
                # It would take skills, agents and plugins from them. Its settings name them.
                **({} if setup.trust_workspace else {"additionalDirectories": []}),
            },
        )

    def fixed_at_start(self, setup: SessionSetup) -> object:
        # A checkout may bring a `CLAUDE.md` that is a link out of the project.
        return None if setup.may_stop_asking else excluded_instructions(setup, SecretFiles())

    def read_at_start(self, setup: SessionSetup, launch: Launch) -> list[Path]:
        plugins = claude_home(launch.env) / "plugins"  # it writes there at every start
        return [path for path in super().read_at_start(setup, launch) if path != plugins]

    def seen_by_new_session(self, setup: SessionSetup, launch: Launch) -> object:
        return seen_by_new_session(setup, launch.env)

    def takes(self, block: JSONObject, offered: frozenset[str]) -> bool:
        if is_uncommon_image(block):
            return False
        if dig(block, "resource", "blob") is not None:  # the adapter drops any other without a word
            return dig(block, "resource", "mimeType") in (*_BINARY_FILES, *_TEXT_FILES)
        return super().takes(block, offered)

    def lacks_input(self, call: ToolCall) -> bool:
        return call.name == "ExitPlanMode" and not call.plan

    def read_call(self, fields: JSONObject) -> ToolCall:
        parent = as_text(dig(fields, "_meta", "claudeCode", "parentToolUseId")) or None
        return completed(replace(super().read_call(fields), parent_id=parent))

    def plan_folder(self, env: Mapping[str, str]) -> str | None:
        return str(claude_home(env) / "plans")

    def can_keep_process(self, running: SessionSetup, wanted: SessionSetup) -> bool:
        # It takes a budget only when it starts.
        has_budget = running.cost_left is not None or wanted.cost_left is not None
        return not has_budget and super().can_keep_process(running, wanted)

    def as_text(self, text: str, setup: SessionSetup) -> str:
        if not _is_verbatim(setup):
            text = re.sub(r"(?<![\w.])@", f"{ZERO_WIDTH_SPACE}@", text)
        return super().as_text(text, setup)


def _is_verbatim(setup: SessionSetup) -> bool:
    """Whether to switch off commands and `@path`, which sends any file to the model unasked."""
    return not re.search(r"\A\s*/|(?<!\S)@", setup.authors_prompt or "")


def _settings(setup: SessionSetup, users: Settings, folders: Settings) -> JSONObject:
    rules, hooks = permissions(setup, users, folders)
    hidden = secret_files(replace(setup, may_stop_asking=False))  # never instructions, even then
    if not setup.may_stop_asking:
        hooks.append(search_hook(setup, hidden))
        if not _is_verbatim(setup):  # these can bring in text whose `@path` would count
            rules["ask"] += ["Skill", "ScheduleWakeup"]
    if setup.additional_dirs and not setup.trust_workspace:
        rules["additionalDirectories"] = list(setup.additional_dirs)
    return {
        "permissions": rules,
        "hooks": {"PreToolUse": hooks},
        "sandbox": {"autoAllowBashIfSandboxed": False},
        "claudeMdExcludes": excluded_instructions(setup, hidden),
    }


def _switches(setup: SessionSetup) -> dict[str, str]:
    names = [
        "CLAUDE_CODE_EAGER_FLUSH",  # else a kill soon after a turn loses the session
        "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR",  # else one `cd` moves all later calls, unseen
    ]
    if _is_verbatim(setup) and not setup.may_stop_asking:
        names.append("CLAUDE_CODE_DISABLE_FILE_MENTIONS")  # a skill's `@path` would be read unasked
    return dict.fromkeys(names, "1")


def _distrust(setup: SessionSetup) -> JSONObject:
    """Let it load the folder's instructions, and look for all else where no project lies."""
    root = os.path.abspath(os.sep)
    if setup.cwd == root:
        return {"settingSources": ["user"]}
    # As a flag, which stops a release that lacks it. An unknown option would be dropped in silence.
    return {"extraArgs": {"project-config-root": root}}
