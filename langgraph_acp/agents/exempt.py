"""What an agent may read outside its folders, so that ordinary work goes on. It reads the disk."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePath

from ..permissions.path_globs import links_on_the_way
from .instructions import project_folders
from .own_folder import home_folder
from .provider import SessionSetup

MACHINE_SETTINGS = "/etc"  # only what any user may read is exempt: the host may run as root
SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/nix/store", "/opt/homebrew"),
    *("/System/Library", "/Library/Developer", "/Library/Frameworks"),
)
# What counts of a prefix that holds a person's data too, as `~/.local` and `~/.cargo` do.
_PROGRAM_FOLDERS = ("bin", "lib", "lib64", "libexec", "include", "versions", "installs")
_POINTER_BYTES = 2**16


def exempt_folders(setup: SessionSetup, env: Mapping[str, str]) -> list[str]:
    """The real paths that exist, a few of them files. None is the home, or holds it or `cwd`."""
    homes = homes_of(env)
    programs = (Path(p) for p in env.get("PATH", "").split(os.pathsep) if os.path.isabs(p))
    git = git_folders(project_folders(setup.cwd)[0], is_trusted=setup.trust_workspace)
    found = [
        *(installations(setup, homes, programs) if setup.has_host_programs else ()),
        *_narrow([*git, *git_settings(env)], homes, setup.cwd),
        *(real for real in map(_real, map(Path, SYSTEM)) if not _holds(real, *homes)),
    ]
    kept: list[Path] = []
    for place in sorted(set(filter(os.path.exists, found))):
        if not (kept and _holds(kept[-1], place)):
            kept.append(place)
    return list(map(str, kept))


def installations(setup: SessionSetup, homes: set[Path], folders: Iterable[Path]) -> list[Path]:
    """Real paths: what the programs in those folders need, and those of `cwd`'s environment."""
    project = project_folders(setup.cwd)
    theirs = [f for f in (*project, *map(Path, setup.additional_dirs)) if not _holds(f, *homes)]

    def unplanted(places: Iterable[Path]) -> list[Path]:
        """A `PATH` entry may lie in the agent's folders, where a link can lead anywhere."""
        return [place for place in places if not _has_link_in(theirs, place)]

    programs = unplanted(folders)
    programs += [venv / "bin" for folder in project for venv in own_environments(folder)]
    programs += [base for folder in programs for base in _base_python(folder)]
    places = (p for folder in programs for p in _installation(_real(folder), homes, setup))
    return _narrow(unplanted(places), homes, setup.cwd)


def git_settings(env: Mapping[str, str]) -> list[Path]:
    config = Path(env.get("XDG_CONFIG_HOME") or home_folder(env) / ".config", "git")
    names = ("config", "ignore", "attributes")  # not `credentials`
    return [home_folder(env) / ".gitconfig", *(config / name for name in names)]


def private_machine_settings() -> list[str]:
    """Real paths of what the host may read in `/etc`, as root may, and others not."""
    closed, waiting = list[str](), [MACHINE_SETTINGS]
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                if entry.is_symlink():
                    continue
                if not is_public(entry.path):
                    closed.append(entry.path)
                elif entry.is_dir():
                    waiting.append(entry.path)
    return [os.path.realpath(place) for place in closed if os.access(place, os.R_OK)]


def homes_of(env: Mapping[str, str]) -> set[Path]:
    """The agent's home and the host's, which differ where `env` sets one."""
    return {home_folder(env), home_folder({})}


def is_public(path: str | os.PathLike[str]) -> bool:
    try:
        return bool(os.stat(path).st_mode & 0o004)
    except (OSError, ValueError):  # there is nothing to read
        return True


@lru_cache(maxsize=4096)
def is_under(path: str, folder: str) -> bool:
    """By the names alone. Each launch asks this of the same paths, and `pathlib` is slow."""
    return PurePath(path).is_relative_to(folder)


def _narrow(places: Iterable[Path], homes: set[Path], cwd: str) -> list[Path]:
    private = (*homes, Path(cwd), _real(Path(tempfile.gettempdir())))
    return [real for real in map(_real, places) if not _holds(real, *private)]


def _has_link_in(folders: list[Path], place: Path) -> bool:
    return any(_holds(folder, link) for link, _ in links_on_the_way(place) for folder in folders)


def _installation(programs: Path, homes: set[Path], setup: SessionSetup) -> list[Path]:
    prefix = programs.parent
    if programs.name not in ("bin", "sbin", "shims"):
        return [programs]
    is_shared = (
        (prefix.parent in homes and prefix.name.startswith("."))
        or _holds(prefix, *homes, Path(setup.cwd))
        or not os.path.isdir(prefix / "lib")
    )
    is_checkout = os.path.exists(prefix / ".git")  # a project with a `bin`, or its own environment
    if is_checkout or (is_shared and not os.path.isfile(prefix / "pyvenv.cfg")):
        return [programs, *(prefix / name for name in (*_PROGRAM_FOLDERS, "pyvenv.cfg"))]
    return [programs, prefix]


def own_environments(folder: Path) -> Iterator[Path]:
    for name in (".venv", "venv", "env", ".env"):
        # A link that the folder has planted must lead to a real environment, with nothing beside.
        venv = _real(folder / name)
        if os.path.isfile(venv / "pyvenv.cfg") and _real(venv / "bin") == venv / "bin":
            yield venv


def _base_python(programs: Path) -> Iterator[Path]:
    """The `bin` of the Python that a virtual environment was made from."""
    for line in _lines(programs.parent / "pyvenv.cfg"):
        key, _, value = map(str.strip, line.partition("="))
        base = _real(Path(value))
        if key == "home" and base.name == "bin" and any(base.parent.glob("lib*/python*/os.py")):
            yield base


def git_folders(root: Path, *, is_trusted: bool, with_borrowed: bool = True) -> Iterator[Path]:
    """The folder can plant each of these pointers, so each must lead to what it says."""
    own = root / ".git"
    own = next((root / line.removeprefix("gitdir: ") for line in _lines(own)), own)
    common = next((own / line for line in _lines(own / "commondir")), own)
    if not all(map(os.path.exists, (own / "HEAD", common / "HEAD", common / "objects"))):
        return
    if not (is_trusted or _belongs_to(root, _real(own))):
        return
    if _real(own).is_relative_to(_real(common)):
        yield common
        yield root / ".git"  # in a linked worktree, the file that points there
    stores = [_real(common / "objects")] if with_borrowed else []
    for store in stores:
        for other in (_real(store / line) for line in _lines(store / "info" / "alternates")):
            if other.name == "objects" and other not in stores and os.path.isdir(other / "pack"):
                stores.append(other)
                yield other


def _belongs_to(root: Path, git: Path) -> bool:
    """Whether it is in the folder, or names it, as that of a worktree or a submodule does."""
    settings = (map(str.strip, line.partition("=")) for line in _lines(git / "config"))
    trees = [git / value.strip('"') for key, _, value in settings if key == "worktree"]
    trees += [(git / line).parent for line in _lines(git / "gitdir")]
    return _holds(root, git) or root in map(_real, trees)


def _lines(path: Path) -> list[str]:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return []
    with path.open("rb") as file:
        return [os.fsdecode(line) for line in file.read(_POINTER_BYTES).splitlines()]


def _holds(folder: Path, *places: Path) -> bool:
    return any(is_under(str(place), str(folder)) for place in places)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(str(path).replace("\0", "")))
