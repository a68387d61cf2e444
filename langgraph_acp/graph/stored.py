"""How our dataclasses are kept in a checkpointer: as numbered, plain JSON."""

from copy import copy
from typing import Self

from ..errors import ACPSessionError
from ..protocol.values import JSONObject

FORMAT = 1


class Stored:
    """A field that is empty, zero or false is left out, so no default may be anything else."""

    @classmethod
    def load(cls, stored: JSONObject) -> Self:
        fields = {key: copy(value) for key, value in stored.items()}
        if (number := fields.pop("format", FORMAT)) > FORMAT:
            raise ACPSessionError(
                f"Its session was saved in format {number}, and this release of langgraph-acp "
                f"reads up to {FORMAT}. Upgrade langgraph-acp; the session has not been touched."
            )
        return cls(**fields)

    def dump(self) -> JSONObject:
        return {"format": FORMAT} | {key: value for key, value in vars(self).items() if value}
