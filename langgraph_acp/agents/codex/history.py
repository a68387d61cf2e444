"""Refuses a rule that guards a tracked file: Codex runs git unasked, and git has a copy."""

import os
from collections.abc import Iterable
from pathlib import Path

from ...errors import ACPAgentCapabilityError
from ...permissions.path_globs import suspicion
from ...permissions.policy import PermissionRule
from ...permissions.special_files import ask_git
from ..instructions import project_folders
from ..provider import SessionSetup
from ..reach import guarded_globs
from .hidden import guard

_ACCEPT = (
    'add PermissionRule("allow", kind="read", paths=".git") to accept that it can read whatever '
    "git has stored."
)


def refuse_tracked_files(setup: SessionSetup, hidden: Iterable[str]) -> None:
    """`hidden` are the places that it is kept from, which may lie in repositories of their own."""
    if not guarded_globs(setup) or any(map(_opens_the_history, setup.rules)):
        return
    is_guarded = guard(setup)
    folders = {setup.cwd, *setup.additional_dirs, *map(os.path.dirname, hidden)}
    for root in sorted({project_folders(folder)[0] for folder in folders}):
        if not _has_history(root / ".git") or is_guarded(root / ".git/objects"):
            continue
        if (listed := ask_git(root, "ls-files", "-z")) is None:
            raise ACPAgentCapabilityError(
                f"It runs git without asking, and `git ls-files` fails in {root}, so a rule may "
                "guard a file of which git has a copy. Run that command there to see why, use "
                f"another agent, or {_ACCEPT}"
            )
        names = filter(None, listed.split(b"\0"))
        if file := next(filter(is_guarded, (root / os.fsdecode(name) for name in names)), None):
            raise ACPAgentCapabilityError(
                f"It runs git without asking, and git tracks {file}, so it cannot keep "
                f'{_rule_for(file, setup)}. If that rule is about changes, give it kind="edit". '
                f"Otherwise untrack the file, use another agent, or {_ACCEPT}"
            )


def _has_history(git: Path) -> bool:
    return git.is_file() or (git / "objects").exists()


def _opens_the_history(rule: PermissionRule) -> bool:
    kinds, globs = rule.listed("kind"), rule.listed("paths")
    names_it = any(Path(glob.removesuffix("/**")).name == ".git" for glob in globs)
    return rule.action == "allow" and names_it and (not kinds or "read" in kinds)


def _rule_for(file: Path, setup: SessionSetup) -> PermissionRule:
    rules = (rule for rule in setup.rules if rule.may_stop_reads)
    return next(rule for rule in rules if suspicion(rule.listed("paths"), setup.cwd)(file))
