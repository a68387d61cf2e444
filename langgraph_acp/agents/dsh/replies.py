"""How to read the endings and errors of dsh."""

import re

from ...protocol.translator import Translator
from ...protocol.v1 import RPCError
from ..provider import ACPProvider, Launch
from ..replies import Fault, RetryReports

_FAULTS: dict[Fault, str] = {
    "auth": r"no API key|\b401\b|authentication_error",
    "gone": "session is not resumable",
    "locked": "already owned by an active write handle",
}


class DshReplies(ACPProvider):
    reports = ()

    def translator(self, launch: Launch) -> Translator:
        return RetryReports()

    def diagnose(self, error: RPCError) -> Fault:
        found = (fault for fault, words in _FAULTS.items() if re.search(words, str(error)))
        return next(found, None) or super().diagnose(error)
