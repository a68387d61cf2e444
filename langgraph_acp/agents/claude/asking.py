"""The settings that make Claude ask. An `ask` rule overrides any allow rule."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ...permissions.policy import PermissionRequest, PermissionRule
from ...permissions.special_files import SETTINGS
from ...protocol.values import JSONObject, as_object, as_text, dig
from ..provider import SessionSetup
from .account import claude_home
from .searches import hook_for

_SHELLS = ("Bash", "PowerShell")
# Each tool with its kind. Some are on offer only with certain accounts, servers or plugins.
_ACTING = {
    **dict.fromkeys((*_SHELLS, "Monitor"), "execute"),
    **dict.fromkeys(("Edit", "Write", "NotebookEdit"), "edit"),
    **dict.fromkeys(("WebFetch", "WebSearch"), "fetch"),
    **dict.fromkeys(("mcp__*", "EnterWorktree", "ExitWorktree", "Workflow"), "other"),
    **dict.fromkeys(("CronCreate", "CronDelete", "RemoteTrigger", "Artifact"), "other"),
    **dict.fromkeys(("SendMessage", "PushNotification", "SendFeedback", "Projects"), "other"),
}
_READING = (
    *("Read", "Grep", "Glob", "LSP", "ListAgents"),
    *("ListMcpResourcesTool", "ReadMcpResourceTool", "ReadMcpResourceDirTool"),
)
# These touch only the session, so they ask only where a rule names them.
_HARMLESS = {
    **dict.fromkeys(("Agent", "TodoWrite", "ReportFindings"), "think"),
    **dict.fromkeys(("TaskCreate", "TaskUpdate", "TaskList", "TaskGet"), "think"),
    **dict.fromkeys(("Skill", "ToolSearch", "TaskStop", "CronList", "ScheduleWakeup"), "other"),
    "EnterPlanMode": "switch_mode",
}


@dataclass(frozen=True)
class Settings:
    """What matters here of some settings files."""

    files: tuple[JSONObject, ...]

    @classmethod
    def of_user(cls, env: Mapping[str, str]) -> Self:
        return cls.of_files(claude_home(env) / "settings.json")

    @classmethod
    def of_folder(cls, setup: SessionSetup) -> Self:
        names = ("settings.json", "settings.local.json") if setup.trust_workspace else ()
        return cls.of_files(*(Path(setup.cwd, ".claude", name) for name in names))

    @classmethod
    def of_files(cls, *paths: Path) -> Self:
        return cls(tuple(map(_read, paths)))

    @property
    def may_hook_start(self) -> bool:
        """Whether a hook, perhaps a plugin's, may add to what a new session is told."""
        plugins = (on for f in self.files for on in as_object(f.get("enabledPlugins")).values())
        return any(plugins) or any(dig(file, "hooks", "SessionStart") for file in self.files)

    @property
    def allowed(self) -> set[str]:
        lists = (dig(file, "permissions", "allow") for file in self.files)
        return {as_text(r) for rules in lists if isinstance(rules, list) for r in rules} - {""}

    @property
    def env(self) -> JSONObject:
        return {k: v for file in self.files for k, v in as_object(file.get("env")).items()}

    @property
    def stop_hooks(self) -> bool:
        return any(file.get("disableAllHooks") for file in self.files)


def permissions(
    setup: SessionSetup, users: Settings, folders: Settings
) -> tuple[JSONObject, list[JSONObject]]:
    """Rules and hooks to ask for all but what a trusted folder allows and no rule could stop.

    The user's own allow rules never count.
    """
    limits = [rule for rule in setup.rules if rule.action != "allow"]
    allowed, named = folders.allowed, set(map(_tool_of, folders.allowed))
    freed = {
        tool
        for tool, kind in _ACTING.items()
        if tool in named and not any(_could_bind(rule, tool, kind) for rule in limits)
    }
    if setup.is_planning:
        freed.clear()
    if (users.stop_hooks or folders.stop_hooks) and not setup.may_stop_asking:
        freed -= set(_SHELLS)
    ask = [tool for tool in _ACTING if tool not in freed]
    ask += [
        "Agent(isolation:*)",
        *sorted(r for r in users.allowed - allowed if _tool_of(r) in freed),
    ]
    hooks = []
    if not setup.may_stop_asking:
        ask += _READING
        ask += (t for t, kind in _HARMLESS.items() if any(_could_bind(r, t, kind) for r in limits))
        if freed & {"Edit", "Write", "NotebookEdit"}:
            ask += (f"Edit(//**/{name})" for name in sorted(SETTINGS))
        hooks += [hook_for(s, setup, allowed=_commands(s, allowed)) for s in _SHELLS if s in freed]
    # It ignores the folder's rules where nobody has accepted its own trust dialog.
    return {"ask": ask, "allow": sorted(allowed)}, hooks


def _could_bind(rule: PermissionRule, tool: str, kind: str) -> bool:
    """Whether some call of the tool could meet a deny or ask rule."""
    has_paths = kind == "edit" or tool in ("Workflow", "EnterWorktree")
    if (rule.command and kind != "execute") or (rule.paths and not has_paths):
        return False
    may_name_mcp = any(re.match(r"mcp|.*[*?[]", glob) for glob in rule.listed("tool"))
    tools = None if tool == "mcp__*" and may_name_mcp else rule.tool
    any_call = PermissionRequest(kind=kind, tool=tool, cwd="")
    return PermissionRule("deny", kind=rule.kind, tool=tools).matches(any_call)


def _commands(shell: str, rules: Iterable[str]) -> list[str]:
    """The commands that allow rules name, as regular expressions. `ls:*` is `ls *`, or `ls`."""
    globs = (rule[len(shell) + 1 : -1] or "*" for rule in sorted(rules) if _tool_of(rule) == shell)
    return [
        ".*".join(map(re.escape, start.split("*"))) + ("( .*)?" if start != glob else "")
        for glob in globs
        for start in [re.sub(r"[: ]\*$", "", glob)]
    ]


def _read(settings: Path) -> JSONObject:
    try:
        return as_object(json.loads(settings.read_bytes()))
    except (OSError, ValueError):  # Claude skips such a file too
        return {}


def _tool_of(rule: str) -> str:
    return "mcp__*" if rule.startswith("mcp__") else rule.partition("(")[0]
