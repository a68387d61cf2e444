"""What of a writable folder's repositories stays read-only, since the host's git obeys it.

Guarding single files is not enough for a user's own: a new `commondir`, or a nested repository in
the index, brings other settings. So only a private copy's git folder is writable unasked.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..agents.own_folder import own_folder
from ..permissions.special_files import ask_git
from ..protocol.values import digest

_HOOKS_PATH = re.compile(r'(?im)^\s*hookspath\s*=\s*"?([^"\r\n]*?)"?\s*$')
_INCLUDED = re.compile(r'(?im)^\s*path\s*=\s*"?([^"\r\n]*?)"?\s*$')
_GITLINK = re.compile(rb"(?:\A|\0)160000 [^\t]*\t([^\0]*)")
_POINTERS = ("config", "config.worktree", "commondir", "gitdir")
_CONFIG_BYTES = 2**20


def guarded_places(folder: Path) -> Iterator[Path]:
    """Real paths that exist. The folder may be a repository, or the git folder of one."""
    if _is_git_folder(folder):
        yield from _guarded_in(folder)
    if (git := folder / ".git").is_symlink() or git.is_file():  # a linked worktree's pointer
        yield Path(os.path.realpath(git))
    elif git.is_dir():
        if not _is_ours(git):
            yield git
        yield from _guarded_in(git)
        config = _config(git)
        hooks = filter(os.path.isdir, (folder / n for n in _HOOKS_PATH.findall(config) if n))
        included = filter(os.path.isfile, (git / name for name in _INCLUDED.findall(config)))
        yield from (Path(os.path.realpath(path)) for path in (*hooks, *included))


def guarded_places_below(folder: Path) -> Iterator[Path]:
    """Those of its submodules, and of the repositories right in it. It runs git."""
    if _is_ours(folder) or _is_git_folder(folder):
        return
    repositories = (git.parent for git in folder.glob("*/.git"))
    for inner in {*_submodules(folder), *repositories}:
        if not os.path.isdir(inner) or os.path.realpath(inner) != str(inner):
            continue
        if os.path.lexists(inner / ".git"):
            yield from guarded_places(inner)
            yield from guarded_places_below(inner)
        else:  # it is not checked out, and `git status` would enter whatever appears there
            yield inner


def note_if_no_repository(folder: Path) -> None:
    if not os.path.lexists(folder / ".git"):
        _note(folder).touch()


def may_be_an_agents(root: Path) -> bool:
    """Whether a confined command could have made the repository, and so chosen what it borrows."""
    return _note(root).exists()


def _note(folder: Path) -> Path:
    return own_folder(os.environ, "sandboxes", "had-no-repository") / digest(str(folder))


def _is_ours(place: Path) -> bool:
    """Whether it is in a private copy."""
    return place.is_relative_to(own_folder(os.environ))


def _submodules(folder: Path) -> list[Path]:
    """By the index, since `.gitmodules` need not have them all."""
    root = next((up for up in (folder, *folder.parents) if os.path.exists(up / ".git")), None)
    if root is None:
        return []
    # If git cannot list them, it cannot enter them either.
    listed = ask_git(root, "ls-files", "-z", "--stage") or b""
    paths = (root / os.fsdecode(name) for name in _GITLINK.findall(listed))
    return [path for path in paths if folder in path.parents]


def _guarded_in(git: Path) -> Iterator[Path]:
    # `objects/info` names the repositories that it borrows from, which a sandbox shows.
    folders = [git / "hooks", git / "objects" / "info"]
    others = [git / "objects", git / "modules", git / "worktrees"]
    files = [git / name for name in _POINTERS]
    if any(path.is_symlink() for path in (*folders, *others, *files)):
        # A link can be replaced wherever its folder is writable.
        yield from (Path(os.path.realpath(path)) for path in (git, *folders) if path.is_dir())
        return
    with suppress(OSError):  # then the agent cannot make them either
        for path in folders:
            path.mkdir(parents=True, exist_ok=True)
        # A new `commondir` would give git another `config`. Only a private copy is ours to add to.
        if _is_ours(git) and not (git / "commondir").exists():
            (git / "commondir").write_text(".\n")
        if "worktreeconfig" in _config(git).casefold():
            (git / "config.worktree").open("a").close()
    files += (each / name for each in _folders_in(git / "worktrees") for name in _POINTERS)
    yield from (path for path in (*folders, *files) if path.exists() and not path.is_symlink())
    waiting = _folders_in(git / "modules")
    for module in waiting:  # a submodule's name may have several parts
        if _is_git_folder(module):
            yield from _guarded_in(module)
        else:
            waiting += _folders_in(module)


def _is_git_folder(folder: Path) -> bool:
    is_named = ".git" in folder.parts or folder.suffix == ".git"
    return is_named and (folder / "HEAD").is_file() and (folder / "objects").is_dir()


def _folders_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if path.is_dir() and not path.is_symlink()]


def _config(git: Path) -> str:
    if not os.path.isfile(path := git / "config"):
        return ""
    with suppress(OSError), path.open("rb") as file:
        return os.fsdecode(file.read(_CONFIG_BYTES)).replace("\0", "")
    return ""
