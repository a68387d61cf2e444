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

_LETS_IT_READ = 'PermissionRule("allow", kind="read", paths=".git")'


def refuse_tracked_files(setup: SessionSetup, hidden: Iterable[str]) -> None:
    """`hidden` are the places that it is kept from, which may lie in repositories of their own."""
    if not guarded_globs(setup) or any(map(_opens_the_history, setup.rules)):
        return
    is_guarded = guard(setup)
    folders = {setup.cwd, *setup.additional_dirs, *map(os.path.dirname, hidden)}
    for root in sorted({project_folders(folder)[0] for folder in folders}):
        if not (root / ".git").exists() or is_guarded(root / ".git/objects"):
            continue
        names = filter(None, (ask_git(root, "ls-files", "-z") or b"").split(b"\0"))
        if file := next(filter(is_guarded, (root / os.fsdecode(name) for name in names)), None):
            raise ACPAgentCapabilityError(
                f"It runs git without asking, and git tracks {file}, so it cannot keep "
                f'{_rule_for(file, setup)}. If that rule is about changes, give it kind="edit". '
                f"Otherwise untrack the file, use another agent, or add {_LETS_IT_READ} to accept "
                "that it can read whatever git has stored."
            )


def _opens_the_history(rule: PermissionRule) -> bool:
    kinds, globs = rule.listed("kind"), rule.listed("paths")
    names_it = any(Path(glob.removesuffix("/**")).name == ".git" for glob in globs)
    return rule.action == "allow" and names_it and (not kinds or "read" in kinds)


def _rule_for(file: Path, setup: SessionSetup) -> PermissionRule:
    rules = (rule for rule in setup.rules if rule.may_stop_reads)
    return next(rule for rule in rules if suspicion(rule.listed("paths"), setup.cwd)(file))
