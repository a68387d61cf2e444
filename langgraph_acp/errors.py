"""Every error that the library raises.

LangGraph's default `RetryPolicy` retries a `ConnectionError` and never a plain `RuntimeError`. So
`ACPError` is a `RuntimeError`, and those that a retry can mend are `ConnectionError`s as well.
"""

from typing import Self


class ACPError(RuntimeError):
    """The base of the library's errors. Its message gives the cause, then the next step.

    Attributes:
        agent: The agent's name, where one was involved.
        node: The name of the node that ran it.
        exit_status: The agent's exit status, if its process ended.
        stderr: The end of what the agent wrote to stderr, with secrets masked.
    """

    agent: str | None = None
    node: str | None = None

    def __init__(self, message: str, *, exit_status: int | None = None, stderr: str = "") -> None:
        super().__init__(f"{message}\nThe end of its stderr:\n{stderr}" if stderr else message)
        self.exit_status = exit_status
        self.stderr = stderr

    def locate(self, agent: str, node: str) -> Self:
        """Name the agent and the node in the message, unless an inner call already has."""
        if self.agent is None:
            self.agent, self.node = agent, node
            self.args = (f"Agent {agent!r} in node {node!r}: {self}",)
        return self


class ACPOptionError(ACPError, ValueError, TypeError):
    """An option, or what its resolver returned, cannot be used."""


class ACPAgentNotFoundError(ACPError):
    """No agent has that name, or its program is not installed."""


class ACPAgentCapabilityError(ACPError):
    """The options or the prompt need something that the agent does not offer."""


class ACPAuthError(ACPError):
    """The agent is not signed in."""


class ACPConnectionError(ACPError, ConnectionError):
    """The agent's process ended, or stopped speaking ACP."""


class ACPSessionError(ACPError):
    """The conversation cannot be continued as it is bound."""


class ACPPermissionError(ACPError):
    """A request for permission could not be decided."""


class ACPTimeoutError(ACPError, ConnectionError):
    """The agent ran past one of the `ACPTimeouts`."""


class ACPPromptError(ACPError):
    """The prompt could not be sent, or the agent failed to answer it."""


class ACPOutputError(ACPError):
    """The answer cannot be handed on as the options ask.

    Attributes:
        text: What the agent answered.
    """

    def __init__(self, message: str, *, text: str = "") -> None:
        super().__init__(message)
        self.text = text


class SessionLockedError(ACPSessionError, ConnectionError):
    """Another process holds the session for now."""


class TransientPromptError(ACPPromptError, ConnectionError):
    """The model was overloaded, rate-limited or out of reach."""


class CannotReopenError(ACPSessionError, ACPAgentCapabilityError):
    """The agent keeps a session only for as long as its process runs."""
