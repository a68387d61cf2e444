"""The transport to an agent that runs as a child process."""

import asyncio
import errno
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Self

import anyio
from anyio.abc import Process
from anyio.to_thread import run_sync

from ..errors import ACPAgentNotFoundError, ACPConnectionError, ACPError
from .process_tree import SAVE_SECONDS
from .reaper import Tree

_STDERR_KEPT = 64 * 2**10
_READ_SIZE = 2**20
_DRAIN_SECONDS = 0.5
_GONE = (anyio.EndOfStream, anyio.ClosedResourceError, anyio.BrokenResourceError, OSError)
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN)


@contextmanager
def naming_shortages() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _SHORTAGES:
            raise
        raise ACPConnectionError(
            f"It could not be started, since this host is short of resources: {error.strerror}. "
            "Try again later, lower `ACPPool(max_sessions=)`, or raise the host's `ulimit`."
        ) from error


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
    async def spawn(
        cls,
        command: Sequence[str],
        env: Mapping[str, str],
        cwd: str | None,
        stop: Sequence[str] = (),
    ) -> Self:
        tree = await run_sync(Tree, stop)
        try:
            process = await anyio.open_process(
                command, env=tree.marked(env), cwd=cwd, start_new_session=True
            )
        except Exception as error:
            await run_sync(tree.end)
            if not isinstance(error, OSError) or error.errno in _SHORTAGES:
                raise
            raise ACPAgentNotFoundError(
                f"{command[0]!r} could not be started: {error.strerror}. "
                "Check that it is a program that runs on this machine."
            ) from error
        await run_sync(tree.adopt, process.pid)
        return cls(process, tree)

    @property
    def exit_status(self) -> int | None:
        return self._process.returncode

    @property
    def stderr(self) -> str:
        return self._stderr.decode(errors="replace")

    def may_have_said(self, text: str) -> bool:
        """Whether it is on stderr, or may have been before the start of that was dropped."""
        return len(self._stderr) == _STDERR_KEPT or text.encode() in self._stderr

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

    def explain_end(self, stderr: str) -> ACPError:
        return ACPConnectionError(
            f"Its process ended with exit status {self.exit_status}. Run the graph again to "
            "continue; if it keeps ending, check the agent with `langgraph-acp doctor`.",
            exit_status=self.exit_status,
            stderr=stderr,
        )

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
