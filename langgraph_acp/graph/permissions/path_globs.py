"""Matches the paths of a request against a rule's globs. It reads the disk to follow links."""

import os
import re
import unicodedata
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath

_WILDCARD = re.compile(r"[*?[]")


def is_inside(path: str, cwd: str) -> bool:
    return all(place.is_relative_to(cwd) for place in _resolutions(path, cwd))


def surely_matches(path: str, globs: Sequence[str], cwd: str) -> bool:
    """Whether the place that the path leads to matches, however an agent resolves it."""
    return all(
        any(_matches(place, glob, cwd, fold=False) for glob in globs)
        for place in _resolutions(path, cwd)
    )


def may_match(path: str, globs: Sequence[str], cwd: str) -> bool:
    """Whether the path matches as it is written or as it resolves, in any letter case."""
    places = {PurePath(os.path.normpath(os.path.join(cwd, path))), *_resolutions(path, cwd)}
    return any(_matches(place, glob, cwd, fold=True) for place in places for glob in globs)


def _resolutions(path: str, cwd: str) -> set[PurePath]:
    # Some agents expand `~`, and some drop `link/..` before the system follows the link.
    path = path.replace("\0", "")
    written = {os.path.join(cwd, spelling) for spelling in (path, os.path.expanduser(path))}
    return {PurePath(os.path.realpath(p)) for w in written for p in (w, os.path.normpath(w))}


def _matches(place: PurePath, glob: str, cwd: str, *, fold: bool) -> bool:
    parts = PurePath(os.path.expanduser(glob)).parts
    fixed = next((n for n, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
    written = os.path.normpath(os.path.join(cwd, *parts[:fixed]))
    # A link in a relative glob is the folder's to plant, so it widens no allow rule.
    follows_links = fold or PurePath(*parts).is_absolute()
    roots = {written, os.path.realpath(written)} if follows_links else {written}
    rest = parts[fixed:] or ("**",)  # a plain name covers what is under it

    def spelled(items: Sequence[str]) -> list[str]:
        return [unicodedata.normalize("NFC", item.casefold()) if fold else item for item in items]

    names = spelled(place.parts)
    return any(
        names[: len(root)] == root and _matches_parts(names[len(root) :], spelled(rest))
        for root in (spelled(PurePath(root).parts) for root in roots)
    )


def _matches_parts(names: Sequence[str], patterns: Sequence[str]) -> bool:
    reached = {0}
    for pattern in patterns:
        if pattern == "**":
            reached = set(range(min(reached, default=len(names) + 1), len(names) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(names) and fnmatchcase(names[n], pattern)}
    return len(names) in reached
