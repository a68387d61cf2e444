"""What `prompt` keeps on a live turn from one graph step to the next. It is lost with the turn."""

from dataclasses import dataclass, field

from ...protocol.connection import Reply
from ...protocol.tool_calls import ToolCall
from ...protocol.transcript import Transcript
from ...protocol.values import JSONObject
from ...runtime.turn import Request


@dataclass(eq=False)
class Held:
    """A request for permission or for input, which has no reply yet."""

    request: Request
    call: ToolCall | None = None  # as it stood when the request came
    question_id: str | None = None


@dataclass
class Progress:
    transcript: Transcript
    heard: JSONObject
    pause: str | None = None  # names the graph step that may take the turn up again
    unjudged: list[Held] = field(default_factory=list)
    for_person: list[Held] = field(default_factory=list)
    new_calls: list[Request] = field(default_factory=list)
    running_calls: dict[str, Request] = field(default_factory=dict)
    ending: Reply | None = None
    seconds: float = 0.0
