"""Where a confined agent's sessions are kept: one home for each conversation.

A home has `files`, which the sandbox shows as the agent's session folder. Beside it and out of the
agent's reach are `thread`, with the thread's id, `opened/`, with a file for each session, and
`saved`, which is there while the checkpointer has all that the home holds.
"""

import os
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from ..agents.own_folder import own_folder
from ..protocol.values import digest

_IN_USE = ("LANGGRAPH_ACP_HOME", "LANGGRAPH_ACP_FOLDER")
_RECORDED = re.compile(r"/homes/([0-9a-f]{32})/files\Z")


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def new(cls) -> Self:
        return cls(_homes() / secrets.token_hex(16))

    @classmethod
    def with_files(cls, recorded: str | None) -> Self | None:
        """The home that a record names, on this machine. Another worker may have written it."""
        found = _RECORDED.search(recorded or "")
        return cls(_homes() / found[1]) if found else None

    @classmethod
    def all(cls) -> list[Self]:
        return [cls(path) for path in sorted(_homes().iterdir())]

    @property
    def files(self) -> Path:
        return self.path / "files"

    @property
    def thread(self) -> str | None:
        with suppress(OSError):
            return os.fsdecode((self.path / "thread").read_bytes()) or None
        return None

    @property
    def used(self) -> float:
        return self.path.stat().st_mtime

    @property
    def is_saved(self) -> bool:
        return (self.path / "saved").exists()

    def note_saved(self) -> None:
        with suppress(OSError):  # then `prune` only keeps it longer
            (self.path / "saved").touch()

    def enter(self, thread: str) -> None:
        """Make it if need be, and note that it is used now."""
        for folder in (self.path, self.files, self.path / "opened"):
            folder.mkdir(mode=0o700, exist_ok=True)
        (self.path / "thread").write_bytes(thread.encode(errors="replace"))
        (self.path / "saved").unlink(missing_ok=True)
        os.utime(self.path)

    def note_session(self, agent: str, session_id: str) -> None:
        self._mark(agent, session_id).touch()

    def has_opened(self, agent: str, session_id: str) -> bool:
        return self._mark(agent, session_id).exists()

    def _mark(self, agent: str, session_id: str) -> Path:
        return self.path / "opened" / digest([agent, session_id])


def using(home: Home, cwd: str) -> dict[str, str]:
    """Variables for a sandbox's own process, by which any other can tell what it has mounted."""
    return dict(zip(_IN_USE, (str(home.path), cwd), strict=True))


def places_in_use() -> set[Path]:
    """The homes and the working folders of the confined agents on this machine."""
    environments = (process.info["environ"] or {} for process in psutil.process_iter(["environ"]))
    return {Path(env[name]) for env in environments for name in _IN_USE if name in env}


def _homes() -> Path:
    return own_folder(os.environ, "sandboxes", "homes")
