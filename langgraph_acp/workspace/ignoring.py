"""Which of a folder's paths git would leave out: ignored ones, and git's own folders."""

import os
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property

from .disk import Disk, parents
from .git import Git, GitFailed
from .repository import Repository, ignored

_IN_A_GIT_FOLDER = frozenset({"HEAD", "objects", "refs"})


class Ignoring:
    """For one look at a folder. `git` is our own, for a folder that is in no repository."""

    def __init__(self, disk: Disk, git: Git) -> None:
        self._disk, self._git = disk, git
        self._nested: dict[str, set[str]] = {}

    def among(self, paths: Collection[str]) -> set[str]:
        """What a repository tracks is not ignored, whatever the rules say."""
        if not paths:
            return set()
        outer = self._repository
        found = ignored(outer.git if outer else self._git, paths)
        for path in outer.tracked_though_ignored if outer and found else ():
            found.difference_update((path, *parents(path)))
        folders = {parent for path in found for parent in parents(path)}
        roots = {folder for folder in folders if self._disk.stat_now(f"{folder}/.git")}
        for root in roots - self.among(roots):
            found -= self._tracked_in(root)
        return found

    def is_git_folder(self, folder: str) -> bool:
        """Such as `.bare` or `origin.git`. One that is checked in is a test's data."""
        if not self._disk.names(folder) >= _IN_A_GIT_FOLDER:
            return False
        return not (self._repository and self._repository.tracked("--", f":(literal){folder}"))

    @cached_property
    def _repository(self) -> Repository | None:
        return Repository.around(self._disk.root)

    def _tracked_in(self, root: str) -> set[str]:
        if root not in self._nested:
            self._nested[root] = tracked = set[str]()
            with suppress(GitFailed):  # a broken one tracks nothing
                nested = Repository.around(self._disk.place(root))
                for name in nested.tracked() if nested else ():
                    tracked.update((path := os.path.join(root, name), *parents(path)))
        return self._nested[root]
