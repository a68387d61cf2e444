"""Where Claude keeps its sessions."""

from collections.abc import Mapping
from pathlib import Path

from ..session_files import SessionFiles
from .account import claude_home


class ClaudeSessions(SessionFiles):
    session_files = (
        *("projects/*/{id}.jsonl", "projects/*/{id}"),  # the second has subagents and long outputs
        *("file-history/{id}", "session-env/{id}", "tasks/{id}", "debug/{id}.txt"),
    )
    # It finds a session under any project's folder, and goes on writing there.
    portable_files = ("projects/*/{id}.jsonl", "projects/*/{id}", "tasks/{id}")

    def session_folder(self, env: Mapping[str, str]) -> Path:
        return claude_home(env)
