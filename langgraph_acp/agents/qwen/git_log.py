"""Tells when `git log` does nothing but read the repository's history. It reads the disk.

Qwen has no sandbox, so each doubt about the command or the repository leaves the call to a person.
"""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from ...permissions.shell_words import literal_words
from ...permissions.special_files import ask_git
from ..exempt import git_folders
from ..instructions import project_folders
from ..provider import SessionSetup

# None shows or searches a file's contents, writes a file or checks a signature.
_OPTIONS = re.compile(
    r"""--|-n?\d*|-[iEs]
    |--(oneline|graph|all|reverse|follow|first-parent|abbrev-commit|no-(patch|merges|color|decorate)
       |merges|shortstat|numstat|name-only|name-status|summary|(topo|date)-order|left-right)
    |--(max-count|skip|since|until|after|before|author|committer|grep|date|decorate|color|abbrev
       |stat|diff-filter|branches|remotes|tags)(=.*)?
    |--(format|pretty)(=(?!.*%[-+ ]?G).*)?""",
    re.VERBOSE,
)
# Others can name a program (a pager, gpg), a file to read, or a remote to fetch from on the way.
_INERT_SETTINGS = re.compile(
    r"""core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode
        |symlinks|autocrlf|eol|hookspath|sparsecheckout(cone)?|worktree|untrackedcache|sshcommand)
    |extensions\.(worktreeconfig|objectformat)
    |remote\.(pushdefault|.+\.(url|pushurl|fetch|push|prune|tagopt|gh-resolved))
    |(alias|branch|commit|credential|fetch|gc|http|index|init|lfs|maintenance|merge|pull|push
        |rebase|rerere|submodule|tag|user)\..+""",
    re.VERBOSE,
)
_USERS_SCOPES = (b"system", b"global", b"command")
# The user's own settings may have git check signatures.
_PROGRAMS = ("bash", "git", "gpg", "gpgsm", "ssh-keygen")


def read_by_git_log(command: str, setup: SessionSetup, env: Mapping[str, str]) -> list[str]:
    """The places that the command reads. There are none unless that is all it can do."""
    if not _lists_commits(literal_words(command)) or not _runs_the_users_git(setup, env):
        return []
    project = project_folders(setup.cwd)
    root = project[0]
    readable = partial(git_folders, root, is_trusted=setup.trust_workspace)
    own = list(readable(with_borrowed=False))
    # Git takes any folder with a `HEAD` for a repository, with settings of its own.
    if not own or any(os.path.lexists(folder / "HEAD") for folder in project):
        return []
    git, borrowed = own[0], list(readable())[len(own) :]
    try:
        if any(_has_links(folder, but=git / "hooks") for folder in (git, *borrowed)):
            return []
        if not _borrow_only_from_each_other({(git / "objects").resolve(), *borrowed}):
            return []
    except (OSError, ValueError, RuntimeError):  # unreadable, misnamed or nested without end
        return []
    is_found = ask_git(root, "rev-parse", "--show-toplevel") == os.fsencode(f"{root}\n")
    return [*map(str, own + borrowed)] if is_found and _has_inert_settings(root) else []


def _lists_commits(words: Sequence[str]) -> bool:
    for start in (["git", "log"], ["git", "--no-pager", "log"]):
        if words[: len(start)] == start:
            return all(_OPTIONS.fullmatch(w) for w in words[len(start) :] if w.startswith("-"))
    return False


def _runs_the_users_git(setup: SessionSetup, env: Mapping[str, str]) -> bool:
    """No program of the agent's folders takes part, and no variable points git elsewhere."""
    if any(name in env for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR")):
        return False
    path = os.pathsep.join(os.path.join(setup.cwd, each) for each in os.get_exec_path(env))
    found = (Path(program) for name in _PROGRAMS if (program := shutil.which(name, path=path)))
    spellings = (each for program in found for each in (program, program.resolve()))
    folders = (project_folders(setup.cwd)[0], *map(Path, setup.additional_dirs))
    return not any(each.is_relative_to(folder) for each in spellings for folder in folders)


def _has_inert_settings(root: Path) -> bool:
    listed = ask_git(root, "config", "--list", "--name-only", "--show-scope", "-z")
    fields = (listed or b"").split(b"\0")
    return listed is not None and all(
        scope in _USERS_SCOPES or _INERT_SETTINGS.fullmatch(os.fsdecode(name))
        for scope, name in zip(fields[::2], fields[1::2], strict=False)
    )


def _has_links(folder: str | Path, but: Path) -> bool:
    """Git quotes a line that it cannot parse, so a link in its folder could show any file."""
    with os.scandir(folder) as entries:
        others = (entry for entry in entries if entry.path != str(but))
        return any(e.is_symlink() or (e.is_dir() and _has_links(e.path, but)) for e in others)


def _borrow_only_from_each_other(stores: set[Path]) -> bool:
    return all(
        (store / os.fsdecode(line)).resolve() in stores
        for store in stores
        if (alternates := store / "info/alternates").is_file()
        for line in filter(None, alternates.read_bytes().split(b"\n"))
    )
