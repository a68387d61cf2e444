"""Brings this machine's private copies up to date from their saves."""

import json
import os
import re
import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

from ..errors import ACPWorkspaceError, FolderBusyError
from ..protocol.values import JSONObject, digest
from ..workspace import clone, copies
from ..workspace.folder import Folder, locked_folder
from ..workspace.git import GitFailed
from ..workspace.hold import Place
from ..workspace.journal import Line, Step, Turn
from ..workspace.kinds import PrivateCopy
from ..workspace.repository import Repository
from ..workspace.store import opened, short_id
from . import copy_repository, packs
from .copy_files import present_files, put_files, set_aside
from .copy_saves import unfinished_after
from .mark import Mark
from .saves import chain, damaged

_NO_SUCH_SANDBOX = {"kind": "agent's sandbox", "key": ""}  # with which `setup` is refused


@dataclass(frozen=True)
class Nodes:
    """This worker's: the name of the one that wants the copy, and the sandbox of each by name."""

    asking: str
    sandboxes: Mapping[str, JSONObject]


@dataclass(frozen=True)
class _Save:
    id: str
    line: str
    details: JSONObject
    files: bytes
    commits: bytes

    @staticmethod
    def read(save: JSONObject) -> "_Save":
        details = json.loads(zlib.decompress(save["details"]))
        return _Save(str(save["id"]), save["line"], details, save["files"], save["commits"])


def line_with(turn_id: str, saves: list[JSONObject]) -> tuple[str, JSONObject] | None:
    """Among all of a thread's saves, a turn's line, and its state as that turn began."""
    for save in saves:
        if "line" in save and _Save.read(save).details["turn"] == turn_id:
            return save["line"], _state([*map(_Save.read, chain(saves, save["id"]))])
    return None


def catch_up(place: Place, nodes: Nodes, saves: list[JSONObject], is_all: bool) -> None:
    """The chain has the saves of the place's line, after those of the lines that it came from.

    Args:
        is_all: No later save of the place's line counts, whatever this machine has stored.
    """
    read = [*map(_Save.read, saves)]
    with opened(place.store) as store:
        for line in dict.fromkeys(save.line for save in read):
            with locked_folder(store, (its := replace(place, line=line)).folder) as folder:
                copy = _Copy(folder, its, read)
                if not copy.is_up_to_date:
                    copy.bring_up_to_date(nodes)
                elif is_all and line == place.line:
                    copy.forget_later_saves()


def fits(cwd: str, state: JSONObject) -> bool:
    return os.path.isdir(cwd) and _misfit(cwd, state) is None


class _Copy:
    def __init__(self, folder: Folder, place: Place, saves: list[_Save]) -> None:
        self._folder, self._place, self._journal = folder, place, folder.store.journal
        self._own = [save for save in saves if save.line == place.line]
        self._chain = saves[: saves.index(self._own[-1]) + 1]
        self._state = _state(self._own)
        self._mark = Mark.of_line(self._journal, place.line)
        self._has_moved = bool(folder.row.copy and folder.row.copy["cwd"] != place.cwd)

    @property
    def is_up_to_date(self) -> bool:
        return self._own[-1].id in self._mark.saves and not self._has_moved

    def forget_later_saves(self) -> None:
        """The checkpointer may lack them, so the next save has to hold their work again."""
        self._mark_with(self._shared()).put_on(self._folder)

    def bring_up_to_date(self, nodes: Nodes) -> None:
        folder, place, state, kind = self._folder, self._place, self._state, self._place.kind
        assert isinstance(kind, PrivateCopy)
        if folder.live_holders():
            raise FolderBusyError(
                f"{folder.row.path} is in use, and another worker has taken the thread further. "
                "Try again when that turn or `open()` has ended."
            )
        if folder.row.copy and self._has_moved and nodes.asking not in state["nodes"]:
            raise ACPWorkspaceError(
                f"With `portable`, a thread has one private copy, and this machine's is of "
                f"{folder.row.copy['cwd']}, not {place.cwd}. Use that `cwd`, or another thread."
            )
        news = [save for save in self._own if save.id not in self._mark.saves]
        _check(state, news)
        if misfit := _misfit(place.cwd, state):
            raise ACPWorkspaceError(misfit)
        is_new = self._start(kind)
        if confined := state.get("confined"):  # `setup` may run what that node's agent wrote
            copies.confine(folder, place.sandbox or nodes.sandboxes.get(confined, _NO_SUCH_SANDBOX))
        copies.make_git_folder_safe(folder)
        try:
            self._unpack(self._chain if is_new else news, with_base=is_new)
        except GitFailed:  # what they build on was freed here
            self._unpack(self._chain, with_base=True)
        before = present_files(folder, (self._mark.state.get("tree"), state["tree"]))
        if "commit" in state:
            carried = self._mark.state.get("refs", ())
            copy_repository.write(copies.git_folder(folder), state, carried)
        put_files(folder, place.line, state, kind, before)
        with self._journal.transaction():
            self._mark_with(self._add_history(news)).put_on(folder)

    def _start(self, kind: PrivateCopy) -> bool:
        """Give it a copy, and a repository that borrows from this `cwd`. Tell if either is new."""
        folder, cwd = self._folder, self._place.cwd
        lacks_git = folder.row.copy and not copies.git_folder(folder).is_dir()
        if folder.row.copy is None:
            with locked_folder(folder.store, short_id(cwd), cwd) as source:
                copies.start_from(source, folder, kind)
            assert folder.row.copy is not None
            folder.row.copy.update(is_present=False, is_set_up=False, ready_at=None, brought=[])
        elif "commit" in self._state and (self._has_moved or lacks_git):
            if os.path.lexists(git_dir := copies.git_folder(folder)):
                set_aside(folder, git_dir)
            elif copies.is_present(folder):
                git_dir = copies.root_of(folder) / ".git"
            repository = Repository.around(cwd)
            assert repository is not None
            clone.clone(repository, git_dir)
            folder.row.copy.update(cwd=cwd, tips=clone.tips(git_dir))
        else:
            folder.row.copy["cwd"] = cwd
            return not self._mark.saves
        if "commit" in self._state:
            own_refs = copy_repository.refs_in(copies.git_folder(folder))
            self._mark = replace(self._mark, own_refs=own_refs)
        return True

    def _unpack(self, saves: list[_Save], *, with_base: bool) -> None:
        folder, state = self._folder, self._state
        store, git_dir = folder.store.objects.git, copies.git_folder(folder)
        if with_base and state.get("base") and folder.snapshot:
            borrowing = packs.borrowing(store, git_dir / "objects")
            lacking = packs.new_objects(borrowing, [state["base"]], [folder.snapshot.tree])
            packs.unpack(store, [packs.pack(borrowing, lacking)])
        packs.unpack(store, (save.files for save in saves))
        store.run("rev-list", "--objects", "--quiet", state["tree"])
        if "commit" in state:
            own, commit = clone.in_git_folder(git_dir), state["commit"]
            packs.unpack(own, (save.commits for save in saves if save.line == self._place.line))
            below = [f"^{commit}"] if commit else []
            own.run("rev-list", "--objects", "--quiet", *copy_repository.tips(state), *below)

    def _add_history(self, news: list[_Save]) -> dict[str, int]:
        """Put turns and steps into the journal, in place of any steps that were never stored."""
        journal, place, state, marks = self._journal, self._place, self._state, self._shared()
        thread = place.thread if digest(place.thread or "") == state["thread"] else None
        last_shared, turns = max(marks.values(), default=0), dict[str, Turn]()
        for id in {fields["id"] for save in self._own for fields in save.details["turns"]}:
            turn = turns[id] = journal.get(Turn, id) or Turn(id=id, line=place.line, thread=thread)
            turn.steps = [step for step in turn.steps if step <= last_shared]
        for save in news:
            for fields in save.details["steps"]:
                journal.put(step := Step(**fields, tree=""))
                for id in step.turns:
                    turns[id].steps.append(step.id)
            marks[save.id] = newest = journal.newest_step()
            for fields in save.details["turns"]:
                turns[fields["id"]] = replace(turns[fields["id"]], **fields, last_step=newest)
        line = Line(id=place.line, folder=place.folder, start=state["start"], head=state["head"])
        line.used = self._folder.row.used = time.time()
        journal.put(line, *turns.values())
        on_branch = journal.branch(line.head).keys()
        for step in journal.steps({id for turn in turns.values() for id in turn.steps}):
            journal.place(place.folder, [step], is_in=on_branch >= set(step.turns))
        return marks

    def _shared(self) -> dict[str, int]:
        known = self._mark.saves
        return {save.id: known[save.id] for save in self._own if save.id in known}

    def _mark_with(self, saves: dict[str, int]) -> Mark:
        unfinished = reduce(unfinished_after, (save.details for save in self._own), list[str]())
        return replace(self._mark, saves=saves, state=self._state, unfinished=unfinished)


def _state(saves: list[_Save]) -> JSONObject:
    state: JSONObject = reduce(or_, (save.details["state"] for save in saves))
    return state


def _check(state: JSONObject, saves: list[_Save]) -> None:
    """Git checks the paths in a tree, and the names of refs."""
    changed = (p for save in saves for step in save.details["steps"] for p in step["changes"])
    operation = state.get("operation", ())
    for path in (*state["modes"], *state["folders"], *state["large"], *changed, *operation):
        if "\0" in path or {"", ".", "..", ".git"} & set(path.split("/")):
            raise damaged(f"{path!r:.200} is no path within the copy")
    ids = (state["tree"], *filter(None, [state.get("base")]), *copy_repository.tips(state))
    if not (
        all(re.fullmatch(copy_repository.OBJECT_ID, id) for id in ids)
        and all(name.startswith("refs/") for name in state.get("refs", ()))
        and all(path.split("/")[0] in copy_repository.OPERATION_FILES for path in operation)
    ):
        raise damaged("they name something that git cannot hold")


def _misfit(cwd: str, state: JSONObject) -> str | None:
    """Why the copy cannot be made from that folder."""
    if "commit" not in state:
        return None
    repository, commit, prefix = Repository.around(cwd), state["commit"], state["prefix"]
    git = repository and repository.git
    if commit and not (git and copy_repository.resolved(git, f"{commit}^{{commit}}")):
        return (
            f"The thread's private copy began at the commit {commit}, which {cwd} does not have. "
            "Fetch it there, or give `cwd` a clone that has it, and run the graph again."
        )
    if repository is None:
        return f"The thread's private copy is of a repository, and {cwd} is none. Run `git init`."
    if repository.prefix != prefix:
        return (
            f"The thread's private copy is of the folder {prefix!r} of its repository, and `cwd` "
            f"is {repository.prefix!r}. Give `cwd` that folder."
        )
    return None
