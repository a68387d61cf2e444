"""The one background event loop.

Agents on the caller's loop would die with `asyncio.run`. Nothing here waits for the loop, so it
can be called from any thread, the loop's own included.
"""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextvars import Context
from typing import Any, TypeVar

from ..transport.stdio import naming_shortages

T = TypeVar("T")

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
# A forked child keeps its parent's objects alive: finalising them would close the parent's pipes.
_inherited: list[object] = []


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    # An empty context, or long-lived tasks would keep the caller's run and state in memory.
    return Context().run(asyncio.run_coroutine_threadsafe, work, _running_loop())


def call_soon(function: Callable[..., object], *args: object) -> None:
    _running_loop().call_soon_threadsafe(function, *args, context=Context())


def after_fork(forget: Callable[[], object]) -> None:
    """Run `forget` in a forked child. It returns what the child must no longer use."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=lambda: _inherited.append(forget()))


def _running_loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _lock:
        if _loop is None:
            with naming_shortages():
                _loop = asyncio.new_event_loop()
            thread = threading.Thread(
                target=_serve, args=[_loop], name="langgraph-acp", daemon=True
            )
            thread.start()
        return _loop


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    loop.run_until_complete(asyncio.Event().wait())


def _forget_loop() -> object:
    global _lock, _loop
    parents, _loop, _lock = _loop, None, threading.Lock()
    return parents, parents and asyncio.all_tasks(parents)


after_fork(_forget_loop)
