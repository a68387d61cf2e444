"""All that is kept for one `cwd` on this machine, with its private copies."""

import os
import re
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..agents.own_folder import own_folder
from ..errors import ACPWorkspaceError
from ..protocol.values import digest
from .journal import Journal
from .locks import locked
from .objects import Objects

_JOURNAL = "journal.db"


@dataclass(frozen=True)
class Store:
    path: Path
    journal: Journal
    objects: Objects

    def new_id(self) -> str:
        """An id that leads to this store, and cannot be guessed."""
        return f"{self.path.name}-{secrets.token_hex(16)}"


def stores_folder() -> Path:
    return own_folder(os.environ, "workspaces")


def short_id(*parts: object) -> str:
    return digest(parts)[:16]


def store_of(cwd: str) -> Path:
    return stores_folder() / short_id(cwd)


def store_with(id: str) -> Path:
    """The store that gave out an id."""
    if re.fullmatch(r"[0-9a-f]{16}-[0-9a-f]{32}", id):
        path = stores_folder() / id[:16]
        if (path / _JOURNAL).exists():
            return path
    raise unknown_changes()


def unknown_changes() -> ACPWorkspaceError:
    return ACPWorkspaceError(
        f"{stores_folder()} does not hold these changes: they were pruned or forgotten, or are on "
        "another machine. Read them where the agent worked, as the same user."
    )


def all_stores() -> list[Path]:
    return sorted(journal.parent for journal in stores_folder().glob(f"*/{_JOURNAL}"))


@contextmanager
def opened(path: Path, *, alone: bool = False) -> Iterator[Store]:
    """Many may use a store at once, each under its folder's lock. Freeing space is `alone`."""
    try:
        with (
            locked(path / "lock", is_shared=not alone) as lock,
            closing(Journal(path / _JOURNAL)) as journal,
            closing(Objects(path / "snapshots.git", [lock])) as objects,
        ):
            yield Store(path, journal, objects)
    except ACPWorkspaceError:
        raise
    except sqlite3.Error as error:
        raise ACPWorkspaceError(
            f"{path / _JOURNAL} cannot be used: {error}. Free some space if the disk is full. If "
            "the file is damaged, move its folder away, and new threads will start afresh."
        ) from error
    except OSError as error:
        raise ACPWorkspaceError(
            f"The files could not be read or saved: {error}. Put that right, or have `.gitignore` "
            "ignore the file, and try again."
        ) from error
