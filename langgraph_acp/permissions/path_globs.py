"""Matches the paths of a request against a rule's globs. It reads the disk to follow links."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

_WILDCARD = re.compile(r"[*?[]")
_MOST_LINKS = 40  # in a row, as on Linux
_OWN_PROCESS = (Path("/proc/self"), Path("/proc/thread-self"))


def is_inside(path: str, cwd: str) -> bool:
    return all(place.is_relative_to(cwd) for place in resolutions(path, cwd))


def resolutions(path: str, cwd: str) -> set[PurePath]:
    """Each place that the path may lead to, with links followed."""
    # Some agents expand `~`, and some drop `link/..` before the system follows the link.
    path = path.replace("\0", "")
    written = {os.path.join(cwd, spelling) for spelling in (path, os.path.expanduser(path))}
    ways = {way for each in written for way in (each, os.path.normpath(each))}
    return {place for way in ways for place in _ends_of(way, cwd)}


def links_on_the_way(path: Path) -> Iterator[tuple[Path, Path]]:
    """Each link that the system follows to reach the path, and what is left of the path there."""
    for _ in range(_MOST_LINKS):
        link = next(filter(os.path.islink, (*reversed(path.parents), path)), None)
        if link is None:
            return
        rest = path.relative_to(link)
        yield Path(os.path.normpath(link)), rest
        path = link.parent / link.readlink() / rest


def _ends_of(path: str, cwd: str) -> Iterator[PurePath]:
    yield PurePath(os.path.realpath(path))
    for link, rest in links_on_the_way(Path(path)):
        if link in _OWN_PROCESS:  # it leads elsewhere for the agent than for us
            yield link
            if rest.parts[:1] == ("cwd",):
                yield PurePath(os.path.realpath(Path(cwd, *rest.parts[1:])))


def spellings(path: str, cwd: str) -> set[PurePath]:
    """The path as it is written, and as it resolves."""
    return {PurePath(os.path.normpath(os.path.join(cwd, path))), *resolutions(path, cwd)}


def surely_matches(place: PurePath, glob: str, cwd: str) -> bool:
    """Whether a resolved place matches. A plain name covers what is under it."""
    written, rest = _split(glob, cwd)
    # A link in a relative glob is the folder's to plant, so it widens no allow rule.
    is_absolute = os.path.isabs(os.path.expanduser(glob))
    roots = {written, os.path.realpath(written)} if is_absolute else {written}
    return any(_matches(place.parts, PurePath(root).parts, rest or ("**",)) for root in roots)


def suspicion(
    globs: Sequence[str], cwd: str, *, is_remote: bool = False
) -> Callable[[PurePath], bool]:
    """A test of whether a place matches or lies under a match, in any letter case."""
    forms = (
        g for glob in globs for g in {glob, glob.lstrip("/") if is_remote else _as_meant(glob)}
    )
    patterns = [
        (_folded(PurePath(root).parts), _folded((*rest, "**")))
        for written, rest in (_split(form, cwd) for form in forms)
        for root in {written, written if is_remote else os.path.realpath(written)}
    ]
    anywhere = [_folded((*PurePath(glob).parts, "**")) for glob in globs if is_anywhere(glob)]
    inside = _folded(PurePath(cwd).parts)

    def may_match(place: PurePath) -> bool:
        names = _folded(place.parts)
        if any(_matches(names, root, rest) for root, rest in patterns):
            return True
        # The folders above `cwd` say nothing about what is in it.
        return names[: len(inside)] != inside and any(_matches(names, (), r) for r in anywhere)

    return may_match


def is_anywhere(glob: str) -> bool:
    return glob.startswith("**/")


def absolute(glob: str, folder: str) -> str:
    written, rest = _split(_as_meant(glob), folder)
    return os.path.join(os.path.realpath(written), *rest)


def from_within(glob: str, folder: str) -> tuple[str, list[str]]:
    """The glob made independent of `cwd`, and relative globs for its part within `folder`."""
    written = os.path.expanduser(_as_meant(glob))
    if not os.path.isabs(written) and ".." not in PurePath(written).parts:
        return glob, [glob]
    whole = absolute(glob, folder)
    rests = {(*PurePath(whole).parts,)}
    for name in _folded(PurePath(folder).parts):
        rests |= {rest[1:] for rest in rests if rest[:1] == ("**",)}
        matching = (rest for rest in rests if not rest or _is_like(name, _folded(rest[:1])[0]))
        rests = {rest if rest[:1] == ("**",) else rest[1:] for rest in matching}
    return whole, sorted("/".join(rest) or "**" for rest in rests)


def names_all(glob: str, names: Iterable[str]) -> bool:
    """Whether the glob spells out each of these names, as `**/.env*` does `.env`."""
    parts = _folded(PurePath(glob).parts)
    stems = {
        stem for part in parts for stem in (part.strip("*"), *re.findall(r"\A\*?(\.env)\.", part))
    }
    return stems.issuperset(_folded(tuple(names)))


def _as_meant(glob: str) -> str:
    """`/secrets` means the top of `cwd`, as in a `.gitignore`, unless the machine has one."""
    root, top, *_ = (*PurePath(glob).parts, "", "")
    is_anchor = root == "/" and not _WILDCARD.search(top) and not os.path.lexists(root + top)
    return glob.lstrip("/") if is_anchor else glob


def _is_like(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)  # a folder may be called `[id]`


def _split(glob: str, cwd: str) -> tuple[str, tuple[str, ...]]:
    """The folder that the glob's plain start names, and the parts from the first wildcard on."""
    parts = PurePath(os.path.expanduser(glob)).parts
    fixed = next((n for n, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
    return os.path.normpath(os.path.join(cwd, *parts[:fixed])), parts[fixed:]


def _folded(parts: Sequence[str]) -> tuple[str, ...]:
    return tuple(unicodedata.normalize("NFC", part.casefold()) for part in parts)


def _matches(names: tuple[str, ...], root: tuple[str, ...], patterns: Sequence[str]) -> bool:
    if names[: len(root)] != root:
        return False
    reached = {len(root)}
    for pattern in patterns:
        if pattern == "**":
            reached = set(range(min(reached, default=len(names) + 1), len(names) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(names) and _is_like(names[n], pattern)}
    return len(names) in reached
