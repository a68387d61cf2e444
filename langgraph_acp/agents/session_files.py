"""Where an agent keeps its sessions, so that a thread's can be moved or deleted with it."""

import glob
import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Literal

# Where a turn stands when it is saved: under way, waiting for a person or a tool, or at its end.
Moment = Literal["working", "waiting", "finished"]


class SessionFiles:
    """The part of a provider that `forget` and `portable` call.

    Attributes:
        session_files: Globs for a session's files and folders within `session_folder`, in which
            `{id}` stands for its id.
        portable_files: Globs like those, for what another machine needs to go on with a session.
            With none, `portable` is refused.
        resumes_before_forking: Whether it can fork at a cursor only in a session that it has had
            open on this machine.
    """

    session_files: ClassVar[Sequence[str]] = ()
    portable_files: ClassVar[Sequence[str]] = ()
    resumes_before_forking: ClassVar[bool] = False

    def session_folder(self, env: Mapping[str, str]) -> Path | None:
        """The folder that holds the sessions, given the agent's variables. `None` is unknown.

        It runs in a worker thread, and its result is kept in the thread's records.
        """
        return None

    def delete_sessions(self, folder: Path, session_ids: Collection[str]) -> None:
        """Delete those of the sessions that are there. No process of ours has them any more."""
        for session_id in session_ids:
            for path in self.files_of(folder, session_id):
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                else:
                    path.unlink()

    def files_of(self, folder: Path, session_id: str) -> list[Path]:
        return _matches(folder, self.session_files, session_id)

    def files_to_carry(self, folder: Path, session_id: str) -> list[Path]:
        """The files and folders to save. Each must match `portable_files`, with any id."""
        return _matches(folder, self.portable_files, session_id)

    def project_folder(self, folder: Path, cwd: str) -> Path | None:
        """The folder within `folder` in which it looks for the sessions of `cwd`, if it has one."""
        return None

    def pack_file(self, content: bytes, name: str, cwd: str) -> bytes:
        """A file as it is to be saved: not compressed, and the same in any `cwd`."""
        return content

    def unpack_file(self, content: bytes, name: str, cwd: str) -> bytes:
        """The reverse of `pack_file`, for this machine's `cwd`."""
        return content

    def has_written(self, files: Mapping[str, bytes], moment: Moment) -> bool:
        """Whether the packed files have caught up, for an agent that writes them late."""
        return True


def _matches(folder: Path, globs: Sequence[str], session_id: str) -> list[Path]:
    if not session_id.strip(".") or "/" in session_id:  # the agent chose it
        return []
    patterns = (pattern.format(id=glob.escape(session_id)) for pattern in globs)
    return [path for pattern in patterns for path in folder.glob(pattern)]
