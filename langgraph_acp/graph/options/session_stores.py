"""Where other graphs and processes can look up which session a thread's node has."""

import asyncio
import json
from typing import Protocol, runtime_checkable

from langgraph.store.base import BaseStore


@runtime_checkable
class ACPSessionStore(Protocol):
    """Maps a thread id and a node's key to a session id, and holds nothing else."""

    async def get(self, thread_id: str, key: str) -> str | None:
        """Return the session's id, or `None` if there is no entry."""

    async def put(self, thread_id: str, key: str, session_id: str) -> None:
        """Set the session that the key's next turn continues."""

    async def delete(self, thread_id: str, key: str) -> None:
        """Remove the entry, if there is one. The key's next turn starts a new session."""


class InMemoryACPSessionStore(ACPSessionStore):
    """A session store that lasts as long as the process."""

    def __init__(self) -> None:
        self._sessions: dict[tuple[str, str], str] = {}

    async def get(self, thread_id: str, key: str) -> str | None:
        return self._sessions.get((str(thread_id), key))

    async def put(self, thread_id: str, key: str, session_id: str) -> None:
        self._sessions[str(thread_id), key] = session_id

    async def delete(self, thread_id: str, key: str) -> None:
        self._sessions.pop((str(thread_id), key), None)


class LangGraphACPSessionStore(ACPSessionStore):
    """A session store in one of LangGraph's stores, sync or async, and as durable as that is.

    Args:
        store: Such as `SqliteStore` or `AsyncPostgresStore`, already set up.
        namespace: Where in the store to keep the entries.
    """

    # Every store has the sync methods, and an async store's work from any thread but its loop's.

    def __init__(
        self, store: BaseStore, namespace: tuple[str, ...] = ("langgraph_acp", "sessions")
    ) -> None:
        self._store = store
        self._namespace = namespace

    async def get(self, thread_id: str, key: str) -> str | None:
        item = await asyncio.to_thread(self._store.get, self._namespace, _entry(thread_id, key))
        return str(item.value["session_id"]) if item else None

    async def put(self, thread_id: str, key: str, session_id: str) -> None:
        entry, value = _entry(thread_id, key), {"session_id": session_id}
        await asyncio.to_thread(self._store.put, self._namespace, entry, value, index=False)

    async def delete(self, thread_id: str, key: str) -> None:
        await asyncio.to_thread(self._store.delete, self._namespace, _entry(thread_id, key))


def _entry(thread_id: str, key: str) -> str:
    # Not part of the namespace, whose labels may not hold a dot.
    return json.dumps([str(thread_id), key])
