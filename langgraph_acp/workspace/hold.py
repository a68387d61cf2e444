"""A turn's hold on its folder: from the snapshot before it works to the one after."""

import os
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from ..agents.own_folder import home_folder
from ..errors import ACPWorkspaceError, FolderBusyError
from ..protocol.scrubbing import Scrubber
from ..protocol.values import JSONObject
from . import copies, idle
from .disk import remove_tree
from .folder import Folder, locked_folder
from .holders import Presence
from .journal import Line, Step, Turn
from .kinds import Limits, PrivateCopy, TrackedFolder
from .store import Store, opened, short_id, store_of, store_with, stores_folder, unknown_changes
from .work import Work

WAIT_SECONDS = 60  # for a folder that another thread has
POLL_SECONDS = 0.1


class SnapshotsLost(ACPWorkspaceError):
    """They were pruned, or are on another machine."""


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where a turn belongs.

    Attributes:
        cwd: The real path of the user's folder.
        line: Names the work of one thread, or of one `Send` branch, in one folder.
        key: Names the copy, which otherwise is the line's own.
        head: The newest turn on the branch, or `None` for where the line began. A new line of a
            copy starts from that turn's folder.
        is_known: The line has had a turn, so the store must have it.
        stays: There is no history to follow, so `head` is wherever the line is.
        continues: The turn that goes on, after a pause or in a retry.
        idle_seconds: How long a copy stays once nobody uses it.
        sandbox: Names the one in which a copy's `setup` runs from now on.
        first_cwd: Where the first worker of a portable thread had `cwd`. Turns' ids name its store.
    """

    cwd: str
    kind: TrackedFolder | PrivateCopy
    line: str
    thread: str | None = None
    key: str | None = None
    head: str | None = None
    is_known: bool = False
    stays: bool = False
    continues: str | None = None
    idle_seconds: float
    first_cwd: str | None = None
    sandbox: JSONObject | None = None

    @property
    def store(self) -> Path:
        return store_of(self.first_cwd or self.cwd)

    @property
    def folder(self) -> str:
        if isinstance(self.kind, TrackedFolder):
            return short_id(self.cwd)
        return short_id("key", self.key) if self.key else short_id("line", self.line)


@dataclass(frozen=True)
class Taken:
    path: str  # where the agent works
    turn: str
    before: str | None  # the turn that it follows
    head: str
    restored: JSONObject | None


class Hold:
    """Keeps a folder on one branch, safe from other threads and from clean-up."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._held: tuple[Path, str, Presence, str | None] | None = None
        self._is_released = False

    def take(self, place: Place) -> Taken:
        """Put the folder on the turn's branch, and begin to record.

        Raises:
            FolderBusyError: Another has it. `take` may be called again.
            ACPWorkspaceError: It cannot be done, and no file of the user's was touched.
        """
        _refuse_too_wide(place.cwd)
        with self._mutex, opened(place.store) as store:
            journal = store.journal
            with locked_folder(store, place.folder, place.cwd) as folder:
                line = journal.get(Line, place.line)
                if (place.is_known and not line) or (
                    place.head and not journal.get(Turn, place.head)
                ):
                    raise _lost(place.cwd)
                self._admit(folder, place.line, place.thread)
                line = line or _new_line(folder, place)
                if isinstance(place.kind, PrivateCopy):
                    copies.make_ready(folder, place.kind, place.idle_seconds)
                    copies.confine(folder, place.sandbox)
                head = line.head if place.stays else place.head or line.start
                restored = _put_on_branch(folder, line, head, place.kind)
                turn = journal.get(Turn, place.continues)
                if not (turn and turn.line == line.id and _leads_to(store, turn, head)):
                    turn = Turn(id=store.new_id(), line=line.id, thread=place.thread, parent=head)
                    turn.git_branches, line.head = [folder.git_branch()], turn.id
                line.used = time.time()
                with journal.transaction():
                    journal.put(turn, line)
                self._enter(folder, line, place.thread, turn.id)
                return Taken(folder.row.path, turn.id, turn.parent, str(line.head), restored)

    def open(self, turn_id: str) -> Path:
        """Put a turn's folder as it was when that turn ended. It raises as `take` does."""
        with self._mutex, opened(store_with(turn_id)) as store:
            journal, turn = store.journal, Work(store, turn_id).turn
            if (line := journal.get(Line, turn.line)) is None:
                raise unknown_changes()
            with locked_folder(store, line.folder) as folder:
                line = journal.get(Line, line.id) or line  # as it is under the lock
                self._admit(folder, line.id, turn.thread)
                if folder.row.copy:
                    copies.make_ready(folder)
                # The tool of a later turn, or a node beside it, gets the folder as that has it.
                is_at_work = any(holder.turn for holder in folder.live_holders())
                if not (is_at_work and _leads_to(store, turn, line.head)):
                    _put_on_branch(folder, line, turn.last_turn or turn.id, None)
                line.used = time.time()
                journal.put(line)
                self._enter(folder, line, turn.thread, None)
                return Path(folder.row.path)

    def record(self, scrubber: Scrubber | None) -> None:
        """Record what the turn has changed so far, and keep the folder."""
        with self._mutex:
            if self._held and (turn_id := self._held[3]):
                with opened(self._held[0]) as store, locked_folder(store, self._held[1]) as folder:
                    _end_turn(folder, turn_id, scrubber)

    def release(self, scrubber: Scrubber | None = None) -> JSONObject | None:
        """Record what the turn changed, and return its `ref`. It may be called again.

        Args:
            scrubber: Knows the secrets that a diff of the changes must mask.
        """
        self._is_released = True
        with self._mutex:
            if self._held is None:
                return None
            (path, folder_id, presence, turn_id), self._held = self._held, None
            try:
                with opened(path) as store, locked_folder(store, folder_id) as folder:
                    ref = _end_turn(folder, turn_id, scrubber) if turn_id else None
                    presence.file.unlink(missing_ok=True)
                    if not turn_id:
                        folder.row.used = time.time()
                        store.journal.put(folder.row)
                    idle.watch(folder)
                    return ref
            finally:
                presence.leave()

    def _admit(self, folder: Folder, line: str, thread: str | None) -> None:
        if self._is_released:
            raise ACPWorkspaceError("The run ended before it had its folder.")
        if any((holder.line, holder.thread) != (line, thread) for holder in folder.live_holders()):
            raise FolderBusyError(
                f"Another thread is at work in {folder.row.path}. Try again when its turn has "
                "ended, or give each thread a folder of its own with `workspace=PrivateCopy()`."
            )

    def _enter(self, folder: Folder, line: Line, thread: str | None, turn: str | None) -> None:
        presence = Presence(folder.own, line.id, thread, turn)
        self._held = (folder.store.path, folder.row.id, presence, turn)


def _refuse_too_wide(cwd: str) -> None:
    if home_folder({}).is_relative_to(cwd):
        raise ACPWorkspaceError(
            f"`cwd` is {cwd}, which is or holds the home folder, and that is too much for a "
            "`workspace`. Give `cwd` the folder of one project."
        )
    if (stores := stores_folder()).is_relative_to(cwd):
        raise ACPWorkspaceError(
            f"`cwd` holds {stores}, where its snapshots would go. Set XDG_DATA_HOME to a folder "
            "outside it."
        )


def _lost(folder: str) -> SnapshotsLost:
    return SnapshotsLost(
        f"This machine lacks the thread's snapshots of {folder}: they were pruned, or are on "
        "another machine. Nothing was touched. Run the thread where they are, or pass "
        'on_lost="restart" to go on from the files as they are.'
    )


def _new_line(folder: Folder, place: Place) -> Line:
    store, journal = folder.store, folder.store.journal
    line = Line(id=place.line, folder=place.folder, start=place.head, used=time.time())
    # A line's own copy can only be left from a start that was cut short.
    if isinstance(place.kind, PrivateCopy) and not (place.key and folder.row.copy):
        turn = journal.get(Turn, place.head)
        parent = turn and journal.get(Line, turn.line)
        if turn and not parent:
            raise _lost(place.cwd)
        source_id = parent.folder if parent else short_id(place.cwd)
        try:
            with locked_folder(store, source_id, place.cwd) as source:
                origin = copies.start_from(source, folder, place.kind)
                parent = parent and journal.get(Line, parent.id)  # as it is under the lock
            copies.lay_out(folder, origin)
        except BaseException:
            remove_tree(folder.own / "files")
            raise
        line.head, folder.is_new = parent.head if parent else None, True
        journal.put(line)
    return line


def _put_on_branch(
    folder: Folder, line: Line, head: str | None, limits: Limits | None
) -> JSONObject | None:
    idle.watch(folder)
    if not folder.is_new:
        folder.record(limits)
    restored = folder.restore(line, head)
    if folder.row.copy:
        copies.set_up(folder)
    return restored


def _leads_to(store: Store, turn: Turn, head: str | None) -> bool:
    return turn.id == head or turn.id in store.journal.branch(head)


def _end_turn(folder: Folder, turn_id: str, scrubber: Scrubber | None) -> JSONObject:
    store, journal = folder.store, folder.store.journal
    folder.record()
    turn = Work(store, turn_id).turn
    line = journal.get(Line, turn.line)
    assert line is not None
    turn.git_branches[1:] = [folder.git_branch()]
    turn.last_turn, turn.last_step, line.used = line.head, journal.newest_step(), time.time()
    steps = _with_secrets_found(store, turn, scrubber.forms) if scrubber and scrubber.forms else []
    with journal.transaction():
        journal.put(turn, line, *steps)
    return Work(store, turn_id).ref()


def _with_secrets_found(store: Store, turn: Turn, secrets: list[str]) -> list[Step]:
    """Note where they stand in the saved files, so that any process can mask them in a diff."""
    ids, earlier = list(turn.steps), store.journal.get(Turn, turn.parent)
    while earlier and not earlier.last_turn:  # its host was killed
        ids += earlier.steps
        earlier = store.journal.get(Turn, earlier.parent)
    steps = [s for s in store.journal.steps(set(ids)) if s.secrets is None or len(s.turns) > 1]
    for step in steps:
        step.secrets = step.secrets or []
        for blob in step.blobs:
            content = store.objects.read(blob) or b""
            for secret in map(os.fsencode, secrets):
                if (start := content.find(secret)) >= 0:
                    step.secrets.append((blob, start, len(secret)))
    return steps
