"""`ACPChanges`: what an agent did to the files."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from ..errors import ACPOptionError, ACPWorkspaceError, FolderBusyError
from ..protocol.values import dig
from . import hold
from .hold import Hold
from .store import opened, store_with
from .work import Work

Folder = str | os.PathLike[str]
T = TypeVar("T")


class NotFetched(ACPWorkspaceError):
    """Another worker has the changes, and the caller cannot wait for them."""


class OtherWorkers:
    """How changes move between machines, which a graph with `portable` puts in place of this."""

    def fetch(self, turn: str, *, with_later_work: bool = False) -> None:
        """Bring a turn into this machine's store, if it is to be had."""

    def share(self, turn: str) -> None:
        """Let the others have what was done in the turn's folder while it was open."""


other_workers = OtherWorkers()


def off_the_loop(function: Callable[..., T], *args: object) -> T:
    """For a short look at a store. The dev server forbids SQLite in its event loop's thread."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *args).result()


@dataclass(frozen=True)
class ACPChanges:
    """The changes of one turn to its folder or, as `total`, those of all turns up to it.

    It is falsy if no saved file changed. Get one from `ACPResult.changes`, or with `of`.

    Attributes:
        ref: Plain JSON that stands for the changes, to keep in a graph's state.
    """

    ref: dict[str, Any]

    @classmethod
    def of(cls, source: object) -> "ACPChanges":
        """Look up the changes in this machine's store. Only the id of the `ref` is believed.

        In a node of a thread with `portable`, it fetches those that another worker has made.

        Args:
            source: A `ref`, or the answer of an agent that has a `workspace`.

        Raises:
            ACPWorkspaceError: It is neither, or this machine does not have those changes.
        """
        ref = _ref_in(source)
        if not isinstance(dig(ref, "id"), str):
            raise ACPWorkspaceError(
                f"A value of type {type(source).__name__} with no changes was given. Pass a `ref`, "
                "or the answer of an agent that has a `workspace`."
            )

        def look_up() -> "ACPChanges":
            with _stored_work(ref) as work:
                return cls(work.ref())

        try:
            other_workers.fetch(ref["id"])
        except NotFetched:  # its async methods can, and the others say so
            return cls({key: ref[key] for key in ("id", "total") if key in ref})
        return off_the_loop(look_up)

    def __bool__(self) -> bool:
        return bool(self.files)

    @property
    def files(self) -> dict[str, str]:
        """Each relative path, with `"added"`, `"modified"` or `"deleted"`."""
        if self._lists_paths:
            return dict(self.ref["files"])
        with _work_of(self.ref) as work:
            return work.files

    @property
    def not_covered(self) -> list[str]:
        """The paths that changed but were not saved, being too large or ignored."""
        if self._lists_paths:
            return list(self.ref["not_covered"])
        with _work_of(self.ref) as work:
            return work.not_covered

    @property
    def diff(self) -> str:
        """A unified diff, with secrets masked."""
        with _work_of(self.ref) as work:
            return work.diff()

    @property
    def total(self) -> "ACPChanges":
        """All the work on this branch, up to the end of this turn."""
        return self if self.ref.get("total") else self.of(self.ref | {"total": True})

    def open(self) -> "OpenFolder":
        """For `with` or `async with`: the folder where the agent worked, as of this turn's end.

        A copy is made again if need be, and is safe from clean-up within the block.
        """
        return OpenFolder(self.ref["id"])

    def apply(self, to: Folder | None = None) -> None:
        """Merge the changes into `cwd`, or into `to`: all of them, or none. Twice does no harm.

        Raises:
            ACPWorkspaceError: They collide with others, at `paths`. Or the folder lacks the turns
                before this one, for which there is `total`.
        """
        with _work_of(self.ref) as work:
            work.move(_real(to), is_revert=False)

    def revert(self, to: Folder | None = None) -> None:
        """Take the changes out of `cwd`, or out of `to`: all of them, or none.

        Raises:
            ACPWorkspaceError: They collide with later changes, at `paths`.
        """
        with _work_of(self.ref) as work:
            work.move(_real(to), is_revert=True)

    async def aapply(self, to: Folder | None = None) -> None:
        """Like `apply`, in a thread."""
        await asyncio.to_thread(self.apply, to)

    async def arevert(self, to: Folder | None = None) -> None:
        """Like `revert`, in a thread."""
        await asyncio.to_thread(self.revert, to)

    @property
    def _lists_paths(self) -> bool:
        """A `ref` cannot hold a name that is not valid UTF-8 as it is."""
        if "files" not in self.ref:
            return False
        return not any("\\x" in path for path in (*self.ref["files"], *self.ref["not_covered"]))


class OpenFolder:
    def __init__(self, turn: str) -> None:
        self._turn = turn

    def __enter__(self) -> Path:
        self._hold, deadline = Hold(), time.monotonic() + hold.WAIT_SECONDS
        while (path := self._try_to_open(deadline)) is None:
            time.sleep(hold.POLL_SECONDS)
        return path

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if error is None:
                other_workers.share(self._turn)
        finally:
            self._hold.release()

    async def __aenter__(self) -> Path:
        self._hold, deadline = Hold(), time.monotonic() + hold.WAIT_SECONDS
        try:
            while (path := await asyncio.to_thread(self._try_to_open, deadline)) is None:
                await asyncio.sleep(hold.POLL_SECONDS)
        except asyncio.CancelledError:  # the thread goes on, and may yet get the folder
            threading.Thread(target=self._hold.release).start()
            raise
        return path

    async def __aexit__(self, error: object, *_: object) -> None:
        await asyncio.shield(asyncio.to_thread(self.__exit__, error))

    def _try_to_open(self, deadline: float) -> Path | None:
        try:
            other_workers.fetch(self._turn, with_later_work=True)
            return self._hold.open(self._turn)
        except FolderBusyError:
            if time.monotonic() > deadline:
                raise
            return None


@contextmanager
def _work_of(ref: dict[str, Any]) -> Iterator[Work]:
    other_workers.fetch(ref["id"])
    with _stored_work(ref) as work:
        yield work


@contextmanager
def _stored_work(ref: dict[str, Any]) -> Iterator[Work]:
    with opened(store_with(ref["id"])) as store:
        yield Work(store, ref["id"], is_total=bool(ref.get("total")))


def _ref_in(source: object) -> Any:
    source = getattr(source, "changes", source)  # a result
    if isinstance(source, ACPChanges):
        return source.ref
    if not isinstance(source, Mapping):  # a message
        source = getattr(source, "__dict__", {})
    holders = (dig(dict(source), key, "acp") for key in ("response_metadata", "artifact"))
    return next((dig(holder, "changes") for holder in holders if holder), dict(source))


def _real(folder: Folder | None) -> str | None:
    if folder is None:
        return None
    if not isinstance(folder, str | os.PathLike) or not str(folder).strip() or "\0" in str(folder):
        raise ACPOptionError(f"`to` needs the path of a folder, not {folder!r}.")
    return os.path.realpath(os.path.expanduser(folder))
