"""Turns an agent's error responses into the library's errors."""

import re
from collections.abc import Mapping, Sequence

from ..agents.provider import ACPProvider
from ..errors import (
    ACPAuthError,
    ACPError,
    ACPPromptError,
    PromptTooLongError,
    TransientPromptError,
)
from ..protocol.v1 import Obstacle, RPCError

_KEY_NAME = re.compile(r".*_(API_KEY|AUTH_TOKEN|OAUTH_TOKEN)")


class Obstructed(Exception):
    """The session cannot be opened in the way asked. Another way may work."""

    def __init__(self, obstacle: Obstacle) -> None:
        self.obstacle = obstacle


def explain(
    error: RPCError,
    provider: ACPProvider,
    doing: str,
    stderr: str,
    kind: type[ACPError],
    env: Mapping[str, str] | None = None,
    auth_methods: Sequence[str] = (),
) -> ACPError:
    failed = f"It failed to {doing}: {error}."
    explained: ACPError
    match provider.diagnose(error):
        case "auth":
            explained = ACPAuthError(_sign_in_advice(error, provider, env or {}, auth_methods))
        case "transient" if kind is ACPPromptError:
            advice = "Try again later, or give the node a RetryPolicy."
            explained = TransientPromptError(f"{failed} {advice}")
        case "too_long" if kind is ACPPromptError:
            explained = PromptTooLongError(
                f"Its model refused the prompt as too long: {error}. Remove or shorten that "
                "message in `messages` (or the `prompt`), then run the graph again."
            )
        case _:
            # Once a prompt has failed for a stated cause, its log would only bury that.
            is_stated = kind is ACPPromptError and str(error) != "Internal error (code -32603)"
            advice = "Mend that cause, then run the graph again."
            explained = kind(f"{failed} {advice}", stderr="" if is_stated else stderr)
    explained.stderr, explained.__cause__ = stderr, error
    return explained


def _sign_in_advice(
    error: RPCError, provider: ACPProvider, env: Mapping[str, str], methods: Sequence[str]
) -> str:
    if methods and not provider.auth_method and provider.sign_in == ACPProvider.sign_in:
        advice = f"If it needs `authenticate`, give its provider an `auth_method`: {list(methods)}."
        return f"It is not signed in: {error}. {provider.sign_in} {advice}"
    if keys := sorted(name for name, value in env.items() if value and _KEY_NAME.fullmatch(name)):
        return (
            f"Its sign-in was refused: {error}. Check the key in {' or '.join(keys)}, and that it "
            f"is meant for this agent's model provider. {provider.sign_in}"
        )
    return f"It is not signed in: {error}. {provider.sign_in}"
