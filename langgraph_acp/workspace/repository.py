"""The git repository that a folder is in. Nothing here writes to it."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from ..permissions.git_objects import new_objects_aside
from .git import Git, host_environment, joined, split

_UNDER_WAY = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


@dataclass(frozen=True)
class Repository:
    git: Git  # runs in the folder
    root: Path
    git_dir: Path

    @classmethod
    def around(cls, folder: str) -> Self | None:
        """A folder that its repository ignores, as one of dot files may, is not part of it."""
        git, places = Git(folder, host_environment()), (Path(folder), *Path(folder).parents)
        root = next((place for place in places if os.path.exists(place / ".git")), None)
        if root is None:
            return None
        git_dir = root / ".git"
        if not (git_dir / "HEAD").is_file():
            status, output, said = git.attempt("rev-parse", "--absolute-git-dir", "--show-cdup")
            if b"not a git repository" in said:
                return None
            if status:
                raise git.failure(said)
            own, up, _ = os.fsdecode(output).rsplit("\n", 2)
            git_dir, root = Path(own), Path(os.path.normpath(Path(folder, up)))
        found = cls(git, root, git_dir)
        is_ignored = root != Path(folder) and ignored(Git(str(root), git.env), [found.prefix])
        return None if is_ignored and not found.tracked() else found

    @property
    def prefix(self) -> str:
        """The way from the root to the folder, or `.`."""
        return os.path.relpath(self.git.cwd, self.root)

    def branch(self) -> str:
        """The full name of the branch, or `HEAD` where there is none."""
        head = os.fsdecode((self.git_dir / "HEAD").read_bytes()).strip()
        if head.endswith("/.invalid"):  # the refs are in a reftable
            return self.git.attempt("symbolic-ref", "-q", "HEAD")[1].decode().strip() or "HEAD"
        return head.removeprefix("ref: ") if head.startswith("ref: ") else "HEAD"

    def operation(self) -> str | None:
        """What git is in the middle of."""
        return next(
            (is_ for name, is_ in _UNDER_WAY.items() if (self.git_dir / name).exists()), None
        )

    def tracked(self, *words: str) -> list[str]:
        """The files in the index. `words` are for `git ls-files`."""
        with new_objects_aside(self.git_dir) as aside:
            return replace(self.git, env={**self.git.env, **aside}).names("ls-files", "-z", *words)

    @cached_property
    def tracked_though_ignored(self) -> list[str]:
        return self.tracked("--cached", "--ignored", "--exclude-standard")


def ignored(git: Git, paths: Collection[str]) -> set[str]:
    """The paths that an ignore rule matches, whether they are tracked or not."""
    if not paths:
        return set()
    asked = joined(f"./{path}" for path in paths)  # or a leading colon would be taken for magic
    status, found, said = git.attempt("check-ignore", "-z", "--no-index", "--stdin", input=asked)
    if status not in (0, 1):
        raise git.failure(said)
    return {path.removeprefix("./") for path in split(found)}
