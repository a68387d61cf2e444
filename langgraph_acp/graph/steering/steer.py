"""`steer` and `asteer`."""

import asyncio
import time
import uuid

from langchain_core.runnables import RunnableConfig

from ...errors import ACPOptionError, ACPPromptError, ACPSessionError
from ...protocol.scrubbing import Scrubber
from ...protocol.values import dig
from ...runtime.effects import Awaiting, Blocking, Effects, run_blocking
from ...runtime.inlet import Inlet, Steered
from ...runtime.pool import ACPPool, running_inlets


def steer(
    config: RunnableConfig, text: str, *, node: str | None = None, pool: ACPPool | None = None
) -> bool:
    """Send a message into the turn that a thread is running in this process.

    Args:
        config: The config with the `thread_id`.
        text: The message.
        node: The node to steer, if several are at work. All of its `Send` branches get the message.
        pool: The only pool to look in. By default, all are searched.

    Returns:
        `True` if the model will get the text before the turn's answer. `False` if no turn is
        running, and then the text is yours to send as ordinary input.

    Raises:
        ACPSessionError: Several nodes are at work, and `node` does not name one.

    Example:
        ```python
        if not steer({"configurable": {"thread_id": "1"}}, "Use pytest."):
            print("No turn is running.")
        ```
    """
    inlets, message_id = _find(config, text, node, pool), _new_id()
    return any([run_blocking(_offer(Blocking(), each, message_id, text)) for each in inlets])  # noqa: C419


async def asteer(
    config: RunnableConfig, text: str, *, node: str | None = None, pool: ACPPool | None = None
) -> bool:
    """Do what `steer` does, without blocking the event loop."""
    inlets, message_id = _find(config, text, node, pool), _new_id()
    offers = (
        _offer(Awaiting(), each, message_id, text)
        if each.source.is_async  # else the graph's saver may have no async methods
        else asyncio.to_thread(run_blocking, _offer(Blocking(), each, message_id, text))
        for each in inlets
    )
    return any(await asyncio.gather(*offers))


def _find(config: RunnableConfig, text: str, node: str | None, pool: ACPPool | None) -> list[Inlet]:
    thread_id = dig(config, "configurable", "thread_id")
    if thread_id is None or thread_id == "":
        raise ACPOptionError('`config` names no thread. Pass {"configurable": {"thread_id": ...}}.')
    if not isinstance(text, str) or not text.strip():
        raise ACPPromptError("There is nothing to steer with. Pass some text, as a string.")
    by_pool = running_inlets(str(thread_id), pool)
    found = [[each for each in inlets if node in (None, each.node)] for inlets in by_pool]
    if len(found := [inlets for inlets in found if inlets]) > 1:
        raise ACPSessionError("Several pools have a turn of a thread with that id. Pass `pool=`.")
    inlets = found[0] if found else []
    if len(nodes := sorted({each.node for each in inlets})) > 1:
        raise ACPSessionError(f"Several nodes are at work. Pass one of {nodes} as `node=`.")
    return inlets


async def _offer(io: Effects, inlet: Inlet, message_id: str, text: str) -> bool:
    message = Steered(message_id, Scrubber().text(text))
    return await inlet.source.keep(io, message) and inlet.add(message)


def _new_id() -> str:
    """A ledger gives its entries in the order of their names."""
    return f"steer-{time.time_ns():x}{uuid.uuid4().hex[:6]}"
