"""The files that a wildcard never reaches: secrets, and settings that make a program run code."""

import os
import subprocess
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path, PurePath

from .git_objects import new_objects_aside

SERVER_STATE = ".langgraph_api"  # every thread of the dev server
SECRET_GLOBS = ("**/.env", "**/.env.*", f"**/{SERVER_STATE}")
SETTINGS = frozenset(
    {
        *(".git", ".gitconfig", ".husky", ".githooks", ".envrc", ".vscode", ".cursor"),
        *(".agents", ".claude", ".claude.json", ".codex", ".dsh", ".gemini", ".qwen"),
        *(".opencode", "opencode.json", "opencode.jsonc", ".mcp.json"),
        *(".pre-commit-config.yaml", "lefthook.yml"),
    }
)
KERNEL_FOLDERS = frozenset(map(PurePath, ("/proc", "/sys", "/dev", "/run")))
_GIT_SECONDS = 10


def is_env_name(name: str) -> bool:
    return f"{name.casefold()}.".startswith(".env.")


def is_secret(place: PurePath) -> bool:
    """Whether it is the dev server's state, or an untracked `.env` or `.env.*` file."""
    if SERVER_STATE in map(str.casefold, place.parts):
        return True
    return is_env_name(place.name) and bool(untracked([place]))


def private_folder(place: PurePath, homes: Container[PurePath]) -> PurePath | None:
    """The dot file or dot folder of a home, or the folder such as `/proc`, that holds the place."""
    for each in (place, *place.parents):
        if each in KERNEL_FOLDERS or (each.name.startswith(".") and each.parent in homes):
            return each
    return None


def secret_names(place: PurePath, cwd: str) -> set[str]:
    """What a glob has to spell out to reach the place, because it is secret."""
    names = {SERVER_STATE if SERVER_STATE in str(place).casefold() else ".env"}
    return (names if is_secret(place) else set()) | _private_names(place, cwd)


def settings_names(place: PurePath, cwd: str) -> set[str]:
    """What a glob has to spell out to change the place, because a program obeys it."""
    # `cwd` itself may lie in such a folder, as Claude's worktrees do.
    steps = [each for each in (place, *place.parents) if not PurePath(cwd).is_relative_to(each)]
    names = {each.name for each in steps if each.name.casefold() in SETTINGS}
    if not names:
        # Git takes any folder with a `HEAD` for a repository, and settings may be links.
        targets = _linked_settings(cwd)
        names = {each.name for each in steps if each in targets or _is_gits(each)}
    return {name.casefold() for name in names} | (_private_names(place, cwd) - {".cache", "run"})


def _linked_settings(cwd: str) -> set[PurePath]:
    """Where settings lead that are links, or that hold one, as `.git/hooks` often does."""
    roots = {PurePath(cwd), _repository(PurePath(cwd, "*")) or PurePath(cwd)}
    places = [str(root / name) for root in roots for name in (*SETTINGS, ".git/hooks")]
    for folder in list(filter(os.path.isdir, places)):
        with suppress(OSError):
            places += (os.path.join(folder, name) for name in os.listdir(folder))
    return {PurePath(os.path.realpath(place)) for place in places if os.path.islink(place)}


def _private_names(place: PurePath, cwd: str) -> set[str]:
    folder = private_folder(place, [PurePath(os.path.realpath(os.path.expanduser("~")))])
    return (
        {folder.name.casefold()} if folder and not PurePath(cwd).is_relative_to(folder) else set()
    )


def _is_gits(place: PurePath) -> bool:
    return place.name == "HEAD" or all(os.path.exists(place / name) for name in ("HEAD", "refs"))


def untracked(places: Iterable[PurePath]) -> list[PurePath]:
    """The files among them that git does not track: all, where git cannot tell."""
    files = [place for place in places if not os.path.isdir(place)]  # `.env` may be a virtualenv
    tracked = {name for root in set(map(_repository, files)) if root for name in _env_files(root)}
    return [place for place in files if place not in tracked]


def _repository(place: PurePath) -> PurePath | None:
    return next((folder for folder in place.parents if os.path.exists(folder / ".git")), None)


def _env_files(root: PurePath) -> list[PurePath]:
    listed = ask_git(root, "ls-files", "-z", ":(icase)*.env*") or b""
    return [root / os.fsdecode(name) for name in listed.split(b"\0") if name]


def ask_git(root: PurePath, *words: str) -> bytes | None:
    """For a command that reads no file's content, and so runs no filter. `None` if it fails."""
    # The repository's own config may name a monitor, or a remote helper for a lazy fetch.
    command = ["git", "-C", str(root), "-c", "core.fsmonitor=", *words]
    env = {name: os.environ[name] for name in ("PATH", "HOME", "SYSTEMROOT") if name in os.environ}
    try:
        with new_objects_aside(Path(root, ".git")) as aside:
            return subprocess.run(
                command,
                env=env | aside | {"GIT_ALLOW_PROTOCOL": ""},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_GIT_SECONDS,
                check=True,
            ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
