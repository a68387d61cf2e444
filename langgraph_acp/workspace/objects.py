"""The contents of saved files, in a bare git repository of our own.

Every object stays a file of its own, so that freeing some never needs room to rewrite the rest.
None is compressed, so that a private copy is laid out at about the speed of the disk.
"""

import os
import stat
import subprocess
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from .disk import LINK, Changes, Entry, blob_id, is_folder, remove_tree
from .git import Git, joined
from .locks import alone, share, unlock

_FILES = {
    "HEAD": "ref: refs/heads/unused\n",
    # These outrank a folder's own `.gitattributes`, so bytes go in and come out as they are.
    "info/attributes": "* -text -eol -filter -ident -working-tree-encoding\n",
    "config": """\
[core]
\trepositoryformatversion = 0
\tbare = true
\tfilemode = true
\tprotectNTFS = false
\tprotectHFS = false
\tquotePath = false
\tlooseCompression = 0
\tbigFileThreshold = 1024g
[index]
\tversion = 4
\tskipHash = true
[checkout]
\tworkers = 0
""",
}


class Objects:
    def __init__(self, path: Path, locks: Sequence[int]) -> None:
        self._path = path
        self._env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "GIT_DIR": str(path),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
        }
        self._locks = locks
        self._reader: subprocess.Popen[bytes] | None = None
        self.git = Git(str(path), self._env, locks)
        self._set_up()
        self._users = share(path / "objects")

    def git_in(self, folder: str, index: Path, *locks: int) -> Git:
        env = self._env | {"GIT_WORK_TREE": folder, "GIT_INDEX_FILE": str(index)}
        return Git(folder, env, (*self._locks, *locks))

    def read(self, blob: str) -> bytes | None:
        """A blob's content, or `None` if it is missing or damaged."""
        if self._reader is None:
            self._reader = self.git.start("cat-file", "--batch", stderr=subprocess.DEVNULL)
        asking, answers = self._reader.stdin, self._reader.stdout
        assert asking and answers
        asking.write(f"{blob}\n".encode())
        asking.flush()
        header = answers.readline().split()
        content = answers.read(int(header[2]) + 1)[:-1] if len(header) == 3 else None
        if content is None or blob_id(content) != blob:
            self._stop_reading()
            return None
        return content

    def write(self, content: bytes) -> str:
        """Store a blob, in place of any damaged one."""
        if self._file(blob := blob_id(content)).exists():
            if self.read(blob) is not None:
                return blob
            self._file(blob).unlink(missing_ok=True)
        return self.git.text("hash-object", "-w", "--stdin", input=content)

    def sync(self, blob: str) -> None:
        """Make sure that a blob outlasts a loss of power."""
        with self._file(blob).open("rb") as file:
            os.fsync(file)

    def merge(self, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
        """Both sets of changes to a text, or `None` if they collide."""
        with self._scratch() as folder:
            files = [folder / name for name in ("ours", "base", "theirs")]
            for file, content in zip(files, (ours, base, theirs), strict=True):
                file.write_bytes(content)
            status, merged, _ = self.git.attempt("merge-file", "-p", *map(str, files))
        return None if status else merged

    def entries(self, tree: str, paths: Collection[str]) -> dict[str, Entry]:
        """The files and links that the tree has at those paths, with git's permissions."""
        return {
            path: Entry(LINK if stat.S_ISLNK(mode) else mode, blob)
            for path, mode, blob in self.git.files_in(tree)
            if path in paths
        }

    def diff(self, changes: Changes) -> str:
        before, after = (
            self._tree({path: change[side] for path, change in changes.items()}) for side in (0, 1)
        )
        return self.git.run("diff-tree", "-p", before, after).decode(errors="replace")

    def mend(self) -> None:
        """Remove what a kill or a loss of power has left half written."""
        with alone(self._users) as is_alone:  # or a temporary file may be another's, in mid-write
            for file in (self._path / "objects").glob("??/*"):
                with suppress(FileNotFoundError):
                    if is_alone if file.name.startswith("tmp_") else not file.stat().st_size:
                        file.unlink()

    def keep_only(self, trees: Iterable[str], blobs: Iterable[str]) -> None:
        """Free all else. Nobody may be using the store."""
        self.mend()
        remove_tree(self._path / "scratch")
        lines = [
            f"{kind} {name}\t{name}"
            for kind, names in (("040000 tree", trees), ("100644 blob", blobs))
            for name in set(names)
            if self._file(name).exists()
        ]
        self.git.run("prune", "--expire=now", self.git.text("mktree", "-z", input=joined(lines)))

    def close(self) -> None:
        unlock(self._users)
        self._stop_reading()

    def _stop_reading(self) -> None:
        if reader := self._reader:
            self._reader = None
            reader.communicate()

    def _tree(self, entries: Mapping[str, Entry | None]) -> str:
        lines = (
            f"{entry.git_mode} {entry.blob}\t{path}"
            for path, entry in entries.items()
            if entry and not is_folder(entry)
        )
        with self._scratch() as folder:
            git = self.git_in(str(folder), folder / "index")
            git.run("update-index", "-z", "--index-info", input=joined(lines))
            return git.text("write-tree")

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        (self._path / "scratch").mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._path / "scratch") as folder:
            yield Path(folder)

    def _file(self, name: str) -> Path:
        return self._path / "objects" / name[:2] / name[2:]

    def _set_up(self) -> None:
        for folder in ("objects", "refs", "info"):
            (self._path / folder).mkdir(parents=True, exist_ok=True)
        for name, text in _FILES.items():
            file = self._path / name
            if not file.exists() or file.read_bytes() != text.encode():
                with self._scratch() as scratch:
                    (scratch / "file").write_text(text)
                    (scratch / "file").replace(file)
