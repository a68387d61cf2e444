"""The permission profile that confines what Codex reads with no question."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath

from ...permissions.path_globs import links_on_the_way
from ...protocol.values import JSONObject, as_object, as_text, dig
from ..exempt import exempt_folders
from ..instructions import project_folders
from ..own_folder import home_folder
from ..provider import SessionSetup
from .hidden import WILDCARD, Hidden, find_hidden, guard, is_within, private_settings
from .history import refuse_tracked_files
from .user_config import codex_home


def filesystem(
    setup: SessionSetup, env: Mapping[str, str], config: JSONObject, docs: list[Path]
) -> JSONObject:
    """The profile's `filesystem` table. It grants nothing that the user's own profile withholds."""
    folders = [setup.cwd, *setup.additional_dirs]
    if setup.may_stop_asking:
        readable, hidden = [os.sep], Hidden()
    else:
        exempt = exempt_folders(setup, env)
        hidden = find_hidden(setup, exempt, codex_home(env))
        refuse_tracked_files(setup, hidden.paths)
        is_guarded = guard(setup)
        exempt = [place for place in exempt if not is_guarded(PurePath(place))]
        pointer = project_folders(setup.cwd)[0] / ".git"  # a file, in a linked worktree
        files = [str(path) for path in (*docs, pointer) if path.is_file() and not path.is_symlink()]
        readable = [*folders, *exempt, *files]
    own, own_globs = _own_profile(config, folders, env)
    readable += [path for path in own if is_within(path, readable)]
    readable = [path for path in readable if _may_read(path, own)]
    denied = [
        *hidden.paths,
        *private_settings(setup),
        *(path for path, access in own.items() if not access),
    ]
    globs = [*hidden.globs, *own_globs]
    outside = [place for place in readable if not is_within(place, folders)]
    plain = [place for place in outside if not any(is_within(path, [place]) for path in denied)]
    access = dict.fromkeys([*readable, *_aliases(setup, env, plain)], "read")
    access |= dict.fromkeys(denied, "deny")
    # Under a table's key, a path is taken as it is written.
    table = {path: {".": each} if WILDCARD.search(path) else each for path, each in access.items()}
    if os.sep in table:
        table[":root"] = table.pop(os.sep)  # only so does it read a file without a sandbox
    return {":minimal": "read", **table, **dict.fromkeys(globs, "deny")}


def hides_files(table: JSONObject) -> bool:
    return any(access in ("deny", {".": "deny"}) for access in table.values())


def _own_profile(
    config: JSONObject, folders: list[str], env: Mapping[str, str]
) -> tuple[dict[str, bool], list[str]]:
    """Whether the user's default profile lets each path be read, and the globs that it denies."""
    special = {
        ":root": [os.sep],
        ":workspace_roots": folders,
        ":project_roots": folders,
        ":slash_tmp": ["/tmp"],
        ":tmpdir": [env["TMPDIR"]] if env.get("TMPDIR") else [],
    }
    paths, globs = dict[str, bool](), list[str]()
    for key, value in _own_entries(config):
        written = str(home_folder(env) / key[2:]) if f"{key}/".startswith("~/") else key
        for root in special.get(key, [written] if os.path.isabs(written) else []):
            for name, access in (value if isinstance(value, dict) else {".": value}).items():
                path, may_read = PurePath(root, name), access in ("read", "write")
                if may_read or not WILDCARD.search(key + name):
                    paths[os.path.realpath(str(path).removesuffix("/**"))] = may_read
                else:
                    globs.append(str(path))
    return paths, globs


def _own_entries(config: JSONObject) -> list[tuple[str, object]]:
    """Those of the profiles that it extends come first. The built-in ones read everything."""
    name, seen = as_text(config.get("default_permissions")) or ":read-only", set[str]()
    entries: list[tuple[str, object]] = []
    while name and name not in seen:
        seen.add(name)
        profile = as_object(dig(config, "permissions", name))
        table = {":root": "read"} if name.startswith(":") else as_object(profile.get("filesystem"))
        entries[:0] = table.items()
        name = as_text(profile.get("extends"))
    return entries


def _may_read(path: str, own: Mapping[str, bool]) -> bool:
    upwards = map(str, (PurePath(path), *PurePath(path).parents))
    return next((own[place] for place in upwards if place in own), False)


def _aliases(setup: SessionSetup, env: Mapping[str, str], readable: list[str]) -> list[str]:
    """The links by which programs reach what is readable. The sandbox has none of them."""
    home, folders = Path(env.get("HOME") or Path.home()), [setup.cwd, *setup.additional_dirs]
    git = Path(env.get("XDG_CONFIG_HOME") or home / ".config", "git")
    starts = [
        *filter(Path.is_absolute, map(Path, env.get("PATH", "").split(os.pathsep))),
        *(home / ".gitconfig", git / "config", git / "ignore", git / "attributes"),
        *(each / ".venv/bin/python" for each in project_folders(setup.cwd)),
        *(each / "venv/bin/python" for each in project_folders(setup.cwd)),
    ]
    aliases: list[str] = []
    for path in sorted({str(path) for start in starts for path in _links_to(start)}):
        is_new = not is_within(path, [*readable, *folders, *aliases])
        if is_new and is_within(os.path.realpath(path), readable):
            aliases.append(path)
    return aliases


def _links_to(path: Path) -> Iterator[Path]:
    """Each link on the way to the path, and each spelling of the path on that way."""
    if os.path.exists(path):
        for link, rest in links_on_the_way(path):
            yield from (link, Path(os.path.normpath(link / rest)))
