"""Where Gemini keeps its sessions."""

import os
from collections.abc import Mapping
from pathlib import Path

from ...protocol.values import digest
from ..own_folder import home_folder
from ..session_files import SessionFiles


def gemini_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or home_folder(env), ".gemini")


class GeminiSessions(SessionFiles):
    session_files = ("tmp/*/chats/{id}", "tmp/*/{id}", "tmp/*/tool-outputs/session-{id}")
    portable_files = ("tmp/*/chats/session-*.jsonl", *session_files)

    def session_folder(self, env: Mapping[str, str]) -> Path:
        return gemini_home(env)

    def files_of(self, folder: Path, session_id: str) -> list[Path]:
        # A chat's name has only the start of its id.
        chats = folder.glob("tmp/*/chats/session-*.jsonl")
        named = (path for path in chats if path.stem.endswith(f"-{session_id[:8]}"))
        own = [
            path for path in named if f'"sessionId":"{session_id}"'.encode() in path.read_bytes()
        ]
        return [*own, *super().files_of(folder, session_id)]

    def files_to_carry(self, folder: Path, session_id: str) -> list[Path]:
        return self.files_of(folder, session_id)

    def project_folder(self, folder: Path, cwd: str) -> Path:
        """It takes whichever folder is marked as that of `cwd`."""

        def is_direct(path: Path) -> bool:  # a confined agent can leave links here
            return Path(os.path.realpath(path)) == folder.resolve() / path.relative_to(folder)

        for mark in filter(is_direct, folder.glob("tmp/*/.project_root")):
            if mark.read_bytes().strip() == os.fsencode(cwd):
                return mark.parent
        if not is_direct(mark := folder / "tmp" / digest(cwd) / ".project_root"):
            raise OSError(f"A link is in the way of {mark}")
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.write_bytes(os.fsencode(cwd))
        return mark.parent
