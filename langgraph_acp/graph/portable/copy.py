"""Brings a thread's private copy to this worker before a turn, and saves what the turn does."""

import re
from collections.abc import Iterable
from typing import Any, cast

from langgraph.checkpoint.base import BaseCheckpointSaver

from ...agents.environment import Marked, credentials, inherited, reveal_env
from ...agents.provider import ACPProvider
from ...portable import catch_up, copy_saves
from ...portable.copy_saves import Occasion
from ...portable.mark import mark_at
from ...portable.saves import as_bytes
from ...protocol.scrubbing import Scrubber
from ...runtime.effects import Effects
from ...workspace.hold import Place
from ..options.checked import CheckedOptions
from ..options.portable import nodes_with_copies
from ..storage.ledger import Ledger
from .shelf import put_save, saves_up_to

_LIKE_A_KEY = re.compile(r"(?=.*\d).{20}", re.DOTALL)


def portable_nodes() -> list[CheckedOptions]:
    """Those of this process that have a private copy."""
    return cast(list[CheckedOptions], list(nodes_with_copies))


def ledger_of_copies(saver: BaseCheckpointSaver[Any] | None, thread_id: str) -> Ledger:
    return Ledger(saver, thread_id, "private copies")


class Carrier:
    """Moves copies for one node. `masked` are the secrets among that node's options."""

    def __init__(
        self, ledger: Ledger, node: str, provider: ACPProvider, masked: Iterable[str]
    ) -> None:
        self._ledger, self._node = ledger, node
        self._secrets = as_bytes(_certain_secrets(provider, masked))

    async def has(self, io: Effects, place: Place, save: int) -> bool:
        return str(save) in (await io.offload(mark_at, place)).saves

    async def fetch(self, io: Effects, place: Place, save: int, *, is_newest: bool) -> None:
        """Without `is_newest`, a copy that has gone further than that save will do."""
        mark = await io.offload(mark_at, place)
        if mark.newest != save and (is_newest or str(save) not in mark.saves):
            saves = await saves_up_to(io, self._ledger, save)
            sandboxes = {n.name: box for n in portable_nodes() if (box := n.sandbox_reference)}
            nodes = catch_up.Nodes(self._node, sandboxes)
            await io.offload(catch_up.catch_up, place, nodes, saves, is_newest)

    async def save(self, io: Effects, place: Place, occasion: Occasion) -> int | None:
        """Store what is new in the copy, if anything is. A record with the id makes it count."""
        made = await io.offload(copy_saves.make_save, place, occasion, self._node, self._secrets)
        if made is None:
            return None
        save, mark = made
        await put_save(io, self._ledger, save)
        await io.offload(copy_saves.note_stored, place, mark)
        return mark.newest


def _certain_secrets(provider: ACPProvider, of_node: Iterable[str]) -> list[str]:
    """Not all that are masked for their names: `DB_PASSWORD` may be `postgres`."""
    _, own = reveal_env(getattr(provider, "env", {}))
    hosts = credentials(inherited(getattr(provider, "inherit_env", ())))
    masked = (*of_node, *own, *hosts)
    return Scrubber(s for s in masked if isinstance(s, Marked) or _LIKE_A_KEY.match(s)).forms
