"""Saves, as entries of a ledger: encrypted, copied and deleted with the thread, never pruned."""

from ...errors import ACPError
from ...portable.saves import FORMAT, chain
from ...protocol.values import JSONObject
from ...runtime.effects import Effects
from ..storage.ledger import Ledger


async def put_save(io: Effects, ledger: Ledger, save: JSONObject) -> None:
    if save["before"] is None:
        await ledger.add(io, 1, {"format": FORMAT})  # a ledger begins with its first entry
    await ledger.add(io, save["id"], save)


async def saves_up_to(io: Effects, ledger: Ledger, newest: int | None) -> list[JSONObject]:
    return chain(await ledger.read(io), newest) if newest else []


def overtaken() -> ACPError:
    return ACPError(
        "Another worker has taken the thread further since this run began, so this one has stopped "
        "and saves nothing more. Read the thread's state for the outcome."
    )
