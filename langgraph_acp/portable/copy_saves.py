"""A private copy as saves: its turns and steps, its files, and its repository's commits.

A save's *state* says where the copy stood. `docs/stored-formats.md` describes each field.
"""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

from ..protocol.values import JSONObject, digest
from ..workspace import clone, copies
from ..workspace.folder import Folder, locked_folder
from ..workspace.hold import Place
from ..workspace.journal import Journal, Line, Step, Turn
from ..workspace.store import opened
from . import copy_repository, packs
from .mark import Mark
from .saves import new_save, with_filler

Stage = Literal["begins", "works", "ends"]


@dataclass(frozen=True, kw_only=True)
class Occasion:
    """Why a save is made.

    Attributes:
        turn: The turn that is at that `stage`, or `None` after a plain node's `open()`.
        records: The key of the line's records.
        follows: For a line's first save, the save of the line that it starts from.
    """

    turn: str | None
    stage: Stage
    records: str
    follows: int | None = None


def make_save(
    place: Place, occasion: Occasion, node: str, secrets: list[bytes]
) -> tuple[JSONObject, Mark] | None:
    """What is new in the copy, if anything is, and its mark once that is stored."""
    with _folder(place) as folder:
        copies.make_git_folder_safe(folder)
        maker = _Maker(folder, place, occasion, secrets)
        if occasion.turn is None:
            if maker.steps:  # a turn has yet to save them, and knows more secrets
                return None
            folder.record()
        state = maker.state(node)
        if occasion.stage == "works" and state == maker.mark.state and not maker.steps:
            return None
        try:
            return maker.save(state)
        except packs.Unsavable:
            if not maker.may_hold_back:
                raise
            return maker.save_of_turn_alone(state)


def note_stored(place: Place, mark: Mark) -> None:
    with _folder(place) as folder:
        mark.put_on(folder)


class _Maker:
    def __init__(
        self, folder: Folder, place: Place, occasion: Occasion, secrets: list[bytes]
    ) -> None:
        self._folder, self._place, self._occasion, self._secrets = folder, place, occasion, secrets
        self._journal, self._git_dir = folder.store.journal, copies.git_folder(folder)
        line = self._journal.get(Line, place.line)
        assert line is not None
        self._line, self._turn = line, self._journal.get(Turn, occasion.turn)
        self.mark = Mark.of_line(self._journal, line.id)
        self._source = self.mark if self.mark.saves else self._first_mark()
        self._last_saved = self.mark.saves.get(str(self.mark.newest), 0)
        self._newest_step = self._journal.newest_step()
        turns = _turns(self._journal, self.mark.unfinished)
        self.steps = self._journal.steps(
            {s for t in turns for s in t.steps if s > self._last_saved}
        )

    def state(self, node: str) -> JSONObject:
        snapshot, earlier = self._folder.snapshot, self._source.state
        assert snapshot is not None
        state = earlier | {
            "thread": digest(self._place.thread or ""),
            "records": self._occasion.records,
            "nodes": sorted({*earlier.get("nodes", ()), node}),
            "start": self._line.start,
            "head": self._line.head,
            "tree": snapshot.tree,
            "umask": snapshot.umask,
            "modes": snapshot.modes,
            "folders": snapshot.folders,
            "large": sorted(path for path, why in snapshot.skipped.items() if why == "large"),
        }
        if self._place.sandbox and self._occasion.turn:
            state["confined"] = node
        if "commit" in state and self._git_dir.is_dir():
            own_refs = self._source.own_refs
            state |= copy_repository.read(self._git_dir, own_refs, earlier.get("refs", ()))
        return state

    def save(self, state: JSONObject) -> tuple[JSONObject, Mark]:
        self._refuse_secrets_in(state)
        files, commits = self._files(state), self._commits(state)
        return self._assemble(state, self.steps, self._newest_step, files, commits)

    @property
    def may_hold_back(self) -> bool:
        """A turn may begin in a copy that cannot be saved, so that the agent can put that right."""
        turn, heads = self._turn, (self.mark.state.get("head"),)
        is_start = self._occasion.stage == "begins" and bool(self.mark.saves)
        return is_start and turn is not None and (turn.id in heads or turn.parent in heads)

    def save_of_turn_alone(self, state: JSONObject) -> tuple[JSONObject, Mark]:
        news = {name: state[name] for name in ("head", "nodes", "confined") if name in state}
        return self._assemble(self.mark.state | news, [], self._last_saved, b"", b"")

    def _first_mark(self) -> Mark:
        """That of the copy that this one was made from, or else what this machine's clone gives."""
        start, copy = self._journal.get(Turn, self._line.start), self._folder.row.copy
        if start and (parent := Mark.of_line(self._journal, start.line)).saves:
            return parent
        if not (copy and self._git_dir.is_dir()):
            return Mark()
        origin = copy_repository.origin(self._git_dir, copy["prefix"])
        return Mark(state=origin, own_refs=copy_repository.refs_in(self._git_dir))

    def _assemble(
        self, state: JSONObject, steps: list[Step], last_step: int, files: bytes, commits: bytes
    ) -> tuple[JSONObject, Mark]:
        occasion, mark = self._occasion, self.mark
        ids = [*filter(None, [occasion.turn]), *(id for step in steps for id in step.turns)]
        turns = _turns(self._journal, list(dict.fromkeys(ids)))
        details = {
            "state": {k: v for k, v in state.items() if k not in mark.state or mark.state[k] != v},
            "turn": occasion.turn,
            "stage": occasion.stage,
            "turns": [self._fields(t, "id", "parent", "not_covered", "last_turn") for t in turns],
            "steps": [
                self._fields(step, "changes", "turns", "hidden", "secrets") for step in steps
            ],
        }
        save = new_save(
            mark.newest or occasion.follows,
            line=self._line.id,
            details=zlib.compress(json.dumps(details, separators=(",", ":")).encode()),
            files=files,
            commits=commits,
        )
        return save, replace(
            self._source,
            saves=mark.saves | {str(save["id"]): last_step},
            state=state,
            unfinished=unfinished_after(mark.unfinished, details),
        )

    def _refuse_secrets_in(self, state: JSONObject) -> None:
        """In its names and texts. Git's objects are checked as they are packed."""
        paths = (*state["modes"], *state["folders"], *state["large"])
        unmerged = (entry.partition("\t")[2] for entry in state.get("conflicts", ()))
        texts = {name: name for name in (*paths, *unmerged, *state.get("refs", ()))}
        texts |= {f".git/{name}": text for name, text in state.get("operation", {}).items()}
        texts[".git/HEAD"] = state.get("branch", "")
        if found := [self._masked(name) for name, t in texts.items() if self._masked(t) != t]:
            raise packs.has_secret(self._folder.row.path, sorted(found))

    def _fields(self, row: Turn | Step, *names: str) -> JSONObject:
        """A path that is past or not covered cannot be mended, so a secret in it becomes filler."""
        fields = {name: getattr(row, name) for name in names}
        if isinstance(row, Turn):
            return fields | {"not_covered": [*map(self._masked, row.not_covered)]}
        changes = {self._masked(path): change for path, change in row.changes.items()}
        return fields | {"changes": changes, "hidden": [*map(self._masked, row.hidden)]}

    def _masked(self, text: str) -> str:
        return os.fsdecode(with_filler(os.fsencode(text), self._secrets))

    def _files(self, state: JSONObject) -> bytes:
        is_chained = self.mark.saves or self._source.newest == self._occasion.follows
        earlier = self._source.state.get("tree") if is_chained else None
        if state["tree"] == earlier and not self.steps:
            return b""
        git, known = self._folder.store.objects.git, [*filter(None, (earlier, state.get("base")))]
        if state.get("base") and self._git_dir.is_dir():
            git = packs.borrowing(git, self._git_dir / "objects")
        present = packs.new_objects(git, [state["tree"]], known)
        packs.check(git, present, self._secrets, self._folder.row.path)
        # Only a rewind needs these. One that cannot be saved must not fail every later save too.
        blobs = {blob for step in self.steps for blob in step.blobs}.difference(present)
        past = packs.new_objects(git, blobs, [state["tree"], *known]) if blobs else {}
        return packs.pack(git, present | packs.savable(git, past, self._secrets), known)

    def _commits(self, state: JSONObject) -> bytes:
        wanted = copy_repository.tips(state)
        known = copy_repository.tips(self.mark.state or {"commit": state.get("commit")})
        if set(wanted) <= set(known):
            return b""
        git = clone.in_git_folder(self._git_dir)
        objects = packs.new_objects(git, wanted, [*known, *(f"{id}^{{tree}}" for id in known)])
        packs.check(git, objects, self._secrets, self._folder.row.path)
        return packs.pack(git, objects, known)


def unfinished_after(unfinished: list[str], details: JSONObject) -> list[str]:
    others = [id for id in unfinished if id != details["turn"]]
    return [*others, details["turn"]] if details["turn"] and details["stage"] != "ends" else others


@contextmanager
def _folder(place: Place) -> Iterator[Folder]:
    with opened(place.store) as store, locked_folder(store, place.folder) as folder:
        yield folder


def _turns(journal: Journal, ids: list[str]) -> list[Turn]:
    return [turn for id in ids if (turn := journal.get(Turn, id))]
