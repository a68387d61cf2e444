"""Keeps an attachment that cannot be sent from failing every later turn.

The first turn that meets one is refused. Once other input has followed, the agent gets a note in
the attachment's place.
"""

from collections.abc import Callable

from langchain_core.messages import BaseMessage

from ...errors import ACPAgentCapabilityError
from ...messages.content import Omit
from ...protocol.values import JSONObject, dig
from ...runtime.effects import Effects
from ...sessions.compose import Composer
from ...sessions.seen import fingerprint, newest_human
from ..storage.ledger import Ledger

Takes = Callable[[JSONObject], bool]


async def compose_with_omissions(
    io: Effects,
    refusals: Ledger,
    composer: Composer,
    compose: Callable[[Omit], list[JSONObject]],
    takes: Takes,
) -> list[JSONObject]:
    """Compose a prompt. What is not excused stays in it, or raises if it cannot be converted."""
    unfit: set[str] = set()

    def note(message: BaseMessage, block: JSONObject | None) -> bool:
        if block is None or not takes(block):
            unfit.add(fingerprint(message))
        return block is None

    blocks = compose(note)
    if not unfit:
        return blocks
    entries = await refusals.read(io)
    earlier = (entry for entry in entries if entry["request"] != composer.request)
    excused = {mark for entry in earlier for mark in entry["messages"]}
    if (newest := newest_human(composer.messages)) is not None:
        excused.discard(fingerprint(composer.messages[newest]))
    entry = {"request": composer.request, "messages": sorted(unfit - excused)}
    if entry["messages"] and entry not in entries:
        await refusals.add(io, len(entries) + 1, entry)
    return compose(lambda m, block: fingerprint(m) in excused and not (block and takes(block)))


def refuse_untaken(blocks: list[JSONObject], takes: Takes) -> None:
    for block in blocks:
        if not takes(block):
            mime_type = block.get("mimeType") or dig(block, "resource", "mimeType")
            what = {"resource": "embedded file", "resource_link": "link"}.get(
                block["type"], block["type"]
            )
            raise ACPAgentCapabilityError(
                f"It cannot take the {what} in the prompt ({mime_type or block.get('uri')}), so "
                "nothing was sent. Choose a model or an agent that can, or save it in `cwd` and "
                "name its path in a new message."
            )
