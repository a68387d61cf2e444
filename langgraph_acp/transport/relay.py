"""The transport through a command that reaches another machine, such as `ssh`."""

import re

from ..errors import ACPAuthError, ACPConnectionError, ACPError
from .connection import MAY_BE_AT_WORK
from .stdio import StdioTransport

_CHECK_COMMAND = "Check that `command` starts the agent from a terminal here, and asks for nothing."
_SSH_FAILED = 255
_SSH_REFUSED = re.compile(r"Permission denied \(|Host key verification failed|Too many authent")


class RelayTransport(StdioTransport):
    """Its process is not the agent's, so the agent may outlive it."""

    _has_spoken = False

    async def receive(self) -> bytes:
        data = await super().receive()
        self._has_spoken |= bool(data)
        return data

    def explain_end(self, stderr: str) -> ACPError:
        status, advice = self.exit_status, MAY_BE_AT_WORK if self._has_spoken else _CHECK_COMMAND
        if not self._has_spoken and status == _SSH_FAILED and _SSH_REFUSED.search(stderr):
            refused = f"The sign-in to its machine failed. {advice}"
            return ACPAuthError(refused, exit_status=status, stderr=stderr)
        ended = f"The command that reaches it ended with exit status {status}. {advice}"
        return ACPConnectionError(ended, exit_status=status, stderr=stderr)
