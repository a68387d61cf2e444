"""Every error that the library raises.

LangGraph's default `RetryPolicy` retries a `ConnectionError` and never a plain `RuntimeError`. So
`ACPError` is a `RuntimeError`, and those that a retry can mend are `ConnectionError`s as well.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self


class ACPError(RuntimeError):
    """The base of the library's errors. Its message gives the cause, then the next step.

    Attributes:
        agent: The agent's name, where one was involved.
        node: The name of the node that ran it.
        exit_status: The agent's exit status, if its process ended.
        stderr: The end of what the agent wrote to stderr, with secrets masked.
        partial: An `ACPResult` of what the turn had done, if the error comes from a turn.
    """

    agent: str | None = None
    node: str | None = None
    partial: Any = None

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


class ACPLimitError(ACPError):
    """The agent reached one of its `ACPLimits`.

    Attributes:
        limit: Which: `tool_calls`, `tokens` or `cost`.
    """

    def __init__(self, message: str, *, limit: str = "") -> None:
        super().__init__(message)
        self.limit = limit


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


class ACPWorkspaceError(ACPError):
    """The files cannot be recorded, copied, restored or applied.

    Attributes:
        paths: The files that stand in the way, relative to the folder.
    """

    def __init__(self, message: str, *, paths: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.paths = sorted(paths)


class FolderBusyError(ACPWorkspaceError, ConnectionError):
    """Another thread, or another branch of this one, has the folder for now."""


class SessionLockedError(ACPSessionError, ConnectionError):
    """Another process holds the session for now."""


class TransientPromptError(ACPPromptError, ConnectionError):
    """The model was overloaded, rate-limited or out of reach."""


class PromptTooLongError(ACPPromptError):
    """The model refused the conversation as too long."""


class AnswerRefusedError(ACPPermissionError):
    """Another answer to the question has won. The error is for the person, so no tool hides it."""


class CannotReopenError(ACPSessionError, ACPAgentCapabilityError):
    """The agent keeps a session only for as long as its process runs."""


class RunLeft(RuntimeError):
    """The run is over, so only a call that was left behind in a task of its own shows this."""

    def __str__(self) -> str:
        return (
            "The graph's run ended before the agent finished. To let a call outlast it, start "
            "that in a context of its own: `asyncio.create_task(..., context=Context())`."
        )


@contextmanager
def as_session_error(failure: str) -> Iterator[None]:
    """For work on a session's files. `failure` says what could not be done."""
    try:
        yield
    except OSError as error:
        raise ACPSessionError(
            f"{failure}: {error}. Put that right, and run the graph again."
        ) from error
