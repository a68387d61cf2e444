"""What each side says that it can do."""

from dataclasses import dataclass
from typing import Self

from .values import JSONObject, as_object, as_text, dig

PROTOCOL_VERSION = 1


def initialize_params(*, elicitation: bool) -> JSONObject:
    # Without `notices`, an agent's warnings arrive as answer text.
    capabilities: JSONObject = {
        "session": {"notices": {}, "cursors": {}, "configOptions": {"boolean": {}}}
    }
    if elicitation:
        capabilities["elicitation"] = {"form": {}}
    return {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": capabilities}


@dataclass(frozen=True)
class Capabilities:
    """An agent's answer to `initialize`, by ACP's own names."""

    version: str = ""
    session: frozenset[str] = frozenset()  # load, resume, fork, close, systemPrompt, ...
    prompt: frozenset[str] = frozenset()  # image, audio, embeddedContext
    mcp: frozenset[str] = frozenset()  # acp, http, sse

    @classmethod
    def read(cls, result: JSONObject) -> Self:
        offered = as_object(result.get("agentCapabilities"))
        session = as_object(offered.get("sessionCapabilities"))
        return cls(
            version=as_text(dig(result, "agentInfo", "version")),
            session=_granted({**session, "load": offered.get("loadSession")}),
            prompt=_granted(offered.get("promptCapabilities")),
            mcp=_granted(offered.get("mcpCapabilities")),
        )


def _granted(section: object) -> frozenset[str]:
    # `{}` means yes.
    items = as_object(section).items()
    return frozenset(name for name, value in items if value is not None and value is not False)
