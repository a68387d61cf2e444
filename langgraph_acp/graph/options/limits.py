"""The `limits` option."""

import math
from dataclasses import dataclass
from typing import Literal

from ...errors import ACPOptionError


@dataclass(frozen=True)
class ACPLimits:
    """Caps on what an agent may spend. Passing one raises `ACPLimitError`.

    Attributes:
        tool_calls: How many calls it may make. The next is not approved, and the turn is stopped.
        tokens: Input and output together. No prompt is sent once they are spent.
        cost: In the currency that the agent reports. No prompt is sent once it is spent.
        per: `"turn"`, or `"thread"` for all of the node's turns in a thread together.
    """

    tool_calls: int | None = None
    tokens: int | None = None
    cost: float | None = None
    per: Literal["turn", "thread"] = "turn"

    def __post_init__(self) -> None:
        for name, kinds, least in (
            ("tool_calls", (int,), "a whole number from 0"),
            ("tokens", (int,), "a whole number from 1"),
            ("cost", (int, float), "a number above 0"),
        ):
            value = getattr(self, name)
            is_number = isinstance(value, kinds) and not isinstance(value, bool)
            if value is not None and not (
                is_number and 0 <= value < math.inf and (value or name == "tool_calls")
            ):
                raise ACPOptionError(f"The limit `{name}` must be {least} or None, not {value!r}.")
        per = str(self.per).strip().casefold()
        if per not in ("turn", "thread"):
            raise ACPOptionError(f'`per` must be "turn" or "thread", not {self.per!r}.')
        object.__setattr__(self, "per", per)
