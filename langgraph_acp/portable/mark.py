"""How far a private copy on this machine and the checkpointer agree."""

from dataclasses import dataclass, field
from typing import Self

from ..protocol.values import JSONObject
from ..workspace.folder import Folder
from ..workspace.hold import Place
from ..workspace.journal import FolderRow, Journal, Line, Turn
from ..workspace.store import all_stores, opened, store_of, store_with, stores_folder


@dataclass(frozen=True)
class Mark:
    """The copy's row keeps it under `saved`.

    Attributes:
        saves: For each save that the copy has, oldest first, the store's newest step by then.
        state: That of the last.
        unfinished: The turns whose ends are in none of them. No other turn can have a new step.
        own_refs: The refs as this machine's clone gave them, which each worker has for itself.
    """

    saves: dict[str, int] = field(default_factory=dict)
    state: JSONObject = field(default_factory=dict)
    unfinished: list[str] = field(default_factory=list)
    own_refs: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of_line(cls, journal: Journal, line_id: str | None) -> Self:
        row = _row_of(journal, line_id)
        return cls(**row.copy.get("saved", {})) if row and row.copy else cls()

    @property
    def newest(self) -> int | None:
        return next(map(int, reversed(self.saves)), None)

    def put_on(self, folder: Folder) -> None:
        assert folder.row.copy is not None
        folder.row.copy["saved"] = vars(self)
        folder.store.journal.put(folder.row)


def mark_at(place: Place) -> Mark:
    """An empty one, unless the place's copy is here and was made from the place's `cwd`."""
    with opened(place.store) as store:
        row = store.journal.get(FolderRow, place.folder)
        is_here = row and row.copy and row.copy["cwd"] == place.cwd
        return Mark.of_line(store.journal, place.line) if is_here else Mark()


def whereabouts(turn_id: str) -> tuple[str, Mark] | None:
    """If this machine has a turn, its line and that line's mark."""
    if stores_folder() / turn_id.partition("-")[0] not in all_stores():
        return None
    with opened(store_with(turn_id)) as store:
        turn = store.journal.get(Turn, turn_id)
        if turn is None or store.journal.get(Line, turn.line) is None:
            return None
        return turn.line, Mark.of_line(store.journal, turn.line)


def cwd_here(first_cwd: str, line_id: str) -> str | None:
    """The folder from which this machine has made a line's copy, if it has."""
    with opened(store_of(first_cwd)) as store:
        row = _row_of(store.journal, line_id)
        return row.copy["cwd"] if row and row.copy else None


def _row_of(journal: Journal, line_id: str | None) -> FolderRow | None:
    line = journal.get(Line, line_id)
    return journal.get(FolderRow, line.folder) if line else None
