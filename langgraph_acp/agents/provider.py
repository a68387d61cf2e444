"""The interface between the runtime and one kind of agent."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from ..errors import ACPAgentNotFoundError
from ..protocol.connection import Connection, RPCError, Transport
from ..protocol.settings import Setting, Value
from ..protocol.stdio import StdioTransport
from ..protocol.tool_calls import ToolCall
from ..protocol.usage import Usage
from ..protocol.values import JSONObject, dig

Fault = Literal["auth", "gone", "locked", "transient", "other"]

COMMON_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
ZERO_WIDTH_SPACE = "\u200b"
_LONGEST_ARGUMENT = 100_000  # bytes; Linux takes 128 KiB
_TRANSIENT = re.compile(
    r"rate.?limit|overloaded|server_error|high demand|timed out|"
    r"connection (error|refused|reset)|stream disconnected",
    re.IGNORECASE,
)
_HTTP_STATUS = re.compile(r"\b[45]\d\d\b")
# The names under which agents commonly stop asking, without case or punctuation.
_UNASKING_MODES = re.compile(r"bypass|yolo|fullaccess|acceptedits|^auto|dontask|danger")


def is_uncommon_image(block: JSONObject) -> bool:
    return block["type"] == "image" and block["mimeType"] not in COMMON_IMAGES


@dataclass(frozen=True, kw_only=True)
class SessionSetup:
    """The resolved options that a session is opened with. Equal setups can share a process."""

    cwd: str
    additional_dirs: tuple[str, ...] = ()
    trust_workspace: bool = False
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    mcp_servers: Sequence[JSONObject] = field(default=(), repr=False)  # as ACP declares them
    tools: Sequence[JSONObject] = ()  # the graph's own, as MCP lists them
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    can_elicit: bool = False
    authors_prompt: str | None = None  # a constant `prompt`, whose commands and mentions are meant
    system_prompt: str | None = field(default=None, compare=False, repr=False)
    config: Mapping[str, Value] = field(default_factory=dict, compare=False)  # with model and mode
    may_stop_asking: bool = False

    @property
    def short_system_prompt(self) -> str | None:
        """The system prompt, if one argument or variable of a process can hold it."""
        text = self.system_prompt or ""
        is_plain = not re.search("[\0\ud800-\udfff]", text)
        return text if text and is_plain and len(text.encode()) <= _LONGEST_ARGUMENT else None


@dataclass(frozen=True, kw_only=True)
class Launch:
    """How to start an agent for one setup."""

    command: Sequence[str]
    cwd: str
    env: Mapping[str, str] = field(repr=False)  # the whole environment
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    session_params: JSONObject = field(default_factory=dict)  # for every new, resume, load and fork
    session_title: str | None = None  # for a new or forked session, so that the agent makes none
    instructions: str | None = field(default=None, repr=False)  # goes ahead of the system prompt
    has_system_prompt: bool = False  # the command or its variables carry `setup.system_prompt`
    downloads: bool = False  # the command may first fetch the program, as `npx` does


@dataclass(frozen=True, kw_only=True)
class Ending:
    """What the end of a prompt tells, besides its stop reason."""

    usage: Usage | None = None
    model: str | None = None
    failure: str | None = None  # a model failure that the agent reported as a success


class ACPProvider(ABC):
    """One kind of agent. Only `launch` is required; the rest assumes plain ACP.

    Attributes:
        name: The name that the agent is registered and reported under.
        quiet_period: Seconds of silence to wait for after a prompt's response, for an agent whose
            last words may follow it.
        sign_in: How to sign in, as a sentence for `ACPAuthError`.
        asking_modes: The modes in which the agent asks before it changes anything. The first is
            set unless the options choose a mode.
        locks_sessions: Whether an open session keeps other processes out.
        late_input_period: Seconds to wait for a call's arguments, for an agent that may send them
            after its permission request.
    """

    name: str
    quiet_period: float = 0.0
    sign_in: ClassVar[str] = "Sign in with the agent's own program, or pass its key through `env=`."
    asking_modes: ClassVar[Sequence[str]] = ()
    locks_sessions: ClassVar[bool] = False
    late_input_period: ClassVar[float] = 0.0

    @abstractmethod
    def launch(self, setup: SessionSetup) -> Launch:
        """Say how to start the agent. It runs in a worker thread, so it may read files.

        Raises:
            ACPAgentNotFoundError: The program is not installed.
            ACPAgentCapabilityError: The agent cannot honour the setup safely.
        """

    async def connect(self, launch: Launch) -> Transport:
        """Start the agent. It runs on the pool's event loop."""
        try:
            return await StdioTransport.spawn(launch.command, launch.env, launch.cwd)
        except OSError as error:
            raise ACPAgentNotFoundError(
                f"{launch.command[0]!r} could not be started: {error.strerror}. "
                "Check that it is a program that runs on this machine."
            ) from error

    async def copy_session(self, connection: Connection, params: JSONObject) -> str | None:
        """Stand in for `session/fork`, given its parameters: return the id of a stored copy."""
        return None

    def has_credentials(self, launch: Launch) -> bool | None:
        """For the doctor, where the agent looks only at the first prompt. `None` is unknown."""
        return None

    def can_keep_process(self, running: SessionSetup, wanted: SessionSetup) -> bool:
        """Whether a process that was started for one setup can serve another."""
        return running == wanted

    def spell_config(self, config: Mapping[str, Value]) -> Mapping[str, Value]:
        """Put the user's model, mode and config in the agent's own terms."""
        return config

    def model_name(self, setting: Setting) -> str:
        """The model's name for usage reports, given its setting."""
        return str(setting.current or "")

    def keeps_asking(self, mode: str) -> bool:
        """Whether the agent still asks before it changes anything, in that mode."""
        if self.asking_modes:
            return mode in self.asking_modes
        return not _UNASKING_MODES.search(re.sub(r"[\W_]", "", mode.casefold()))

    def as_text(self, text: str, setup: SessionSetup) -> str:
        """Make text mean nothing to the agent's own program."""
        return ZERO_WIDTH_SPACE + text if text.lstrip().startswith("/") else text

    def takes(self, block: JSONObject, offered: frozenset[str]) -> bool:
        """Whether the model would get this prompt block, given the `promptCapabilities`."""
        needs = {"image": "image", "audio": "audio", "resource": "embeddedContext"}
        return block["type"] not in needs or needs[block["type"]] in offered

    def read_call(self, fields: JSONObject) -> ToolCall:
        """Read a tool call, given all the fields that the agent has sent for it."""
        return ToolCall.read(fields)

    def read_ending(self, result: JSONObject, annotated: Sequence[JSONObject], text: str) -> Ending:
        """Read a prompt's result, given the updates that had a `_meta`, and the last words."""
        return Ending(usage=Usage.read(result.get("usage")))

    def diagnose(self, error: RPCError) -> Fault:
        """Tell what an error response means."""
        if error.code in (-32000, 401):
            return "auth"
        if error.code == -32002:
            return "gone"
        if dig(error.data, "reason") == "thread_active_writer":  # ACP has no code for a lock
            return "locked"
        status = _HTTP_STATUS.search(str(error))  # the first: a later number may be anything
        is_passing = status is not None and (status[0] in ("408", "429") or status[0] >= "500")
        is_transient = is_passing or error.code == -32004 or _TRANSIENT.search(str(error))
        return "transient" if is_transient else "other"
