"""Private copies: making one, putting it away when it falls idle, and bringing it back.

A copy is always laid out from a snapshot. While it is away, the store keeps that and its `.git`.
"""

import glob
import os
import shutil
import subprocess
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import psutil

from ..errors import ACPOptionError, ACPWorkspaceError
from ..protocol.values import JSONObject
from ..sandbox.homes import places_in_use
from ..sandbox.references import sandbox_of
from ..sandbox.repository import may_be_an_agents, note_if_no_repository
from ..sandbox.unlinked import remove_ways_out
from . import clone
from .disk import Disk, is_within, named, parents, remove_tree
from .folder import Folder
from .git import host_environment
from .kinds import PrivateCopy
from .repository import Repository
from .snapshot import Snapshot, recent_among
from .unsaved import own_large_files, unsaved_files

# They would have a copy's `uv sync` or `pip install` change the host's own environment.
_HOSTS_ENVIRONMENT = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")
_OUTPUT_SHOWN = 2000


def start_from(source: Folder, folder: Folder, kind: PrivateCopy) -> str:
    """Take all that a new copy needs from `cwd`, or from another copy, for `lay_out`.

    Returns:
        The folder that has the files that were too large to save.
    """
    theirs = source.row.copy
    origin = cwd = theirs["cwd"] if theirs else source.row.path
    brought = _to_bring(cwd, kind.bring)
    remove_tree(git_dir := folder.own / "git")
    if theirs:
        name, prefix = theirs["name"], theirs["prefix"]
        if is_present(source):
            origin = source.row.path
            folder.row.strays = own_large_files(source.row, source.record())
        if may_be_an_agents(root_of(source)):
            note_if_no_repository(folder.own / "files" / name)
        if git_folder(source).is_dir() and not git_folder(source).is_symlink():
            locks = shutil.ignore_patterns("*.lock")
            shutil.copytree(git_folder(source), git_dir, symlinks=True, ignore=locks)
    else:
        name, prefix = Path(cwd).name, "."
        source.record(kind, brought)
        if repository := Repository.around(cwd):
            name, prefix = repository.root.name, repository.prefix
            clone.clone(repository, git_dir)
    row = folder.row
    row.copy = {
        "cwd": cwd,
        "name": name,
        "prefix": prefix,
        "tips": clone.tips(git_dir) if git_dir.exists() else None,
        "bring": list(kind.bring),
        "setup": list(kind.setup),
        "sandbox": theirs.get("sandbox") if theirs else None,
        "is_edited": False,
        "idle_seconds": 0,
    }
    row.path, row.used = os.path.normpath(root_of(folder) / prefix), time.time()
    row.snapshot = {**(source.row.snapshot or {}), "limits": kind.limits()}
    return str(origin)


def lay_out(folder: Folder, origin: str) -> None:
    """`origin` has the files that were too large to save."""
    copy, start, path = _details(folder), folder.snapshot, Path(folder.row.path)
    assert start is not None
    _clear(folder)
    path.mkdir(parents=True)
    fill(folder, start)
    index, disk = folder.index, Disk(str(path))
    laid_out = replace(start, skipped={}, index=index.signature())
    known = set(index.git.names("ls-files", "-z"))
    laid_out.recent = recent_among(known, disk.stat_now)
    copy["brought"] = _matches(copy["cwd"], copy["bring"])
    for name, reason in start.skipped.items():
        if reason == "large" and _copy_in(origin, str(path), name):
            laid_out.skipped[name] = "large"
    for name in copy["brought"]:
        if _copy_in(copy["cwd"], str(path), name) and name not in known:
            laid_out.skipped[name] = "brought"
    _give_repository(folder)
    laid_out.at = time.time_ns()
    copy.update(is_present=True, is_set_up=False, ready_at=None)
    folder.row.snapshot = vars(laid_out)
    folder.store.journal.put(folder.row)


def fill(folder: Folder, wanted: Snapshot) -> None:
    """Put a snapshot's files into the copy, in place of those that its index has."""
    path = Path(folder.row.path)
    folder.index.write("read-tree", "--reset", "-u", wanted.tree, umask=wanted.umask)
    for name in wanted.folders:
        if not any(map(Disk(str(path)).is_link, (name, *parents(name)))):
            (path / name).mkdir(0o777 & ~wanted.umask, parents=True, exist_ok=True)
    disk = Disk(str(path))
    for name, mode in wanted.modes.items():
        if disk.stat(name) and not disk.is_link(name):
            (path / name).chmod(mode | 0o700 if disk.is_folder(name) else mode)


def make_ready(
    folder: Folder, kind: PrivateCopy | None = None, idle_seconds: float | None = None
) -> None:
    """Bring the copy back if it is away, and give it what another node's options add."""
    copy = _details(folder)
    if not is_present(folder):
        put_away(folder)
        lay_out(folder, copy["cwd"])
    if idle_seconds is not None:
        copy["idle_seconds"] = min(idle_seconds, 1e9)
    if kind and (more := [pattern for pattern in kind.bring if pattern not in copy["bring"]]):
        for name in set(_to_bring(copy["cwd"], more)).difference(copy["brought"]):
            if not os.path.lexists(os.path.join(folder.row.path, name)):
                _copy_in(copy["cwd"], folder.row.path, name)
            copy["brought"].append(name)
        copy["bring"] += more
    if kind and kind.setup and list(kind.setup) != copy["setup"]:
        copy.update(setup=list(kind.setup), is_set_up=False)


def confine(folder: Folder, sandbox: JSONObject | None) -> None:
    """Once a confined agent has had the copy, its `setup` may run what that agent wrote."""
    if sandbox:
        _details(folder)["sandbox"] = sandbox


def make_git_folder_safe(folder: Folder) -> None:
    """Our git is not confined, and would read or write wherever a link in there leads."""
    copy, git_dir = _details(folder), git_folder(folder)
    if copy.get("sandbox") and copy["tips"] is not None:
        if git_dir.is_symlink():
            git_dir.unlink()
        elif git_dir.is_dir():
            remove_ways_out(git_dir, spared="hooks")


def set_up(folder: Folder) -> None:
    """Run `setup`, unless it has run since the copy was laid out."""
    copy = _details(folder)
    if copy["is_set_up"]:
        return
    if copy["setup"]:
        try:
            _run(copy["setup"], folder.row.path, copy.get("sandbox"))
        finally:
            folder.record(is_ours=True)
    copy.update(is_set_up=True, ready_at=copy["ready_at"] or time.time_ns())
    folder.store.journal.put(folder.row)


def is_present(folder: Folder) -> bool:
    return _details(folder)["is_present"] and os.path.isdir(folder.row.path)


def is_in_use(folder: Folder) -> bool:
    """By a turn or an `open()`, or by any process that runs in it, such as an agent kept warm."""
    if folder.live_holders():
        return True
    places = [*(process.info["cwd"] for process in psutil.process_iter(["cwd"])), *places_in_use()]
    return any(Path(place).is_relative_to(folder.own) for place in places if place)


def unsaved_work(folder: Folder) -> str | None:
    """What the copy holds beyond its start and the turns' recorded changes."""
    copy = _details(folder)
    has_git = copy["tips"] is not None and git_folder(folder).is_dir()
    if has_git and clone.has_unpushed_work(git_folder(folder), copy["tips"]):
        return "commits that were not pushed"
    if not is_present(folder) or not copy["ready_at"]:
        return None
    used, found = folder.row.used, folder.record()
    folder.row.used = used
    folder.store.journal.put(folder.row)
    if copy["is_edited"]:
        return "edits made outside a turn"
    unsaved = unsaved_files(folder.row, found, root_of(folder))
    return f"files that are not covered: {named(unsaved)}" if unsaved else None


def put_away(folder: Folder) -> None:
    _details(folder)["is_present"] = False
    folder.store.journal.put(folder.row)
    _clear(folder)


def _details(folder: Folder) -> JSONObject:
    assert folder.row.copy is not None
    return folder.row.copy


def root_of(folder: Folder) -> Path:
    return folder.own / "files" / str(_details(folder)["name"])


def git_folder(folder: Folder) -> Path:
    inside = root_of(folder) / ".git"
    return inside if os.path.lexists(inside) else folder.own / "git"


def _clear(folder: Folder) -> None:
    if (git_dir := git_folder(folder)).is_dir() and not (folder.own / "git").exists():
        git_dir.rename(folder.own / "git")
    remove_tree(folder.own / "files")
    folder.index.discard()


def _give_repository(folder: Folder) -> None:
    copy, git_dir = _details(folder), folder.own / "git"
    was_deleted = copy["tips"] is not None and not git_dir.exists()
    if was_deleted and (repository := Repository.around(copy["cwd"])):
        clone.clone(repository, git_dir)
        copy["tips"] = clone.tips(git_dir)
    if git_dir.exists():
        clone.lay_out_files_above(git_dir, root_of(folder), copy["prefix"])
        git_dir.rename(root_of(folder) / ".git")


def _matches(cwd: str, patterns: Sequence[str | os.PathLike[str]]) -> list[str]:
    found = set()
    for pattern in map(os.path.normpath, patterns):
        if os.path.lexists(os.path.join(cwd, pattern)):
            found.add(pattern)
        else:
            found.update(glob.glob(pattern, root_dir=cwd, recursive=True, include_hidden=True))
    paths = {os.path.normpath(path) for path in found if ".git" not in path.split("/")}
    return sorted(path for path in paths if not is_within(path.rpartition("/")[0], paths))


def _to_bring(cwd: str, patterns: Sequence[str | os.PathLike[str]]) -> list[str]:
    if missing := [str(pattern) for pattern in patterns if not _matches(cwd, [pattern])]:
        raise ACPWorkspaceError(
            f"`bring` names {named(missing)}, which {cwd} does not hold. Create it, or take it out "
            "of `bring`.",
            paths=missing,
        )
    return _matches(cwd, patterns)


def _copy_in(origin: str, root: str, name: str) -> bool:
    """A link that is named becomes a file, so that the copy does not write to the original."""
    source, target = Path(origin, name), Path(root, name)
    if not source.exists() or any(map(Disk(root).is_link, (name, *parents(name)))):
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
    else:
        shutil.copy2(source, target)
    return True


def _run(command: list[str], cwd: str, sandbox: JSONObject | None) -> None:
    try:
        if sandbox:
            done = sandbox_of(sandbox).run(command, cwd=cwd)
            status, output = done.returncode, done.stdout + done.stderr
        else:
            status, output = _run_on_host(command, cwd)
    except (OSError, ACPOptionError) as error:
        raise ACPWorkspaceError(
            f"The copy's `setup` could not be started: {str(error).rstrip('.')}. Install the "
            'program, or give the command as a list of words, such as ["uv", "sync"].'
        ) from error
    if status:
        raise ACPWorkspaceError(
            f"The copy's `setup`, {command}, ended with status {status} in {cwd}. Put it "
            f"right, and try again. The end of its output:\n{output[-_OUTPUT_SHOWN:]}"
        )


def _run_on_host(command: list[str], cwd: str) -> tuple[int, str]:
    env = {name: v for name, v in host_environment().items() if name not in _HOSTS_ENVIRONMENT}
    done = subprocess.run(
        command,
        cwd=cwd,
        env=env | {"PWD": cwd},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    return done.returncode, done.stdout.decode(errors="replace")
