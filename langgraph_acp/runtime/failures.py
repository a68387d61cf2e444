"""Turns an agent's error responses into the library's errors."""

from typing import Literal

from ..agents.provider import ACPProvider
from ..errors import ACPAuthError, ACPError, ACPPromptError, TransientPromptError
from ..protocol.connection import RPCError

Obstacle = Literal["gone", "locked", "cannot_reopen", "cannot_fork"]


class Obstructed(Exception):
    """The session cannot be opened in the way asked. Another way may work."""

    def __init__(self, obstacle: Obstacle) -> None:
        self.obstacle = obstacle


def explain(
    error: RPCError, provider: ACPProvider, doing: str, stderr: str, kind: type[ACPError]
) -> ACPError:
    match provider.diagnose(error):
        case "auth":
            return ACPAuthError(f"It is not signed in: {error}. {provider.sign_in}", stderr=stderr)
        case "transient" if kind is ACPPromptError:
            return TransientPromptError(
                f"It failed to {doing}: {error}. Try again later, or give the node a RetryPolicy.",
                stderr=stderr,
            )
        case _:
            advice = "Mend that cause, then run the graph again."
            return kind(f"It failed to {doing}: {error}. {advice}", stderr=stderr)
