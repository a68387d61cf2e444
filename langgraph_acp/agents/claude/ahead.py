"""What Claude takes in when a session opens, which a spare must therefore have up to date."""

import datetime
import os
from collections.abc import Mapping
from pathlib import Path

from ...permissions.git_objects import objects_folder
from ...permissions.special_files import ask_git
from ...protocol.values import as_text, dig
from ..instructions import project_folders
from ..own_folder import home_folder
from ..provider import SessionSetup
from ..stamps import MOST_FILES, at_and_above, expanded, stamp, stamps
from .account import claude_home
from .asking import Settings

_MANAGED = (Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode"))
_IN_SETTINGS_FOLDER = (
    *("settings.json", "settings.local.json", "CLAUDE.md", "AGENTS.md", "rules"),
    *("agents", "commands", "skills", "output-styles"),
)
_IN_A_FOLDER = (
    *("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".mcp.json"),
    *(f".claude/{name}" for name in _IN_SETTINGS_FOLDER),
)


def seen_by_new_session(setup: SessionSetup, env: Mapping[str, str]) -> object:
    """`None` where it runs code whose output goes to the model, or there are too many files."""
    home, folders = claude_home(env), (setup.cwd, *setup.additional_dirs)
    managed = (folder / "managed-settings.json" for folder in _MANAGED)
    settings = Settings.of_user(env), Settings.of_folder(setup), Settings.of_files(*managed)
    if any(each.may_hook_start for each in settings):
        return None
    root = project_folders(setup.cwd)[0]
    memories = (dig(file, "autoMemoryDirectory") for each in settings for file in each.files)
    places = [
        *at_and_above([*folders, _main_checkout(root)], _IN_A_FOLDER),
        *(home / name for name in _IN_SETTINGS_FOLDER),
        *home.glob("projects/*/memory/MEMORY.md"),
        *(Path(expanded(as_text(folder), env), "MEMORY.md") for folder in memories if folder),
        *_MANAGED,
    ]
    files, repository = stamps(places, env), _repository(root)
    if files is None or repository is None:
        return None
    return files, repository, _registered(setup, env), datetime.date.today()


def _main_checkout(root: Path) -> str:
    """In a linked worktree, it also takes the skills and subagents from there."""
    return str(Path(os.path.normpath(objects_folder(root / ".git"))).parent.parent)


def _repository(root: Path) -> object:
    """Its prompt has git's user, branch and last commits, and the status, which may run filters."""
    if not (root / ".git").exists():
        return ()
    listed = ask_git(root, "ls-files", "-z", "--stage", "--others", "--exclude-standard")
    if listed is None or listed.count(b"\0") > MOST_FILES:
        return None
    names = (os.fsdecode(line.split(b"\t", 1)[-1]) for line in listed.split(b"\0") if line)
    head = ask_git(root, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
    head = head or ask_git(root, "symbolic-ref", "HEAD")  # it has no commit yet
    user = ask_git(root, "config", "user.name")
    return listed, head, user, [stamp(os.path.join(root, name)) for name in names]


def _registered(setup: SessionSetup, env: Mapping[str, str]) -> object:
    """The account and the MCP servers, from a file that it writes to at every start."""
    path = Path(env.get("CLAUDE_CONFIG_DIR") or home_folder(env), ".claude.json")
    [state] = Settings.of_files(path).files
    projects = (dig(state, "projects", str(folder)) for folder in project_folders(setup.cwd))
    servers = [dig(each, "mcpServers") or None for each in (state, *projects)]
    return dig(state, "oauthAccount", "accountUuid"), servers
