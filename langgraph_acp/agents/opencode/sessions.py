"""Where OpenCode keeps its sessions: as rows of one SQLite database."""

import sqlite3
from collections.abc import Collection, Mapping
from contextlib import closing
from pathlib import Path

from ..own_folder import home_folder
from ..session_files import SessionFiles

# Its own `session delete` takes seconds for each. The other tables' rows go with these.
_WITH_SUBAGENTS = """
WITH RECURSIVE going(id) AS
    (VALUES (?) UNION SELECT s.id FROM session s, going g WHERE s.parent_id = g.id)
"""
_DELETIONS = (
    "DELETE FROM event_sequence WHERE aggregate_id IN going",
    "DELETE FROM session WHERE id IN going",
)


class OpenCodeSessions(SessionFiles):
    def session_folder(self, env: Mapping[str, str]) -> Path:
        return Path(env.get("XDG_DATA_HOME") or home_folder(env) / ".local" / "share", "opencode")

    def delete_sessions(self, folder: Path, session_ids: Collection[str]) -> None:
        if not (path := folder / "opencode.db").exists():
            return
        try:
            with closing(sqlite3.connect(path, timeout=30)) as database:
                database.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; BEGIN")
                for deletion in _DELETIONS:
                    database.executemany(_WITH_SUBAGENTS + deletion, [(id,) for id in session_ids])
                database.commit()
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.Error as error:
            raise OSError(f"{path}: {error}") from error
