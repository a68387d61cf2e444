"""The files that Claude must not load as instructions, by itself or as an `@` import."""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path, PurePath

from ...permissions.path_globs import suspicion
from ...permissions.special_files import SERVER_STATE, is_secret
from ..instructions import instruction_file, project_folders, read_files
from ..provider import SessionSetup
from ..reach import MOST_ENTRIES, SecretFiles, guarded_globs
from .hook import glob_for

_NAMES = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude")
# For those that are made while it runs. The others are listed by name.
_LATER_SECRETS = ("**/.env", "**/.env.!(example|sample|template)")
_MOST_LINKS = 50  # that are named for one folder: each slows Claude's start


def check_encoding(cwd: str) -> None:
    """Raise for a file that Claude would garble in silence. `AGENTS.md` is only its fallback."""
    for names in (("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md"), ("AGENTS.md",)):
        if read_files(instruction_file(f, name) for f in project_folders(cwd) for name in names):
            return


def excluded_instructions(setup: SessionSetup, hidden: SecretFiles) -> list[str]:
    """Globs for `claudeMdExcludes`. It goes by a link's name, so each link is judged here."""
    project, guarded = project_folders(setup.cwd), [*hidden.globs, *guarded_globs(setup)]
    is_guarded = suspicion(guarded, setup.cwd)
    links, unseen = _links([setup.cwd, *(str(f / n) for f in project[:-1] for n in _NAMES)])

    def is_closed(target: PurePath) -> bool:
        is_inside = any(map(target.is_relative_to, (str(project[0]), *setup.additional_dirs)))
        return (
            not (is_inside or setup.trust_workspace)
            or ".git" in target.parts  # its `config` may hold the token of the clone
            or any(map(target.is_relative_to, hidden.paths))
            or is_secret(target)
            or is_guarded(target)
        )

    targets = {link: os.path.realpath(link) for link in links}
    closed = {link for link, target in targets.items() if is_closed(PurePath(target))}
    # A link to a folder gives a second name to what is closed in it.
    found = {*closed, *hidden.paths, *guarded}
    while found:
        holders = {str(folder) for place in found for folder in PurePath(place).parents}
        found = {link for link, target in targets.items() if target in holders} - closed
        closed |= found
    globs = [
        *("**/.git", f"**/{SERVER_STATE}"),
        *map(glob_for, sorted({*hidden.paths, *_gathered(closed, setup.cwd)})),
        *(_spelled(glob, setup.cwd) for glob in guarded),
    ]
    whole = (f"{glob}{below}" for glob in globs for below in ("", "/**"))
    return [*whole, *unseen, *_LATER_SECRETS]


def _gathered(links: set[str], cwd: str) -> set[str]:
    """A folder below `cwd` that is full of them, as one of data may be, stands for its links."""
    counts = Counter(map(os.path.dirname, links))
    full = {f for f, n in counts.items() if n > _MOST_LINKS and PurePath(cwd) in Path(f).parents}
    return full | {link for link in links if os.path.dirname(link) not in full}


def _spelled(glob: str, cwd: str) -> str:
    start = cwd if glob.startswith(cwd) else ""  # whose brackets are no wildcards
    return glob_for(start) + glob_for(glob.removeprefix(start), is_glob=True)


def _links(places: list[str]) -> tuple[list[str], list[str]]:
    """The links at and under the places, and globs for the depths that are too many to see."""
    links = list(filter(os.path.islink, places))
    level, depth, seen = [place for place in places if place not in links], 0, 0
    while level:
        if seen > MOST_ENTRIES:
            return links, [str(Path(glob_for(place), *"*" * (depth + 1), "**")) for place in places]
        folders, level, depth = level, [], depth + 1
        for folder in folders:
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    seen += 1
                    if entry.is_symlink():
                        links.append(entry.path)
                    elif entry.is_dir() and entry.name != ".git":
                        level.append(entry.path)
    return links, []
