"""The transport to an agent that runs as a child process."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Self

import anyio
from anyio.abc import Process
from anyio.to_thread import run_sync

from .process_tree import MARK_VARIABLE, SAVE_SECONDS
from .reaper import Tree

_STDERR_KEPT = 64 * 2**10
_READ_SIZE = 2**20
_DRAIN_SECONDS = 0.5
_GONE = (anyio.EndOfStream, anyio.ClosedResourceError, anyio.BrokenResourceError, OSError)


class StdioTransport:
    def __init__(self, process: Process, tree: Tree) -> None:
        self._process = process
        self._tree = tree
        self._stderr = bytearray()
        self._stdout_ended = asyncio.Event()
        self._close_wanted = asyncio.Event()
        self._stderr_reader = asyncio.create_task(self._keep_stderr())
        self._supervisor = asyncio.create_task(self._supervise())

    @classmethod
    async def spawn(cls, command: Sequence[str], env: Mapping[str, str], cwd: str) -> Self:
        tree = await run_sync(Tree)
        try:
            process = await anyio.open_process(
                command, env={**env, MARK_VARIABLE: tree.mark}, cwd=cwd, start_new_session=True
            )
        except Exception:
            await run_sync(tree.end)
            raise
        await run_sync(tree.adopt, process.pid)
        return cls(process, tree)

    @property
    def exit_status(self) -> int | None:
        return self._process.returncode

    @property
    def stderr(self) -> str:
        return self._stderr.decode(errors="replace")

    async def send(self, data: bytes) -> None:
        assert self._process.stdin
        with suppress(*_GONE):  # the reader reports it, with the exit status
            await self._process.stdin.send(data)

    async def receive(self) -> bytes:
        assert self._process.stdout
        try:
            return await self._process.stdout.receive(_READ_SIZE)
        except _GONE:
            self._stdout_ended.set()
            return b""

    async def close(self) -> None:
        self._close_wanted.set()
        await asyncio.shield(self._supervisor)

    async def _keep_stderr(self) -> None:
        assert self._process.stderr
        with suppress(*_GONE):
            async for data in self._process.stderr:
                self._stderr += data
                del self._stderr[:-_STDERR_KEPT]

    async def _supervise(self) -> None:
        """Clean up on request or on exit, after which a child may still hold the pipes."""
        exited = asyncio.create_task(self._process.wait())
        wanted = asyncio.create_task(self._close_wanted.wait())
        await asyncio.wait([exited, wanted], return_when=asyncio.FIRST_COMPLETED)
        wanted.cancel()
        if not exited.done():
            await run_sync(self._tree.take_stock)
            assert self._process.stdin
            with anyio.move_on_after(SAVE_SECONDS):
                with suppress(*_GONE):
                    await self._process.stdin.aclose()
                await self._process.wait()
        await run_sync(self._tree.end)
        with anyio.move_on_after(_DRAIN_SECONDS):
            await asyncio.shield(self._stderr_reader)
            await self._stdout_ended.wait()
        await self._process.aclose()
        await exited
