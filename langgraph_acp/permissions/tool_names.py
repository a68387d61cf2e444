"""The names that agents have for the same tool, so that a deny or ask rule binds each. No I/O."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

_ALIKE = (
    {"bash", "powershell", "shell", "exec_command", "run_shell_command"},
    {"read", "read_file"},
    {"grep", "grep_search"},
    {"write", "write_file"},
    {"edit", "replace"},
    {"webfetch", "web_fetch"},
    {"websearch", "web_search", "google_web_search"},
    {"agent", "task", "subagent", "spawn_agent"},
    {"skill", "activate_skill"},
)
# These do the work of other tools, which do not all do theirs.
_STANDS_IN_FOR = {
    "apply_patch": {"write", "edit"},
    "monitor": {"bash"},
    "subagent_fork": {"subagent"},
}


def may_name(globs: Iterable[str], tool: str) -> bool:
    """Whether one of the globs matches the tool's name, or another agent's name for it."""
    names = {_plain(tool), *_STANDS_IN_FOR.get(_plain(tool), ())}
    names = names.union(*(alike for alike in _ALIKE if alike & names))
    return any(fnmatchcase(name, _plain(glob)) for glob in globs for name in names)


def _plain(tool: str) -> str:
    # Agents replace some punctuation in the names of MCP servers and tools.
    return re.sub(r"[-. ](?![^\[]*\])", "_", tool.casefold())
