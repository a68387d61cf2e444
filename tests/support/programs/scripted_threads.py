"""Threads by `_thread` alone, since `threading` would be a third of the scripted agent's start."""

from _thread import _local as local
from _thread import allocate_lock as Lock
from _thread import start_new_thread

__all__ = ["Event", "Lock", "local", "start"]


class Event:
    def __init__(self):
        self._first, self._unset = Lock(), Lock()
        self._unset.acquire()

    def set(self):
        if self._first.acquire(blocking=False):
            self._unset.release()

    def is_set(self):
        return self._first.locked()

    def wait(self, seconds=-1):
        if self._unset.acquire(timeout=seconds):
            self._unset.release()
        return self.is_set()


def start(function, *arguments):
    """Returns an event that is set when the function has ended."""

    def run():
        try:
            function(*arguments)
        finally:
            ended.set()

    ended = Event()
    start_new_thread(run, ())
    return ended
