"""What a copy's own repository holds beyond the commit at which it began.

That is a state's refs, HEAD, index and stashes, and any merge or rebase that is under way.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..protocol.values import JSONObject
from ..workspace import clone
from ..workspace.disk import remove_tree
from ..workspace.git import Git, joined

OPERATION_FILES = (
    *("MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD"),
    *("rebase-merge", "rebase-apply", "sequencer"),
)
OBJECT_ID = r"\b[0-9a-f]{40}(?:[0-9a-f]{24})?\b"
_STASH = "refs/stash"


def resolved(git: Git, name: str) -> str | None:
    status, found, _ = git.attempt("rev-parse", "-q", "--verify", name)
    return None if status else found.decode().strip()


def refs_in(git_dir: Path) -> dict[str, str]:
    words = ("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags", _STASH)
    lines = clone.in_git_folder(git_dir).text(*words).split("\n")
    return dict(line.split(" ") for line in lines if line)


def origin(git_dir: Path, prefix: str) -> JSONObject:
    """Where a copy begins. `base` is what that commit has of `cwd`."""
    git = clone.in_git_folder(git_dir)
    commit = resolved(git, "HEAD")
    base = commit and resolved(git, f"{commit}:{'' if prefix == '.' else prefix}")
    is_sha_1 = base and len(base) == 40  # the store can hold no other
    return {"commit": commit, "prefix": prefix, "base": base if is_sha_1 else None}


def read(git_dir: Path, own_refs: Mapping[str, str], carried: Collection[str]) -> JSONObject:
    """A ref that has never left the place that this machine's clone gave it is left out."""
    git, refs = clone.in_git_folder(git_dir), refs_in(git_dir)
    branch = os.fsdecode(git.attempt("symbolic-ref", "-q", "HEAD")[1]).strip()
    stashes = _stashes(git) if refs.pop(_STASH, None) else []
    operation = _operation(git_dir)
    return {
        "branch": branch or git.text("rev-parse", "HEAD"),
        "refs": {
            name: tip
            for name, tip in refs.items()
            if name == branch or name in carried or own_refs.get(name) != tip
        },
        "stashes": stashes,
        "operation": operation,
        "operands": _existing(git, re.findall(OBJECT_ID, "\n".join(operation.values()))),
        **_index(git, git_dir),
    }


def tips(state: JSONObject) -> list[str]:
    """All that the repository's part of a state leads to."""
    branch = state.get("branch", "refs/")
    ids = [
        *(state.get("commit"), state.get("index"), None if branch.startswith("refs/") else branch),
        *(*state.get("refs", {}).values(), *state.get("operands", ())),
        *(id for id, _ in state.get("stashes", ())),
        *(entry.split(" ")[1] for entry in state.get("conflicts", ()) if entry[:2] != "16"),
    ]
    return list(filter(None, ids))


def write(git_dir: Path, state: JSONObject, carried: Collection[str]) -> None:
    """The reflog keeps whatever commits only this machine had."""
    git = clone.in_git_folder(git_dir)
    (git_dir / "index.lock").unlink(missing_ok=True)  # no turn has the copy, so a kill left it
    gone = {_STASH, *carried}.difference(state["refs"])
    deletions = (word for name in gone for word in (f"delete {name}", ""))
    updates = (word for name, tip in state["refs"].items() for word in (f"update {name}", tip, ""))
    for words in (deletions, updates):  # apart, since `a/b` may take the place of `a`
        git.run("update-ref", "--create-reflog", "--no-deref", "-z", "--stdin", input=joined(words))
    for id, message in reversed(state["stashes"]):
        git.run("update-ref", "--create-reflog", "-m", message or "-", _STASH, id)
    if state["branch"].startswith("refs/"):
        git.run("symbolic-ref", "HEAD", state["branch"])
    else:
        git.run("update-ref", "--no-deref", "HEAD", state["branch"])
    git.run("read-tree", state["index"])
    if state["prefix"] != ".":
        clone.leave_out_the_rest(git, state["prefix"])
    if state["conflicts"]:
        git.run("update-index", "-z", "--index-info", input=joined(state["conflicts"]))
    for path in (git_dir / name for name in OPERATION_FILES):
        if path.is_dir() and not path.is_symlink():
            remove_tree(path)
        path.unlink(missing_ok=True)
    for name, text in state["operation"].items():
        (git_dir / name).parent.mkdir(parents=True, exist_ok=True)
        (git_dir / name).write_bytes(os.fsencode(text))


def _stashes(git: Git) -> list[list[str]]:
    words = ("log", "--walk-reflogs", "--no-show-signature")
    listed = git.text(*words, "--format=%H %gs", _STASH).split("\n")
    return [line.split(" ", 1) for line in listed if re.match(OBJECT_ID, line)]


def _operation(git_dir: Path) -> dict[str, str]:
    files = {}
    for top in (git_dir / name for name in OPERATION_FILES):
        for path in () if top.is_symlink() else (top, *top.glob("*")):
            with suppress(FileNotFoundError):  # the agent is still running
                if path.is_file() and not path.is_symlink():
                    files[str(path.relative_to(git_dir))] = os.fsdecode(path.read_bytes())
    return files


def _existing(git: Git, ids: Collection[str]) -> list[str]:
    asked = "".join(f"{id}\n" for id in sorted(set(ids))).encode()
    lines = git.text("cat-file", "--batch-check=%(objectname)", input=asked) if ids else ""
    return [line for line in lines.split("\n") if re.fullmatch(OBJECT_ID, line)]


def _index(git: Git, git_dir: Path) -> JSONObject:
    """From a copy of it, since the agent's own git would fail while we held the lock."""
    with tempfile.TemporaryDirectory() as scratch:
        with suppress(FileNotFoundError):
            shutil.copyfile(git_dir / "index", Path(scratch, "index"))
        git = replace(git, env={**git.env, "GIT_INDEX_FILE": str(Path(scratch, "index"))})
        status, tree, _ = git.attempt("write-tree")
        conflicts = git.names("ls-files", "-z", "--unmerged") if status else []
        if status:
            removals = (re.sub(r"^\d+", "0", entry) for entry in conflicts)
            git.run("update-index", "-z", "--index-info", input=joined(removals))
            tree = git.run("write-tree")
    return {"index": tree.decode().strip(), "conflicts": conflicts}
