"""Refuses a rule that guards a tracked file: Codex runs git unasked, and git has a copy."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...errors import ACPAgentCapabilityError
from ...permissions.git_objects import objects_folder
from ...permissions.path_globs import suspicion
from ...permissions.policy import PermissionRule
from ...permissions.special_files import ask_git
from ..instructions import project_folders
from ..provider import SessionSetup
from ..reach import guarded_globs
from .hidden import guard

_IN_THE_INDEX = ("ls-files", "-z")
_ON_A_BRANCH = (
    *("rev-list", "--objects", "--no-walk", "--missing=allow-any", "--ignore-missing"),
    *("--branches", "--remotes", "HEAD", "--"),
)


def refuse_tracked_files(setup: SessionSetup, hidden: Iterable[str]) -> None:
    """`hidden` are the places that it is kept from, which may lie in repositories of their own."""
    if not guarded_globs(setup):
        return
    is_guarded = guard(setup)
    folders = {setup.cwd, *setup.additional_dirs, *map(os.path.dirname, hidden)}
    roots = sorted({project_folders(folder)[0] for folder in folders})
    for root in roots:
        objects = objects_folder(root / ".git").resolve()
        if not objects.is_dir() or is_guarded(objects) or _is_opened(root, setup):
            continue
        for file in _tracked(root):
            if is_guarded(file):
                raise ACPAgentCapabilityError(
                    f"It runs git without asking, and git has {file} in its index or on a branch, "
                    f"so it cannot keep {_rule_for(file, setup)}. If that rule is about changes, "
                    f'give it kind="edit". Otherwise {_ways_out(root)}'
                )
            if os.path.exists(f"{file}/.git") and file not in roots:  # a submodule
                roots.append(file)


def _tracked(root: Path) -> Iterator[Path]:
    indexed, committed = (_listing(root, words) for words in (_IN_THE_INDEX, _ON_A_BRANCH))
    names = [*indexed.split(b"\0"), *(line.partition(b" ")[2] for line in committed.split(b"\n"))]
    return (root / os.fsdecode(name) for name in dict.fromkeys(names) if name)


def _listing(root: Path, words: tuple[str, ...]) -> bytes:
    if (listed := ask_git(root, *words)) is None:
        raise ACPAgentCapabilityError(
            f"It runs git without asking, and `git {' '.join(words)}` fails in {root}, so git may "
            f"have a copy of a file that a rule guards. Put that right, or {_ways_out(root)}"
        )
    return listed


def _ways_out(root: Path) -> str:
    places = (objects_folder(root / ".git").resolve().parent, root / ".git")
    stored, named = (json.dumps(str(place), ensure_ascii=False) for place in places)
    return (
        f'hide the history too, with PermissionRule("deny", paths={stored}), or add '
        f'PermissionRule("allow", kind="read", paths={named}) to accept that it can read whatever '
        "git has stored."
    )


def _is_opened(root: Path, setup: SessionSetup) -> bool:
    """Whether an allow rule names that repository's `.git`. A bare `.git` is the project's."""
    globs = [
        glob
        for rule in setup.rules
        if rule.action == "allow" and "read" in (rule.listed("kind") or ["read"])
        for glob in rule.listed("paths")
        if Path(glob.removesuffix("/**")).name == ".git"
    ]
    starts = (setup.cwd, str(project_folders(setup.cwd)[0]))
    return any(suspicion(globs, start)(root / ".git") for start in starts)


def _rule_for(file: Path, setup: SessionSetup) -> PermissionRule:
    rules = (rule for rule in setup.rules if rule.may_stop_reads)
    return next(rule for rule in rules if suspicion(rule.listed("paths"), setup.cwd)(file))
