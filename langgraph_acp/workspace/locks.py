"""Locks across threads and processes. The system frees one when its holder dies."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import ACPWorkspaceError

if sys.platform != "win32":
    import fcntl


@contextmanager
def locked(path: Path, *, is_shared: bool = False) -> Iterator[int]:
    """Wait for the lock, and give its descriptor. A holder may delete the file and its folder."""
    if sys.platform == "win32":
        raise ACPWorkspaceError("A `workspace` needs Linux or macOS. On Windows, use WSL.")
    while True:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        except FileNotFoundError:
            continue
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX)
            if _is_still_there(path, descriptor):
                yield descriptor
                return
        finally:
            unlock(descriptor)


def lock(path: Path) -> int:
    """Lock a file that nobody else knows yet, for `unlock`."""
    descriptor = os.open(path, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


def unlock(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)  # a forked child may have the descriptor too
    os.close(descriptor)


def share(path: Path) -> int:
    """Join the users of a file or a folder, for `alone` and `unlock`."""
    descriptor = os.open(path, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


@contextmanager
def alone(descriptor: int) -> Iterator[bool]:
    """Whether nobody else shares it. If so, nobody does until the block ends."""
    is_alone = False
    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        is_alone = True
    try:
        yield is_alone
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_SH)


def is_locked(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _is_still_there(path: Path, descriptor: int) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    return False
