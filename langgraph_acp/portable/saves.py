"""What all saves have in common. `docs/stored-formats.md` describes each field. No I/O."""

import json
import secrets
from collections.abc import Iterable

from ..errors import ACPSessionError
from ..protocol.values import JSONObject

FORMAT = 1


def new_save(before: int | None, **fields: object) -> JSONObject:
    """Its id is random, so that two workers never take the same one. It fits a JSON number."""
    return {"format": FORMAT, "id": 2**52 + secrets.randbits(52), "before": before, **fields}


def chain(saves: Iterable[JSONObject], newest: int) -> list[JSONObject]:
    """That save and all those before it, oldest first."""
    by_id = {save.get("id"): save for save in saves}
    found: list[JSONObject] = []
    wanted: int | None = newest
    while wanted:
        if (save := by_id.pop(wanted, None)) is None:
            raise damaged("a part is missing")
        if save["format"] > FORMAT:
            raise ACPSessionError(
                f"Its files were saved in format {save['format']}, and this release of "
                f"langgraph-acp reads up to {FORMAT}. Upgrade langgraph-acp."
            )
        found.append(save)
        wanted = save["before"]
    return found[::-1]


def as_bytes(secret_forms: Iterable[str]) -> list[bytes]:
    """Each, also as it stands in JSON that is itself a string in JSON. The longest come first."""
    texts = {text for form in secret_forms for text in (form, json.dumps(form)[1:-1])}
    return sorted(map(str.encode, texts), key=len, reverse=True)


def with_filler(content: bytes, secrets: list[bytes]) -> bytes:
    """Of each secret's length, since an agent may keep offsets into its files."""
    for secret in secrets:
        content = content.replace(secret, b"*" * len(secret))
    return content


def damaged(cause: str) -> ACPSessionError:
    return ACPSessionError(
        f"The files that `portable` saved in the checkpointer cannot be used: {cause}. Restore the "
        "thread from a backup, with all its namespaces and their writes, or start a new thread."
    )
