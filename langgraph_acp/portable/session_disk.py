"""A session's files in the agent's folder: reading them for a save, and putting them back."""

import tempfile
import time
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from ..agents.session_files import Moment, SessionFiles
from ..errors import ACPSessionError, as_session_error
from ..sandbox import unlinked
from .saves import as_bytes, damaged, with_filler

_PROJECT = "*"  # in a name, it stands for the folder that the agent has for `cwd`
_PATIENCE: dict[Moment, float] = {"working": 0, "waiting": 1, "finished": 10}  # seconds
_POLL_SECONDS = 0.02


class SessionOnDisk:
    def __init__(
        self, provider: SessionFiles, folder: Path, session_id: str, cwd: str, secrets: list[str]
    ) -> None:
        self._provider, self._folder, self._id, self._cwd = provider, folder, session_id, cwd
        self._secrets = as_bytes(secrets)

    def read(self, moment: Moment) -> dict[str, bytes]:
        """Its files by name, as they are to be stored, once the agent has written them."""
        deadline = time.monotonic() + _PATIENCE[moment]
        while True:
            with as_session_error("Its session's files could not be read"):
                files = self._contents(self._paths())
            if files and self._provider.has_written(files, moment):
                return files
            if time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
            elif moment == "finished":
                raise ACPSessionError(
                    f"It did not write this turn to its session's files in {self._folder}, so "
                    "`portable` cannot save it. Check that it keeps its sessions, and that the "
                    "disk has room."
                )
            else:
                return files

    def restore(self, saved: dict[str, bytes], is_exact: bool) -> None:
        """Unless `is_exact`, a file that only goes further than the saved one stays as it is."""
        with as_session_error("Its session's files could not be put back"):
            places = {name: self._place(name) for name in saved}
            paths = self._paths()
            found = self._contents(paths)
            for name, content in saved.items():
                is_in_place = name in found and paths[name] == places[name]
                length = None if is_exact else len(content)
                if not (is_in_place and found[name][:length] == content):
                    self._write(places[name], self._provider.unpack_file(content, name, self._cwd))
                if name in paths and paths[name] != places[name]:  # it was in another `cwd`
                    paths[name].unlink()

    def _paths(self) -> dict[str, Path]:
        """No link is followed: the agent may have made one to a file that it cannot read."""
        project = self._provider.project_folder(self._folder, self._cwd)
        paths: dict[str, Path] = {}
        for found in self._provider.files_to_carry(self._folder, self._id):
            for path in (found, *found.rglob("*")):
                parts = list(path.relative_to(self._folder).parts)
                is_here = project is not None and path.is_relative_to(project)
                if project and path.is_relative_to(project.parent):
                    parts[len(project.relative_to(self._folder).parts) - 1] = _PROJECT
                name = "/".join(parts)
                is_wanted = self._is_carried(name) and (is_here or name not in paths)
                if is_wanted and path.is_file() and self._is_direct(path):
                    paths[name] = path
        return paths

    def _contents(self, paths: dict[str, Path]) -> dict[str, bytes]:
        files = {}
        for name, path in paths.items():
            with suppress(FileNotFoundError):  # the agent is still running
                content = self._provider.pack_file(self._read(path), name, self._cwd)
                if ".jsonl" in path.suffixes:  # half a line may end in half a secret
                    content = content[: content.rfind(b"\n") + 1]
                files[name] = with_filler(content, self._secrets)
        return files

    def _read(self, path: Path) -> bytes:
        """By way of a copy, since a confined agent may put a link there after it was checked."""
        with tempfile.TemporaryDirectory() as scratch:
            unlinked.copy_file(self._folder, Path(scratch), name := path.relative_to(self._folder))
            return Path(scratch, name).read_bytes()

    def _write(self, path: Path, content: bytes) -> None:
        """Likewise. It renames, so a process that has the old file open cannot write to the new."""
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            draft = Path(scratch, name := path.relative_to(self._folder))
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(content)
            unlinked.copy_file(Path(scratch), self._folder, name)

    def _place(self, name: str) -> Path:
        if "\0" in name or {"", ".", ".."} & set(name.split("/")) or not self._is_carried(name):
            raise damaged(f"{name!r:.200} is no file of a session")
        path = self._folder / name
        project = self._provider.project_folder(self._folder, self._cwd)
        if project and path.is_relative_to(anywhere := project.with_name(_PROJECT)):
            path = project / path.relative_to(anywhere)
        if not self._is_direct(path):
            raise ACPSessionError(
                f"A link is in the way of the session's file {path}. Put a real folder or file in "
                "its place, and run the graph again."
            )
        return path

    def _is_carried(self, name: str) -> bool:
        """So a save can never replace the agent's settings, which are in the same folder."""
        parts = PurePosixPath(name).parts
        globs = (pattern.format(id="*").split("/") for pattern in self._provider.portable_files)
        return any(len(g) <= len(parts) and all(map(fnmatchcase, parts, g)) for g in globs)

    def _is_direct(self, path: Path) -> bool:
        return path.resolve() == self._folder.resolve() / path.relative_to(self._folder)
