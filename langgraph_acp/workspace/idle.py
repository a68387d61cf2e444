"""Removes the copies that this process has used, once they fall idle with all their work saved."""

import logging
import os
import threading
import time
from pathlib import Path

from ..errors import ACPWorkspaceError
from . import copies
from .folder import Folder, locked_folder
from .store import opened

_SOONEST_RETRY = 1.0

logger = logging.getLogger("langgraph_acp")


class _Watch:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._removing = threading.Lock()
        self._due: dict[tuple[Path, str], float] = {}  # by store and folder
        self._has_thread = False

    def add(self, folder: Folder, seconds: float) -> None:
        with self._changed:
            self._due[folder.store.path, folder.row.id] = time.monotonic() + seconds
            if not self._has_thread:
                threading.Thread(target=self._run, name="acp-copies", daemon=True).start()
                self._has_thread = True
            self._changed.notify()

    def sweep(self, *, is_early: bool) -> None:
        with self._removing:
            with self._changed:
                places = [p for p, due in self._due.items() if is_early or due <= time.monotonic()]
                for place in places:
                    del self._due[place]
            for store_path, folder_id in places:
                if (store_path / "folders" / folder_id).exists():
                    try:
                        with opened(store_path) as store, locked_folder(store, folder_id) as folder:
                            self._remove_if_idle(folder, is_early=is_early)
                    except ACPWorkspaceError as error:
                        logger.warning("An idle copy was kept: %s", error)

    def _remove_if_idle(self, folder: Folder, *, is_early: bool) -> None:
        if not (folder.row.copy and copies.is_present(folder)):
            return
        period = folder.row.copy["idle_seconds"]
        is_recent = not is_early and time.time() - folder.row.used < period  # by another process
        if is_recent or copies.is_in_use(folder):
            self.add(folder, max(period, _SOONEST_RETRY))
        elif copies.unsaved_work(folder) is None:
            copies.put_away(folder)

    def _run(self) -> None:
        while True:
            with self._changed:
                left = min(self._due.values(), default=float("inf")) - time.monotonic()
                if left > 0:
                    self._changed.wait(min(left, threading.TIMEOUT_MAX))
                    continue
            self.sweep(is_early=False)


_watch = _Watch()


def watch(folder: Folder) -> None:
    if copy := folder.row.copy:
        _watch.add(folder, copy["idle_seconds"])


def sweep() -> None:
    """Wait no longer: the agents have ended, or the process is about to."""
    _watch.sweep(is_early=True)


def _leave_to_the_parent() -> None:
    global _watch
    _watch = _Watch()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_the_parent)
