"""Git's objects as packs. A changed file is packed as its difference from the one before."""

import json
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ..errors import ACPWorkspaceError
from ..workspace.disk import named
from ..workspace.git import Git

Objects = dict[str, str]  # each id, with the path at which git first met it

MOST_BYTES = 256 * 2**20  # in one pack: it is held in memory, and a database's value ends at 1 GB


class Unsavable(ACPWorkspaceError):
    """The copy holds something that must not go into the checkpointer."""


def borrowing(git: Git, objects: Path) -> Git:
    """Git, with another repository's objects in view."""
    quoted = json.dumps(str(objects), ensure_ascii=False)
    return replace(git, env={**git.env, "GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted})


def new_objects(git: Git, wanted: Iterable[str], known: Iterable[str]) -> Objects:
    """Those that `wanted` leads to, and `known` does not."""
    asked = _lines([*wanted, *(f"^{id}" for id in known)])
    listed = git.text("rev-list", "--objects", "--ignore-missing", "--stdin", input=asked)
    return dict(line.partition(" ")[::2] for line in listed.split("\n") if line)


def check(git: Git, objects: Objects, secrets: list[bytes], folder: str) -> None:
    if paths := _paths(objects, _too_large(git, objects)):
        raise Unsavable(
            f"The private copy {folder} has more than {MOST_BYTES / 2**20:g} MiB of new content, "
            f"which is too much for `portable` to save. The largest is in {named(paths)}. Take "
            "that out of the folder and of any commit, or have `.gitignore` ignore it, and run the "
            "graph again.",
            paths=paths,
        )
    if paths := _paths(objects, _with_secrets(git, objects, secrets)):
        raise has_secret(folder, paths)


def has_secret(folder: str, paths: list[str]) -> Unsavable:
    return Unsavable(
        f"The private copy {folder} has a secret in {named(paths)}, and `portable` would put it "
        "into the checkpointer. Take it out of the file and of any commit, or have `.gitignore` "
        "ignore the file, and run the graph again.",
        paths=paths,
    )


def savable(git: Git, objects: Objects, secrets: list[bytes]) -> Objects:
    """Those that would pass `check`."""
    large = _too_large(git, objects)
    rest = {id: path for id, path in objects.items() if id not in large}
    hidden = _with_secrets(git, rest, secrets)
    return {id: path for id, path in rest.items() if id not in hidden}


def pack(git: Git, objects: Objects, known: Iterable[str] = ()) -> bytes:
    """Whoever unpacks it must have the trees or commits in `known`."""
    if not objects:
        return b""
    listed = [*(f"-{id}" for id in known), *(f"{id} {path}" for id, path in objects.items())]
    # The store's objects are not compressed, and would otherwise be copied as they are.
    return git.run("pack-objects", "-q", "--stdout", "--no-reuse-object", input=_lines(listed))


def unpack(git: Git, packs: Iterable[bytes]) -> None:
    for each in filter(None, packs):
        git.run("unpack-objects", "-q", input=each)


def _too_large(git: Git, objects: Objects) -> set[str]:
    """The largest, as far as they have to go for the rest to fit."""
    if not objects:
        return set()
    sizes = git.text("cat-file", "--batch-check=%(objectsize)", input=_lines(objects)).split()
    total, found = 0, set()
    for size, id in sorted(zip(map(int, sizes), objects, strict=True)):
        if (total := total + size) > MOST_BYTES:
            found.add(id)
    return found


def _with_secrets(git: Git, objects: Objects, secrets: list[bytes]) -> set[str]:
    if not (objects and secrets):
        return set()
    output, end, found = git.run("cat-file", "--batch", input=_lines(objects)), -1, set()
    for id in objects:
        start = output.index(b"\n", end + 1) + 1
        end = start + int(output[end + 1 : start].split()[2])
        if any(output.find(secret, start, end) >= 0 for secret in secrets):
            found.add(id)
    return found


def _paths(objects: Objects, ids: set[str]) -> list[str]:
    return sorted({objects[id] or f"the commit {id[:12]}" for id in ids})


def _lines(texts: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{text}\n" for text in texts))
