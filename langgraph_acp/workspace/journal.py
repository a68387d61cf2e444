"""The history of one store, in SQLite. `docs/stored-formats.md` describes each field.

A *line* is one thread's work in one folder. Its turns form a tree, and its `head` is the one whose
files the folder has. A *step* is what changed between two snapshots, and belongs to each turn that
had the folder then.
"""

import json
import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from ..errors import ACPWorkspaceError
from .disk import Changes, loaded

FORMAT = 1

_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS folders (id TEXT PRIMARY KEY, data TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS lines (id TEXT PRIMARY KEY, data TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS turns (id TEXT PRIMARY KEY, data TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS steps (id INTEGER PRIMARY KEY AUTOINCREMENT, data TEXT);
CREATE TABLE IF NOT EXISTS writes (id INTEGER PRIMARY KEY AUTOINCREMENT, data TEXT);
CREATE TABLE IF NOT EXISTS placed (folder TEXT, step INTEGER, is_in INTEGER,
    PRIMARY KEY (folder, step)) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


@dataclass(kw_only=True)
class Row:
    table: ClassVar[str]
    id: Any = None


@dataclass(kw_only=True)
class FolderRow(Row):
    table = "folders"
    path: str
    used: float = 0.0
    snapshot: dict[str, Any] | None = None
    writing: int | None = None
    copy: dict[str, Any] | None = None
    strays: list[str] = field(default_factory=list)
    git_branch: str = ""


@dataclass(kw_only=True)
class Line(Row):
    table = "lines"
    folder: str
    start: str | None = None
    head: str | None = None
    used: float = 0.0


@dataclass(kw_only=True)
class Turn(Row):
    table = "turns"
    line: str
    thread: str | None = None
    parent: str | None = None
    steps: list[int] = field(default_factory=list)
    not_covered: list[str] = field(default_factory=list)
    git_branches: list[str] = field(default_factory=list)
    last_turn: str | None = None
    last_step: int = 0


@dataclass(kw_only=True)
class _Changing(Row):
    changes: Changes

    def __post_init__(self) -> None:
        self.changes = loaded(self.changes)

    @property
    def blobs(self) -> set[str]:
        entries = (entry for change in self.changes.values() for entry in change)
        return {entry.blob for entry in entries if entry and entry.blob}


@dataclass(kw_only=True)
class Step(_Changing):
    table = "steps"
    turns: list[str]
    tree: str
    hidden: list[str] = field(default_factory=list)
    secrets: list[tuple[str, int, int]] | None = None
    moved: list[str] = field(default_factory=list)

    @property
    def undoable(self) -> Changes:
        """A file that was moved into view has no old path to go back to."""
        staying = set(self.moved)
        return {path: change for path, change in self.changes.items() if path not in staying}


@dataclass(kw_only=True)
class Write(_Changing):
    table = "writes"
    line: str
    at: float = field(default_factory=time.time)


R = TypeVar("R", bound=Row)


class Journal:
    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path, timeout=60, isolation_level=None)
        try:
            self._database.execute("PRAGMA journal_mode = TRUNCATE")
            [found] = self._database.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                raise ACPWorkspaceError(
                    f"The snapshots in {path.parent} have format {found}, and this release reads "
                    f"up to {FORMAT}. Upgrade langgraph-acp."
                )
            if not found:
                self._database.executescript(_SCHEMA)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._database.execute("BEGIN IMMEDIATE")
        with self._database:
            yield

    def get(self, kind: type[R], id: object) -> R | None:
        return next(iter(self._select(kind, "WHERE id = ?", id)), None)

    def all(self, kind: type[R]) -> list[R]:
        return self._select(kind, "")

    def put(self, *rows: Row) -> None:
        for row in rows:
            data = {name: value for name, value in vars(row).items() if name != "id"}
            done = self._database.execute(
                f"REPLACE INTO {row.table} VALUES (?, ?)",
                (row.id, json.dumps(data, separators=(",", ":"))),
            )
            row.id = done.lastrowid if row.id is None else row.id

    def delete(self, *rows: Row) -> None:
        for row in rows:
            self._database.execute(f"DELETE FROM {row.table} WHERE id = ?", (row.id,))
            if isinstance(row, FolderRow | Step):
                column = "step" if isinstance(row, Step) else "folder"
                self._database.execute(f"DELETE FROM placed WHERE {column} = ?", (row.id,))

    def branch(self, head: str | None) -> dict[str, Turn]:
        """A turn and all those before it, newest first."""
        turns = {}
        while head and (turn := self.get(Turn, head)):
            turns[head], head = turn, turn.parent
        return turns

    def steps(self, ids: Collection[int]) -> list[Step]:
        """Oldest first."""
        return [step for id in sorted(ids) if (step := self.get(Step, id))]

    def newest_step(self) -> int:
        return self._database.execute("SELECT max(id) FROM steps").fetchone()[0] or 0

    def is_in(self, folder: str, step: int) -> bool | None:
        """Whether we last put a step into a folder or took it out, if we ever did either."""
        query = "SELECT is_in FROM placed WHERE folder = ? AND step = ?"
        found = self._database.execute(query, (folder, step)).fetchone()
        return found and bool(found[0])

    def place(self, folder: str, steps: Collection[Step], *, is_in: bool) -> None:
        rows = [(folder, step.id, is_in) for step in steps]
        self._database.executemany("REPLACE INTO placed VALUES (?, ?, ?)", rows)

    def _select(self, kind: type[R], where: str, *values: object) -> list[R]:
        rows = self._database.execute(f"SELECT id, data FROM {kind.table} {where}", values)
        return [kind(id=id, **json.loads(data)) for id, data in rows.fetchall()]
