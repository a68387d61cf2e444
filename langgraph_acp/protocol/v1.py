"""The requests and replies of ACP v1: what each side offers, sessions, permissions and errors."""

from dataclasses import dataclass
from typing import Literal, Self

from ..errors import ACPError
from .values import JSONObject, as_object, as_text, dig, objects_in

PROTOCOL_VERSION = 1
Obstacle = Literal["gone", "locked", "cannot_reopen", "cannot_fork"]
CANCELLED: JSONObject = {"outcome": {"outcome": "cancelled"}}
METHOD_NOT_FOUND = -32601


def initialize_params(*, elicitation: bool) -> JSONObject:
    # Without `notices`, an agent's warnings arrive as answer text.
    updates: JSONObject = {"notices": {}, "cursors": {}, "compaction": {}}
    capabilities: JSONObject = {"session": updates | {"configOptions": {"boolean": {}}}}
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
    auth_methods: tuple[str, ...] = ()

    @classmethod
    def read(cls, result: JSONObject) -> Self:
        offered = as_object(result.get("agentCapabilities"))
        session = as_object(offered.get("sessionCapabilities"))
        steering = dig(result, "_meta", "steering", "supported")
        return cls(
            version=as_text(dig(result, "agentInfo", "version")),
            session=_granted({**session, "load": offered.get("loadSession"), "steering": steering}),
            prompt=_granted(offered.get("promptCapabilities")),
            mcp=_granted(offered.get("mcpCapabilities")),
            auth_methods=tuple(as_text(m.get("id")) for m in objects_in(result.get("authMethods"))),
        )


def _granted(section: object) -> frozenset[str]:
    # `{}` means yes.
    items = as_object(section).items()
    return frozenset(name for name, value in items if value is not None and value is not False)


@dataclass(frozen=True)
class Target:
    """The session to open."""

    action: Literal["new", "resume", "fork"]
    session_id: str | None = None
    cursor: str | None = None  # where to fork; without one, at the end
    stamp: str | None = None  # the newest turn, which a warm process must have run to be current

    @property
    def kept_session(self) -> str | None:
        return self.session_id if self.action == "resume" else None


def approval(params: JSONObject) -> JSONObject | None:
    """The reply that allows a request just once, whatever else is offered."""
    return _select(params, "allow_once")


def rejection(params: JSONObject) -> JSONObject:
    return _select(params, "reject_once") or CANCELLED


def _select(params: JSONObject, kind: str) -> JSONObject | None:
    for option in objects_in(params.get("options")):
        if option.get("kind") == kind:
            return {"outcome": {"outcome": "selected", "optionId": option.get("optionId")}}
    return None


class RPCError(Exception):
    """The peer's error response."""

    def __init__(self, error: JSONObject) -> None:
        self.code = error.get("code")
        self.data = error.get("data")
        message = as_text(error.get("message")) or "error"
        details = [f"({name} {v})" for name, v in (("code", self.code), ("data", self.data)) if v]
        super().__init__(" ".join([message, *details]))


Reply = JSONObject | RPCError | ACPError
