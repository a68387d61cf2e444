"""Judges paths on another machine by their spelling, since its links and homes are unknown."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from .path_globs import suspicion
from .special_files import SETTINGS


def is_cwd(path: str, cwd: str) -> bool:
    """Only `cwd` itself is sure to be within it."""
    return PurePosixPath(cwd, path) == PurePosixPath(cwd)


def may_match(paths: Sequence[str], globs: Sequence[str], cwd: str) -> bool:
    # Any folder may be the home.
    may_be = suspicion([re.sub(r"\A~[^/]*", "/**", glob) for glob in globs], cwd, is_remote=True)
    return any(path.startswith("~") or may_be(_place(path, cwd)) for path in paths)


def may_be_settings(paths: Sequence[str], cwd: str) -> bool:
    """Every dot file counts, since it may lie in a home."""
    places = (_place(path, cwd) for path in paths)
    steps = (each for place in places for each in (place, *place.parents))
    names = (each.name for each in steps if not PurePosixPath(cwd).is_relative_to(each))
    return any(n.startswith(".") or n == "HEAD" or n.casefold() in SETTINGS for n in names)


def _place(path: str, cwd: str) -> PurePosixPath:
    # `normpath` keeps two leading slashes.
    return PurePosixPath("/", posixpath.normpath(posixpath.join(cwd, path)).lstrip("/"))
