"""The interface between the runtime and one kind of agent."""

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from ..permissions.policy import PermissionRule
from ..protocol.settings import Setting, Value
from ..protocol.tool_calls import ToolCall
from ..protocol.translator import Translator
from ..protocol.usage import Usage
from ..protocol.v1 import RPCError
from ..protocol.values import JSONObject, digest
from ..transport.connection import Connection, Transport
from ..transport.stdio import StdioTransport
from .replies import Ending, Fault, fault_of
from .sandboxing import Confinement, SandboxNeeds
from .session_files import SessionFiles
from .stamps import COMMON_INSTRUCTIONS, at_and_above

COMMON_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
ZERO_WIDTH_SPACE = "\u200b"
_LONGEST_ARGUMENT = 100_000  # bytes; Linux takes 128 KiB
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
    env: Mapping[str, str | None] = field(default_factory=dict, repr=False)  # `None` removes one
    mcp_servers: Sequence[JSONObject] = field(default=(), repr=False)  # as ACP declares them
    tools: Sequence[JSONObject] = ()  # the graph's own, as MCP lists them
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    can_elicit: bool = False
    authors_prompt: str | None = None  # a constant `prompt`, whose commands and mentions are meant
    system_prompt: str | None = field(default=None, compare=False, repr=False)
    config: Mapping[str, Value] = field(default_factory=dict, compare=False)  # with model and mode
    may_stop_asking: bool = False
    is_planning: bool = False  # its mode is `plan`, and nobody has approved a plan yet
    cost_left: float | None = field(default=None, compare=False)  # of `ACPLimits(cost=)`
    rules: tuple[PermissionRule, ...] = ()  # those of a `PermissionPolicy`, in order
    sandbox: Confinement | None = None

    @property
    def has_host_programs(self) -> bool:
        """Whether the agent runs among this machine's programs, and not those of an image."""
        return not (self.sandbox and self.sandbox.sandbox.has_own_programs)

    def program(self, name: str) -> str:
        """A program as the agent can start it. An image has a Python of its own."""
        return "python3" if name == sys.executable and not self.has_host_programs else name

    @property
    def system_digest(self) -> str | None:
        return digest(self.system_prompt) if self.system_prompt else None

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


class ACPProvider(SessionFiles, SandboxNeeds, ABC):
    """One kind of agent. Only `launch` is required; the rest assumes plain ACP.

    Attributes:
        name: The name that the agent is registered and reported under.
        quiet_period: Seconds of silence to wait for after a prompt's response, for an agent whose
            last words may follow it.
        auth_method: The id of the method to `authenticate` with, for an agent that needs that.
        sign_in: How to sign in, as a sentence for `ACPAuthError`.
        asking_modes: The modes in which the agent asks before it changes anything. The first is
            set unless the options choose a mode.
        locks_sessions: Whether an open session keeps other processes out.
        late_input_period: Seconds to wait for a call's arguments, for an agent that may send them
            after its permission request.
        filters_searches: Whether a search of the agent's folders leaves out secret files, those
            that a deny or ask rule names, and links that lead out. If not, a search of a folder
            that holds one counts as a read of it.
        reports: Which of `"tokens"` and `"cost"` it reports. `None` is unknown.
        is_remote: Whether the agent runs on another machine, so that its paths mean nothing here.
    """

    name: str
    quiet_period: float = 0.0
    auth_method: str | None = None
    sign_in: ClassVar[str] = "Sign in with the agent's own program, or pass its key through `env=`."
    asking_modes: ClassVar[Sequence[str]] = ()
    locks_sessions: ClassVar[bool] = False
    late_input_period: ClassVar[float] = 0.0
    filters_searches: ClassVar[bool] = False
    reports: ClassVar[Sequence[str] | None] = None
    is_remote: ClassVar[bool] = False

    @abstractmethod
    def launch(self, setup: SessionSetup) -> Launch:
        """Say how to start the agent. It runs in a worker thread, so it may read files.

        Raises:
            ACPAgentNotFoundError: The program is not installed.
            ACPAgentCapabilityError: The agent cannot honour the setup safely.
        """

    async def connect(self, launch: Launch) -> Transport:
        """Start the agent. It runs on the pool's event loop."""
        return await StdioTransport.spawn(launch.command, launch.env, launch.cwd)

    async def copy_session(self, connection: Connection, params: JSONObject) -> str | None:
        """Stand in for `session/fork`, given its parameters: return the id of a stored copy."""
        return None

    def has_credentials(self, launch: Launch, models: Sequence[str]) -> bool | None:
        """Whether it has the sign-in that it needs, given the models that its session offers.

        The doctor calls it in a worker thread. If it is `None`, the agent is asked `auth/status`.
        """
        return None

    def fixed_at_start(self, setup: SessionSetup) -> object:
        """What `launch` reads from the disk that a running process cannot take in later.

        It runs in a worker thread whenever a session is opened. A change starts a new process.
        """
        return None

    def read_at_start(self, setup: SessionSetup, launch: Launch) -> list[Path]:
        """The files and folders that its process may read before it has a session.

        A spare is given up once one of them, or a file that it imports, has changed. It runs in a
        worker thread.
        """
        own = self.session_folder(launch.env)
        # One that starts elsewhere first looks into the folder for a session.
        folders = [setup.cwd] if launch.cwd == setup.cwd else []
        return [
            Path(launch.command[0]),
            *at_and_above(folders, COMMON_INSTRUCTIONS),
            *(own / name for name in self.settings_files if own),
            *self.other_settings(launch.env),
            *filter(None, [self.sign_in_file(launch.env)]),
        ]

    def seen_by_new_session(self, setup: SessionSetup, launch: Launch) -> object:
        """A value that changes with all else that `session/new` takes in, or `None` if unknown.

        With one, a spare opens its session ahead too, so give one only for an agent that stores
        nothing before the first prompt. It runs in a worker thread.
        """
        return None

    def lasting_variables(self, env: Mapping[str, str]) -> Mapping[str, str]:
        """A launch's variables, less what differs at each launch. A spare must have equal ones."""
        return env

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

    def lacks_input(self, call: ToolCall) -> bool:
        """Whether a request came ahead of its call's input, which `late_input_period` waits for."""
        return not (call.args or call.paths or call.command)

    def read_call(self, fields: JSONObject) -> ToolCall:
        """Read a tool call, given all the fields that the agent has sent for it."""
        return ToolCall.read(fields)

    def read_by_command(
        self, call: ToolCall, setup: SessionSetup, env: Mapping[str, str]
    ) -> Sequence[str]:
        """The places that a command reads, if that is surely all it does, and it shows no file.

        Where those are free to read, it needs no approval. It runs in a worker thread.
        """
        return ()

    def make_readable(self, launch: Launch, setup: SessionSetup) -> Launch:
        """Add to a launch what keeps the agent from hiding, or cutting short, what is said."""
        return launch

    def translator(self, launch: Launch) -> Translator:
        """A new translator, for one process."""
        return Translator()

    def read_ending(self, result: JSONObject, annotated: Sequence[JSONObject], text: str) -> Ending:
        """Read a prompt's result, given the updates that had a `_meta`, and the last words."""
        return Ending(usage=Usage.read(result.get("usage")))

    def diagnose(self, error: RPCError) -> Fault:
        """Tell what an error response means."""
        return fault_of(error)

    def plan_folder(self, env: Mapping[str, str]) -> str | None:
        """Where the agent writes its plans, if it needs to before it can show one."""
        return None

    def has_received(self, env: Mapping[str, str], session_id: str, mark: str) -> bool | None:
        """Whether the session's files show that the model was given a text with that mark in it.

        `None` is unknown. It runs in a worker thread, for a steered message that may be lost.
        """
        return None

    def has_stored(self, env: Mapping[str, str], session_id: str, cursor: str) -> bool | None:
        """Whether the session's files hold the turn that ends at the cursor. `None` is unknown.

        It runs in a worker thread before a session is reopened, given the agent's variables.
        """
        return None
