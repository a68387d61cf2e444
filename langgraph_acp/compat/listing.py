"""`InMemorySaver.list` walks a thread's dict of namespaces, to which a parallel node may add."""

from typing import Any

from langgraph.checkpoint.base import CheckpointTuple

from ..runtime.effects import Effects

_RETRIES = 50


async def listed(io: Effects, saver: object, config: Any, **options: Any) -> list[CheckpointTuple]:
    retries = _RETRIES
    while True:
        try:
            return list(await io.method(saver, "list", config, **options))
        except RuntimeError as error:
            if "changed size during iteration" not in str(error) or not retries:
                raise
            retries -= 1
