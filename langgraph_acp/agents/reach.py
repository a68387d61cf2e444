"""What an agent may read with no decision, and what must be kept from it. It reads the disk."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import PurePath

from ..permissions.path_globs import absolute, is_anywhere, resolutions, spellings, suspicion
from ..permissions.policy import PermissionRequest, PermissionRule, first_match
from ..permissions.special_files import (
    KERNEL_FOLDERS,
    SECRET_GLOBS,
    SERVER_STATE,
    is_env_name,
    is_secret,
    private_folder,
    untracked,
)
from .exempt import MACHINE_SETTINGS, exempt_folders, homes_of, is_public
from .provider import SessionSetup

__all__ = ["Reach", "SecretFiles", "exempt_folders", "guarded_globs", "secret_files"]

MOST_ENTRIES = 200_000  # that one look through a folder takes in
_HOLD_NO_SECRETS = frozenset({".git", "node_modules", "site-packages", "__pycache__"})


@dataclass(frozen=True)
class SecretFiles:
    """The secrets in an agent's folders.

    Attributes:
        paths: Real paths of files, and of folders that are secret with all that they hold.
        globs: Absolute globs for the rest of a folder that is too large to go through. They match
            tracked files too.
    """

    paths: tuple[str, ...] = ()
    globs: tuple[str, ...] = ()


def secret_files(setup: SessionSetup) -> SecretFiles:
    """Go through the folders for secrets, less those that an allow rule names."""
    if setup.may_stop_asking:
        return SecretFiles()
    reach = Reach(setup, {"HOME": setup.env.get("HOME") or ""})
    places, globs = set[PurePath](), list[str]()
    for folder in reach.folders:
        entries = list(islice(_entries(folder, reach, _HOLD_NO_SECRETS), MOST_ENTRIES + 1))
        places.update(reach.secrets_among(entries))
        if len(entries) > MOST_ENTRIES:
            globs += (os.path.join(folder, glob) for glob in SECRET_GLOBS)
            for home in (home for home in reach.homes if home.is_relative_to(folder)):
                with suppress(OSError), os.scandir(home) as nearest:
                    places.update(reach.secrets_among(list(nearest)))
    paths = (str(place) for place in places if not _is_named(place, setup))
    return SecretFiles(tuple(sorted(paths)), tuple(globs))


def guarded_globs(setup: SessionSetup) -> list[str]:
    """The `paths` of the deny and ask rules that can bind a read, as absolute globs.

    Each also covers what lies under a match, and ignores letter case. One that starts with `**/`
    is given for each of the agent's folders: elsewhere, the host judges a search itself.
    """
    globs = (
        absolute(glob, folder)
        for glob in _guarded(setup.rules)
        for folder in (setup.cwd, *(setup.additional_dirs if is_anywhere(glob) else ()))
    )
    return list(dict.fromkeys(globs))


class Reach:
    """Judges places for one request: the disk may have changed by the next."""

    def __init__(self, setup: SessionSetup, env: Mapping[str, str]) -> None:
        self._setup, self._env = setup, env
        self.folders = [PurePath(folder) for folder in (setup.cwd, *setup.additional_dirs)]
        self.homes = homes_of(env)

    def is_open(self, path: str) -> bool:
        """Whether the path, however it resolves, is the agent's to read."""
        cwd = self._setup.cwd
        return not any(map(is_secret, spellings(path, cwd))) and all(
            self._is_in_folders(place) or self._is_exempt(place) for place in resolutions(path, cwd)
        )

    def uncovered_by_search(self, path: str, *, is_filtered: bool) -> list[str] | None:
        """The files under a folder that a read would need a decision for. `None` if too many."""
        is_guarded = suspicion(globs := _guarded(self._setup.rules), self._setup.cwd)
        found: set[PurePath] = set()
        for folder in filter(os.path.isdir, resolutions(path, self._setup.cwd)):
            found.update(kernel for kernel in KERNEL_FOLDERS if kernel.parent == folder)
            if is_filtered and self._is_in_folders(folder):
                continue
            entries = list(islice(_entries(folder, self, ()), MOST_ENTRIES + 1))
            if len(entries) > MOST_ENTRIES:
                return None
            found.update(self.secrets_among(entries))
            is_uneven = folder.is_relative_to(os.path.realpath(MACHINE_SETTINGS))
            doubtful = (entry.path for entry in entries if is_uneven or entry.is_symlink())
            found.update(PurePath(each) for each in doubtful if not self.is_open(each))
            if globs:
                places = ((PurePath(e.path), e.is_symlink()) for e in entries)
                found.update(
                    place
                    for place, is_link in places
                    if is_guarded(place)
                    or (is_link and is_guarded(PurePath(os.path.realpath(place))))
                )
        return sorted(str(place) for place in found if place.parent not in found)

    def secrets_among(self, entries: Sequence[os.DirEntry[str]]) -> list[PurePath]:
        env_files = (PurePath(entry.path) for entry in entries if is_env_name(entry.name))
        # A link is read as its target, which may have any name.
        found = [PurePath(os.path.realpath(place)) for place in untracked(env_files)]
        return found + [PurePath(entry.path) for entry in entries if self.is_private(entry)]

    def is_private(self, entry: os.DirEntry[str]) -> bool:
        """Whether it is secret with all that it holds."""
        if not entry.name.startswith("."):
            return False
        place = PurePath(entry.path)
        return entry.name == SERVER_STATE or (
            place.parent in self.homes
            and entry.name not in (".git", ".gitconfig")
            and not any(folder.is_relative_to(place) for folder in self.folders)
        )

    def _is_in_folders(self, place: PurePath) -> bool:
        """A folder as wide as the home or `/` does not open the home's dot files, or `/proc`."""
        closed = private_folder(place, self.homes)
        return any(
            place.is_relative_to(folder) and (not closed or folder.is_relative_to(closed))
            for folder in self.folders
        )

    def _is_exempt(self, place: PurePath) -> bool:
        if not any(map(place.is_relative_to, self._exempt)):
            return False
        settings = os.path.realpath(MACHINE_SETTINGS)
        within = (each for each in (place, *place.parents) if each.is_relative_to(settings))
        return all(map(is_public, within))

    @cached_property
    def _exempt(self) -> list[str]:
        return exempt_folders(self._setup, self._env)


def _entries(folder: PurePath, reach: Reach, skipped: Iterable[str]) -> Iterator[os.DirEntry[str]]:
    """All that is under a folder, the nearest first. It follows no link."""
    waiting, kernels = deque([str(folder)]), set(map(str, KERNEL_FOLDERS))
    while waiting:
        with suppress(OSError), os.scandir(waiting.popleft()) as entries:
            for entry in entries:
                yield entry
                if entry.is_dir(follow_symlinks=False) and not (
                    entry.name in skipped or entry.path in kernels or reach.is_private(entry)
                ):
                    waiting.append(entry.path)


def _guarded(rules: Sequence[PermissionRule]) -> list[str]:
    return [glob for rule in rules if rule.may_stop_reads for glob in rule.listed("paths")]


def _is_named(place: PurePath, setup: SessionSetup) -> bool:
    rule = first_match(
        setup.rules, PermissionRequest(kind="read", cwd=setup.cwd, paths=(str(place),))
    )
    return bool(rule and rule.action == "allow" and rule.paths)
