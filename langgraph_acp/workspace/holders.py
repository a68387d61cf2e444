"""Who has a folder right now: a running turn, or the block of an `open()`.

Each keeps a file locked and touches it every second. So the next process can tell that a holder
was killed, and about when.
"""

import json
import os
import secrets
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .locks import is_locked, lock, unlock

_BEAT_SECONDS = 1
_LINGERING = 5 * 10**9  # nanoseconds for which an agent may outlive the last beat of its host


@dataclass(frozen=True)
class Holder:
    file: Path
    line: str
    thread: str | None
    turn: str | None
    gone_since: int | None  # `None` while it lives


def holders_in(folder: Path) -> list[Holder]:
    """Call it under the folder's lock, as everything else here."""
    found = []
    for file in folder.glob("holder-*"):
        try:
            line, thread, turn = json.loads(file.read_bytes())
        except ValueError:  # it was killed before it held anything
            file.unlink()
            continue
        gone_since = None if is_locked(file) else file.stat().st_mtime_ns + _LINGERING
        found.append(Holder(file, line, thread, turn, gone_since))
    return found


class Presence:
    """This process as a holder."""

    def __init__(self, folder: Path, line: str, thread: str | None, turn: str | None) -> None:
        self.file = folder / f"holder-{secrets.token_hex(8)}"
        self.file.write_text(json.dumps([line, thread, turn]))
        self._descriptor = lock(self.file)
        self._has_left = threading.Event()
        if turn:
            threading.Thread(target=self._beat, name="acp-holder", daemon=True).start()

    def leave(self) -> None:
        """The file stays, so that the next snapshot gives the turn what has changed."""
        if not self._has_left.is_set():
            self._has_left.set()
            self._touch()
            unlock(self._descriptor)

    def _beat(self) -> None:
        while not self._has_left.wait(_BEAT_SECONDS):
            self._touch()

    def _touch(self) -> None:
        with suppress(OSError):
            os.utime(self.file)
