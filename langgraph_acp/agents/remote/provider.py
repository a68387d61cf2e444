"""The provider for an agent on another machine."""

import importlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...errors import ACPAgentNotFoundError, ACPOptionError
from ...protocol.tool_calls import ToolCall
from ...protocol.v1 import RPCError
from ...protocol.values import JSONObject, as_text, dig
from ...transport.connection import Transport
from ...transport.endpoint import Endpoint
from ...transport.relay import RelayTransport
from ..environment import Secret, Variables, credentials, reveal, secret_parts
from ..provider import ACPProvider, Launch, SessionSetup
from ..replies import Fault
from ..stdio_provider import StdioACPProvider

# What `ssh`, `docker exec` and `kubectl exec` find the other machine with.
_RELAYS_NEED = ("SSH_AUTH_SOCK", "KRB5CCNAME", "DOCKER_*", "CONTAINER_HOST", "KUBECONFIG")
_FOR_NOW = re.compile(r"session is closing|restore_in_progress", re.IGNORECASE)
_NO_SESSION = re.compile(r"no session with id|session not found", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class RemoteACPProvider(ACPProvider):
    """An agent that runs on another machine. A node's `cwd` is a path over there.

    Args:
        name: The name to register and report it under.
        url: Its WebSocket endpoint, as text or a `SecretStr`.
        headers: HTTP headers for the connection to `url`. Values may be `SecretStr`.
        command: In place of `url`, a program that runs here and carries the agent's stdin and
            stdout, with its arguments.
        env: Variables for `command`. They do not reach the agent.
        auth_method: The id of the method to `authenticate` with, for an agent that needs that.

    Example:
        ```python
        RemoteACPProvider(name="box", url="wss://box/acp", headers={"Authorization": token})
        RemoteACPProvider(name="box", command=["ssh", "box", "qwen", "--acp"])
        ```
    """

    name: str
    url: str | Secret | None = field(default=None, repr=False)
    headers: Mapping[str, str | Secret] = field(default_factory=dict, repr=False)
    command: Sequence[str | os.PathLike[str]] | None = None
    env: Variables = field(default_factory=dict, repr=False)
    auth_method: str | None = None

    is_remote = True
    sign_in = "Sign the agent in on the machine where it runs."

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise ACPOptionError("A provider needs a name.")
        if (self.url is None) == (self.command is None):
            raise ACPOptionError("A remote agent needs either a `url` or a `command`.")
        if self.env if self.command is None else self.headers:
            raise ACPOptionError("`headers` go only with a `url`, and `env` only with a `command`.")
        if self.command is None:
            self._endpoint()
        else:
            self._relay(self.command)

    def launch(self, setup: SessionSetup) -> Launch:
        if self.command is not None:
            launch = self._relay(self.command[:1]).launch(SessionSetup(cwd=os.getcwd()))
            # A `~` among the arguments may mean the home over there, so it stays.
            arguments = (os.fspath(word) for word in self.command[1:])
            return replace(launch, command=[*launch.command, *arguments])
        try:
            importlib.import_module("...transport.websocket", __package__)
        except ImportError as error:
            raise ACPAgentNotFoundError(
                "A `url` needs the `remote` extra. Install it with `pip install 'websockets>=15'`."
            ) from error
        endpoint, secrets = self._endpoint()
        return Launch(command=[endpoint.server], cwd=setup.cwd, env={}, secrets=secrets)

    async def connect(self, launch: Launch) -> Transport:
        if self.command is not None:
            return await RelayTransport.spawn(launch.command, launch.env, launch.cwd)
        from ...transport.websocket import WebSocketTransport

        return WebSocketTransport(self._endpoint()[0])

    def read_call(self, fields: JSONObject) -> ToolCall:
        # With no preset to read it, a rule for a `tool` would miss a name that is given only here.
        name = as_text(fields.get("name")) or as_text(dig(fields, "_meta", "toolName"))
        return super().read_call(fields | {"name": name})

    def diagnose(self, error: RPCError) -> Fault:
        if _FOR_NOW.search(str(error)):  # it is still tidying up after the last connection
            return "closing"
        # A server may call a session that it does not have an invalid parameter.
        is_gone = error.code == -32602 and _NO_SESSION.search(str(error))
        return "gone" if is_gone else super().diagnose(error)

    def _relay(self, command: Sequence[str | os.PathLike[str]]) -> StdioACPProvider:
        return StdioACPProvider(
            name=self.name, command=command, env=self.env, inherit_env=_RELAYS_NEED
        )

    def _endpoint(self) -> tuple[Endpoint, frozenset[str]]:
        """The endpoint, and what to mask in all that the agent says."""
        headers, secrets = reveal(self.headers, "`headers`")
        url = self.url
        if isinstance(url, Secret):
            secrets |= secret_parts(url := url.get_secret_value(), "`url`")
        return Endpoint.read(str(url), headers), secrets | credentials({"url": str(url)})
