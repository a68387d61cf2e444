"""Token counts, in one convention for every agent."""

from dataclasses import astuple, dataclass
from typing import Self

from .values import as_count, as_object


@dataclass(frozen=True)
class Usage:
    input: int = 0  # cached tokens included
    output: int = 0  # thought tokens included
    cache_read: int = 0
    cache_write: int = 0
    thought: int = 0

    @classmethod
    def read(cls, reported: object) -> Self | None:
        """Read ACP's `usage`. Agents differ on what its parts include; the total tells."""
        usage = as_object(reported)
        if not usage:
            return None
        sent, produced, read, written, thought, total = (
            as_count(usage.get(f"{part}Tokens"))
            for part in ("input", "output", "cachedRead", "cachedWrite", "thought", "total")
        )
        cached, beside = read + written, total - sent - produced
        if cached > sent or beside in (cached, cached + thought):
            sent, beside = sent + cached, beside - cached
        return cls(sent, produced + (thought if beside >= thought else 0), read, written, thought)

    def since(self, earlier: "Usage") -> "Usage | None":
        """What a running total has gained, unless it has been started anew."""
        parts = [now - then for now, then in zip(astuple(self), astuple(earlier), strict=True)]
        return Usage(*parts) if min(parts) >= 0 else None

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(sum, zip(astuple(self), astuple(other), strict=True)))
