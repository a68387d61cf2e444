"""Waiting for something that happens in another thread or process."""

import time

import anyio

DEADLINE = 120
POLL = 0.01


def eventually(predicate, *, timeout=DEADLINE):
    """Return the predicate's first true value, or fail at the deadline."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        time.sleep(POLL)
    return value


async def aeventually(predicate, *, timeout=DEADLINE):
    """Like `eventually`, while the test's other tasks go on."""
    return await anyio.to_thread.run_sync(lambda: eventually(predicate, timeout=timeout))
