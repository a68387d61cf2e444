"""Lets each node be written once, as a coroutine, for both `invoke` and `ainvoke`.

A node does all its waiting through an `Effects`. `Awaiting` suspends as usual. `Blocking` blocks
instead, so the coroutine never suspends and `run_blocking` finishes it in one step, with no loop.
"""

import asyncio
import inspect
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from typing import Any, TypeVar

from ..errors import RunLeft

T = TypeVar("T")


class Effects(ABC):
    """Once one of `run_ends` is done, every wait raises `RunLeft`."""

    is_async: bool

    def __init__(self, run_ends: Sequence[Future[None]] = ()) -> None:
        self._run_ends = run_ends

    @abstractmethod
    async def wait(self, future: Future[Any], timeout: float | None = None) -> bool:
        """Wait for a future without ever cancelling it, and tell whether it is done."""

    @abstractmethod
    async def offload(self, function: Callable[..., T], *args: Any) -> T:
        """Call a function that may block."""

    @abstractmethod
    async def finish(self, work: Awaitable[T]) -> T: ...

    @abstractmethod
    async def method(self, owner: object, name: str, *args: Any, **kwargs: Any) -> Any:
        """Call a method or its async twin, such as `put` or `aput`. An iterator gives a list."""

    async def result(self, future: Future[T]) -> T:
        await self.wait(future)
        return future.result()

    async def apply(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call a user's function, sync or async."""
        is_async = inspect.iscoroutinefunction(function)
        value = function(*args) if is_async else await self.offload(function, *args)
        return await self.finish(value) if inspect.isawaitable(value) else value

    def _check_run(self) -> None:
        if any(end.done() for end in self._run_ends):
            raise RunLeft


class Awaiting(Effects):
    """A run cancels its tasks, but not a call that `asyncio.gather` has left behind."""

    is_async = True

    def __init__(self, run_ends: Sequence[Future[None]] = ()) -> None:
        super().__init__(run_ends)
        self._wakes: set[Callable[[object], None]] | None = None

    async def wait(self, future: Future[Any], timeout: float | None = None) -> bool:
        self._check_run()
        if future.done():
            return True
        loop, woken = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            with suppress(RuntimeError):  # the loop has closed since
                loop.call_soon_threadsafe(woken.set)

        future.add_done_callback(wake)
        wakes = self._watch_run()
        wakes.add(wake)
        try:
            self._check_run()
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await woken.wait()
        finally:
            wakes.discard(wake)
        self._check_run()
        return future.done()

    def _watch_run(self) -> set[Callable[[object], None]]:
        """What to call when the run ends. A future never drops a callback, so it gets just one."""
        if self._wakes is None:
            wakes = self._wakes = set[Callable[[object], None]]()
            for end in self._run_ends:
                end.add_done_callback(lambda ended: [wake(ended) for wake in wakes.copy()])
        return self._wakes

    async def offload(self, function: Callable[..., T], *args: Any) -> T:
        return await asyncio.to_thread(function, *args)

    async def finish(self, work: Awaitable[T]) -> T:
        return await work

    async def method(self, owner: object, name: str, *args: Any, **kwargs: Any) -> Any:
        work = getattr(owner, f"a{name}")(*args, **kwargs)
        return await work if inspect.isawaitable(work) else [item async for item in work]


class Blocking(Effects):
    """A thread cannot be cancelled, so every wait also ends when one of `run_ends` is done."""

    is_async = False

    async def wait(self, future: Future[Any], timeout: float | None = None) -> bool:
        if not future.done():
            wait([future, *self._run_ends], timeout, FIRST_COMPLETED)
        self._check_run()
        return future.done()

    async def offload(self, function: Callable[..., T], *args: Any) -> T:
        return function(*args)

    async def finish(self, work: Awaitable[T]) -> T:
        unwanted: Future[None] = Future()

        async def while_wanted() -> T:
            task = asyncio.ensure_future(work)
            watch = asyncio.create_task(Awaiting().wait(unwanted))
            watch.add_done_callback(lambda _: task.cancel())
            return await task

        # A thread of its own, since this one may run a loop already, as in a notebook.
        with ThreadPoolExecutor(1) as thread:
            try:
                return await self.result(
                    thread.submit(copy_context().run, lambda: asyncio.run(while_wanted()))
                )
            finally:
                unwanted.set_result(None)

    async def method(self, owner: object, name: str, *args: Any, **kwargs: Any) -> Any:
        value = getattr(owner, name)(*args, **kwargs)
        return list(value) if inspect.isgenerator(value) else value


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as done:
        value: T = done.value
        return value
    raise AssertionError("a node awaited something other than its Effects")
