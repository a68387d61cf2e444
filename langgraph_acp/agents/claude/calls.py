"""Claude's tool calls, with the kinds and paths that its adapter leaves out."""

import os
import re
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePath

from ...protocol.tool_calls import ToolCall
from ...protocol.values import as_text
from .hook import trimmed
from .searches import without_filter

_WILDCARD = re.compile(r"[*?[{]")
# Where it puts output that is long or comes late, under names that only that session was told.
_SAVED_OUTPUT = re.compile(
    r".*/(projects|claude-\d+)/-[\w-]*/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"/(tool-results|tasks|subagents)/[\w-]+\.(txt|jsonl?|output)"
)


def completed(call: ToolCall) -> ToolCall:
    def given(name: str) -> str:
        return as_text(call.args.get(name))

    match call.name:
        case "Read":
            return _freeing_output(call)
        case "Grep":
            # It shows nothing that the host has to look for, once the hook has been at it.
            call, is_filtered = without_filter(call)
            place = trimmed(given("path") or given("file_path")) or "."
            return _freeing_output(replace(call, paths=(place,), shows_contents=not is_filtered))
        case "Glob":
            folder = _listed_folder(trimmed(given("path")) or ".", trimmed(given("pattern")))
            return replace(call, paths=(folder,), shows_contents=False)
        case "LSP":
            return replace(call, kind="read", paths=_some(given("filePath")))
        case "Edit":
            return replace(call, replaces_all=call.args.get("replace_all") in (True, "true"))
        case "NotebookEdit":
            return replace(call, kind="edit", paths=_some(given("notebook_path")))
        case "Monitor" if call.args.get("ws") and not given("command"):
            return replace(call, kind="fetch")
        case "Monitor":
            return replace(call, kind="execute", command=given("command") or None)
        case "ExitPlanMode":
            return replace(call, plan=given("plan") or None)
        case "Workflow":
            return replace(call, paths=_some(given("scriptPath")))
        case "EnterWorktree":
            return replace(call, paths=_some(given("path")))
        case "Agent" if given("isolation"):  # a worktree changes the repository
            return replace(call, kind="other")
        case name if "McpResource" in name and not name.startswith("mcp__") and given("server"):
            return replace(call, name=f"mcp__{given('server')}__{name}")
        case _:
            return call


def _some(path: str) -> tuple[str, ...]:
    return (trimmed(path),) if path else ()


def _freeing_output(call: ToolCall) -> ToolCall:
    """Reading the rest of a call's output is as free as listing `cwd`."""
    is_output = call.paths and all(
        _SAVED_OUTPUT.fullmatch(path) and _SAVED_OUTPUT.fullmatch(os.path.realpath(path))
        for path in call.paths
    )
    return replace(call, paths=(".",), shows_contents=False) if is_output else call


def _listed_folder(folder: str, pattern: str) -> str:
    """A pattern's plain start can lead anywhere. From a wildcard on, it only filters."""
    start = takewhile(lambda part: not _WILDCARD.search(part), PurePath(pattern).parts)
    return str(PurePath("" if pattern.startswith("~") else folder, *start))
