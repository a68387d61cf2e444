"""Gives a private copy a repository of its own, with the history, refs and settings of another.

It borrows the objects of the user's repository, and never those of our store: an agent may read
what its repository borrows, and the store holds secrets and other threads' work.
"""

import os
import shutil
from pathlib import Path

from .disk import parents
from .git import Git, host_environment, joined
from .repository import Repository

# They describe the original's place or layout, or have been followed already.
_LEFT_OUT = (
    *("core.worktree", "core.bare", "include.", "includeif.", "maintenance.", "submodule."),
    *("extensions.worktreeconfig", "extensions.refstorage", "extensions.relativeworktrees"),
)
# A conditional include of the user's may give these to the original's path alone.
_IDENTITY = ("user.", "commit.gpgsign", "gpg.", "core.sshcommand")


def clone(source: Repository, target: Path) -> None:
    """Make `target` a git folder."""
    git = source.git
    common = Path(git.cwd, git.text("rev-parse", "--git-common-dir")).resolve()
    for folder in ("objects/info", "objects/pack", "refs/heads", "refs/tags", "info"):
        (target / folder).mkdir(parents=True)
    (target / "objects/info/alternates").write_bytes(os.fsencode(common / "objects") + b"\n")
    (target / "config").write_bytes(os.fsencode(_config(source)))
    own = ("index", "info/sparse-checkout", *(p.name for p in source.git_dir.glob("sharedindex.*")))
    shared = ("shallow", "info/exclude", "info/attributes")
    for origin, names in ((source.git_dir, own), (common, shared)):
        for name in names:
            if (origin / name).is_file():
                shutil.copyfile(origin / name, target / name)
    if (common / "hooks").is_dir():
        samples = shutil.ignore_patterns("*.sample")
        shutil.copytree(common / "hooks", target / "hooks", symlinks=True, ignore=samples)
    _copy_refs(source, target)
    if source.prefix != ".":
        leave_out_the_rest(in_git_folder(target), source.prefix)


def tips(git_dir: Path) -> list[str]:
    """The commits that its refs lead to."""
    return in_git_folder(git_dir).text("rev-list", "--no-walk", "--all").split()


def in_git_folder(git_dir: Path, work_tree: Path | None = None) -> Git:
    root = str(work_tree or git_dir)
    return Git(root, host_environment() | {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": root})


def lay_out_files_above(git_dir: Path, root: Path, prefix: str) -> None:
    """For a copy of a subfolder: the files right in the folders above, as git's index has them."""
    git = in_git_folder(git_dir, root)
    for line in git.names("ls-files", "-z", "--stage") if prefix != "." else ():
        details, path = line.split("\t", 1)
        mode, blob, _ = details.split()
        if mode in ("100644", "100755") and _is_above(path, prefix):
            (root / path).write_bytes(git.run("cat-file", "blob", blob))
            (root / path).chmod(int(mode[-3:], 8))


def has_unpushed_work(git_dir: Path, first_tips: list[str]) -> bool:
    known = "".join(f"^{tip}\n" for tip in first_tips).encode()
    words = ("rev-list", "-1", "--ignore-missing", "--stdin", "--all", "--not", "--remotes")
    status, found, _ = in_git_folder(git_dir).attempt(*words, input=known)
    return bool(status or found)


def _config(source: Repository) -> str:
    fields = source.git.names("config", "--list", "-z", "--show-scope")
    lines = []
    for scope, setting in zip(fields[::2], fields[1::2], strict=True):
        key, has_value, value = setting.partition("\n")
        is_own = scope in ("local", "worktree")
        if key.startswith(_LEFT_OUT) or not (is_own or key.startswith(_IDENTITY)):
            continue
        is_path = key.startswith("remote.") and key.endswith("url") and ":" not in value
        if is_path and not value.startswith("~"):
            value = os.path.normpath(source.root / value)
        section, _, rest = key.partition(".")
        part, _, name = rest.rpartition(".")
        lines.append(f"[{section} {_quoted(part)}]" if part else f"[{section}]")
        lines.append(f"\t{name} = {_quoted(value)}" if has_value else f"\t{name}")
    return "".join(f"{line}\n" for line in lines)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n") + '"'


def _copy_refs(source: Repository, target: Path) -> None:
    listed = source.git.text("for-each-ref", "--format=%(objectname) %(refname) %(symref)")
    packed = []
    for line in filter(None, listed.split("\n")):
        tip, name, leads_to = line.split(" ")
        if leads_to:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).write_bytes(os.fsencode(f"ref: {leads_to}\n"))
        elif not name.startswith(("refs/stash", "refs/bisect/")):
            packed.append(f"{tip} {name}\n")
    (target / "packed-refs").write_bytes(os.fsencode("".join(packed)))
    branch = source.branch()
    head = source.git.text("rev-parse", "HEAD") if branch == "HEAD" else f"ref: {branch}"
    (target / "HEAD").write_bytes(os.fsencode(f"{head}\n"))


def leave_out_the_rest(git: Git, prefix: str) -> None:
    """Without this, a commit in the copy would delete all that is outside the folder."""
    outside = (p for p in git.names("ls-files", "-z") if not p.startswith(f"{prefix}/"))
    git.run("update-index", "-z", "--skip-worktree", "--stdin", input=joined(outside))


def _is_above(path: str, prefix: str) -> bool:
    return path.rpartition("/")[0] in ("", *parents(prefix))
