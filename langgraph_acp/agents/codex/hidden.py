"""What to hide from Codex, which cannot ask about a path: secrets, and what a rule guards.

While anything is hidden, Codex keeps even approved commands in a sandbox, which has no network
unless the command asks for it. So a folder with no secret and no such rule gets no entry at all.
"""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path, PurePath

from ...permissions.path_globs import suspicion
from ...permissions.policy import PermissionRequest, first_match
from ...permissions.special_files import KERNEL_FOLDERS, is_env_name, is_secret
from ..exempt import is_under, private_machine_settings
from ..instructions import project_folders
from ..provider import SessionSetup
from ..reach import MOST_ENTRIES, guarded_globs, secret_files

WILDCARD = re.compile(r"[*?[\]]")
# The narrower ones serve where a tracked `.env.example` rules out `.env.*`.
_ENV_GLOBS = (
    *("**/.env", "**/.env.*", "**/.env.local", "**/.env.*.local"),
    *("**/.env.development", "**/.env.production", "**/.env.staging", "**/.env.test"),
)
_MOST_PATHS = 400  # Codex passes them all to its sandbox in one argument


@dataclass(frozen=True)
class Hidden:
    """Real paths that exist, and globs for later files, which Codex expands for each command."""

    paths: tuple[str, ...] = ()
    globs: tuple[str, ...] = ()


def find_hidden(setup: SessionSetup, exempt: list[str], codex_home: Path) -> Hidden:
    folders = [setup.cwd, *setup.additional_dirs]
    secrets, guarded = secret_files(setup), guarded_globs(setup)
    private = [*secrets.paths, *_hosts_secrets(setup, exempt)]
    own = os.path.realpath(codex_home)  # it holds the sign-in, and other threads' sessions
    if is_within(own, [*folders, *exempt]) and not is_within(setup.cwd, [own]):
        private.append(own)
    # Codex would put an empty file in the place of one that is missing.
    walk = _Walk(setup, set(filter(os.path.exists, private)))
    if not (walk.hidden or secrets.globs or guarded):
        return Hidden()
    for top in dict.fromkeys((*folders, *_overlaps(guarded, exempt))):
        walk.go_through(top)
    paths = sorted(walk.hidden, key=lambda path: (os.path.isfile(path), len(path), path))
    lists_all = walk.is_whole and not secrets.globs and len(paths) <= _MOST_PATHS
    globs = [
        os.path.join(WILDCARD.sub(r"[\g<0>]", folder), pattern)
        for folder in folders
        if folder != os.sep  # from which Codex expands none
        for glob in (*_ENV_GLOBS, *_relative(guarded, folder))
        if not lists_all or walk.is_harmless(folder, glob)
        for pattern in walk.patterns_for(folder, glob)
    ]
    return Hidden(tuple(paths[:_MOST_PATHS]), tuple(dict.fromkeys(globs)))


def guarded_places(setup: SessionSetup) -> set[str]:
    """What the rules guard in the folders now. A glob does not hide each one that comes later."""
    walk = _Walk(setup, set())
    for folder in (setup.cwd, *setup.additional_dirs) if guarded_globs(setup) else ():
        walk.go_through(folder)
    return walk.hidden


def private_settings(setup: SessionSetup) -> list[str]:
    """What the host may read in `/etc`, as root may, and others not. Its sandbox has all of it."""
    # A trusted folder's rules run commands as the host, which any denial would put a stop to.
    rules = (path for each in project_folders(setup.cwd) for path in each.glob(".codex/rules/*"))
    if setup.may_stop_asking or (setup.trust_workspace and any(rules)):
        return []
    found = private_machine_settings() if setup.sandbox is None else []  # a sandbox hides them
    own = [setup.cwd, *setup.additional_dirs]
    kept = (place for place in found if not any(is_within(each, [place]) for each in own))
    return sorted(p for p in kept if not (is_within(p, own) or _is_allowed(PurePath(p), setup)))


def is_withheld(place: PurePath, setup: SessionSetup) -> bool:
    """Whether the file is a secret, or one that a rule guards."""
    return not setup.may_stop_asking and (is_secret(place) or guard(setup)(place))


def guard(setup: SessionSetup) -> Callable[[PurePath], bool]:
    """A test of whether a deny or ask rule names a place, and no allow rule comes before it."""
    is_named = _naming(setup)
    return lambda place: is_named(place) and not _is_allowed(place, setup)


def is_within(path: str, folders: list[str]) -> bool:
    return any(is_under(path, folder) for folder in folders)


class _Walk:
    """Adds the guarded places to `hidden`, and notes what would make a glob do harm."""

    def __init__(self, setup: SessionSetup, hidden: set[str]) -> None:
        self.hidden, self.is_whole = hidden, True
        self._setup, self._is_named = setup, _naming(setup)
        self._has_rules = bool(guarded_globs(setup))
        self._left_open: list[PurePath] = []
        self._locked: list[str] = []

    def go_through(self, top: str) -> None:
        if self._hide(top):
            return
        count, kernels = 0, set(map(str, KERNEL_FOLDERS))
        for parent, folders, files in os.walk(top, onerror=self._note_locked):
            places = {name: os.path.join(parent, name) for name in folders}
            folders[:] = [n for n, p in places.items() if p not in kernels and not self._hide(p)]
            for name in files if self._has_rules else filter(is_env_name, files):
                self._hide(os.path.join(parent, name))
            if (count := count + len(places) + len(files)) > MOST_ENTRIES:
                self.is_whole = False
                return

    def is_harmless(self, folder: str, glob: str) -> bool:
        """A glob beats every grant, and a folder that it cannot enter fails every command."""
        if WILDCARD.search(folder) or any(is_within(each, [folder]) for each in self._locked):
            return False
        return not any(map(suspicion([glob], folder), self._left_open))

    def patterns_for(self, folder: str, glob: str) -> list[str]:
        """A glob hides files one by one, and a folder that is hidden by name may hold too many."""
        if glob in _ENV_GLOBS:
            return [glob]
        name = re.sub(r"\[[^]]+\]|[A-Za-z{}]", _in_any_case, glob.removesuffix("/**"))
        folders = (PurePath(path) for path in self.hidden if os.path.isdir(path))
        has_folder = any(map(suspicion([glob], folder), folders))
        # Codex takes a plain name for a path, which has to exist.
        return [name, *([] if has_folder else [f"{name}/**"])] if WILDCARD.search(name) else []

    def _hide(self, path: str) -> bool:
        is_named = self._has_rules and self._is_named(PurePath(path))
        if path in self.hidden or not (is_named or is_env_name(os.path.basename(path))):
            return path in self.hidden
        if os.path.islink(path):  # it is read as its target
            return False
        if is_named and not _is_allowed(PurePath(path), self._setup):
            self.hidden.add(path)
        elif not os.path.isdir(path):
            self._left_open.append(PurePath(path))
        return path in self.hidden

    def _note_locked(self, error: OSError) -> None:
        self._locked.append(error.filename)


def _naming(setup: SessionSetup) -> Callable[[PurePath], bool]:
    globs = [glob for rule in setup.rules if rule.may_stop_reads for glob in rule.listed("paths")]
    return suspicion(globs, setup.cwd)


def _is_allowed(place: PurePath, setup: SessionSetup) -> bool:
    requests = (
        PermissionRequest(kind=kind, cwd=setup.cwd, paths=(str(place),))
        for kind in ("read", "search")
    )
    rules = (first_match(setup.rules, request) for request in requests)
    return all(rule and rule.action == "allow" for rule in rules)


def _hosts_secrets(setup: SessionSetup, exempt: list[str]) -> tuple[str, ...]:
    """The host may work in an exempt place, such as `/usr/src/app`."""
    host = os.path.realpath(os.curdir)
    if not is_within(host, exempt) or is_within(host, [setup.cwd]):
        return ()
    found = secret_files(replace(setup, cwd=host, additional_dirs=(), rules=())).paths
    return tuple(path for path in found if not is_within(path, [setup.cwd, *setup.additional_dirs]))


def _overlaps(globs: list[str], exempt: list[str]) -> Iterator[str]:
    """Where the globs reach into the exempt places."""
    for glob in globs:
        root = PurePath(*takewhile(lambda part: not WILDCARD.search(part), PurePath(glob).parts))
        for place in map(PurePath, exempt):
            deeper = max(root, place)
            if deeper.is_relative_to(min(root, place)) and os.path.exists(deeper):
                yield str(deeper)


def _relative(globs: list[str], folder: str) -> list[str]:
    start = os.path.join(folder, "")
    return [glob.removeprefix(start) for glob in globs if glob.startswith(start)]


def _in_any_case(match: re.Match[str]) -> str:
    text = match[0]
    return text if len(text) > 1 else f"[{text.lower()}{text.upper()}]"
