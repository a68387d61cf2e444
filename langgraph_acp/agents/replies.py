"""How a prompt ended, and what an error means in plain ACP."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..protocol.translator import Translator, retrying
from ..protocol.usage import Usage
from ..protocol.v1 import RPCError
from ..protocol.values import JSONObject, as_object, as_text, dig

Fault = Literal["auth", "gone", "locked", "closing", "transient", "too_long", "other"]
OVER_BUDGET = "over_budget"  # the stop reason of an agent that has spent `setup.cost_left`
REPORT = "_langgraph_acp/report"  # the method by which a module of ours in the agent speaks

_TRANSIENT = re.compile(
    r"rate.?limit|overloaded|server_error|high demand|timed out|"
    r"connection (error|refused|reset)|stream disconnected|socket hang up|fetch failed|"
    r"ECONN(RESET|REFUSED)|'terminated'",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(
    r"(prompt|input) is too long|maximum context length|context.length.exceeded|"
    r"(exceeds|room in) the (model's )?context window|input token count.{0,20} exceeds|"
    r"ContextOverflowError|request_too_large|input exceeds the maximum length",
    re.IGNORECASE,
)
_SPENT = re.compile(
    r"quota exceeded|exceeded your \w* ?quota|insufficient.(quota|balance)|credit balance|"
    r"usage limit",
    re.IGNORECASE,
)
_PER_MINUTE = re.compile(r"per.?min", re.IGNORECASE)
# A number is a status only where the words say so: it may as well be a line, a port or a size.
_HTTP_STATUS = re.compile(
    r"(?:(?:^|status|status.?code|http|error|code|failure|failed|details|\(data)[\s'\":=(]*"
    r"|(?=\d+ (?:too many|internal server|bad gateway|service unavailable|gateway time)))"
    r"(?<![\d-])([45]\d\d)\b(?![.:]\d)",
    re.IGNORECASE,
)


@dataclass(frozen=True, kw_only=True)
class Ending:
    """What the end of a prompt tells, besides its stop reason."""

    usage: Usage | None = None
    session_usage: Usage | None = None  # a running total, which may hold more than `usage` knows of
    model: str | None = None
    failure: str | None = None  # a model failure that the agent reported as a success
    stop_reason: str | None = None  # in place of the agent's own, where that is wrong
    is_unstored: bool = False  # the agent has kept nothing of this turn


class RetryReports(Translator):
    """For an agent whose retries only a module of ours makes known."""

    def on_extension(self, method: str, params: JSONObject) -> Sequence[JSONObject]:
        if method != REPORT or not (retry := as_object(params.get("retry"))):
            return ()
        return (retrying(as_text(retry.get("cause")), retry.get("attempt"), retry.get("seconds")),)


def fault_of(error: RPCError) -> Fault:
    if error.code in (-32000, 401):
        return "auth"
    if error.code == -32002:
        return "gone"
    if dig(error.data, "reason") == "thread_active_writer":  # ACP has no code for a lock
        return "locked"
    if _TOO_LONG.search(str(error)) and not _TRANSIENT.search(str(error)):
        return "too_long"
    is_spent = _SPENT.search(str(error)) and not _PER_MINUTE.search(str(error))
    if error.code == -32003 or is_spent:  # no wait that a retry makes is long enough
        return "other"
    status = _HTTP_STATUS.search(str(error))  # the first: a later number may be anything
    is_passing = status is not None and (status[1] in ("408", "429") or status[1] >= "500")
    is_transient = is_passing or error.code == -32004 or _TRANSIENT.search(str(error))
    return "transient" if is_transient else "other"


def read_entries(home: Path, pattern: str) -> Iterator[JSONObject] | None:
    """The whole lines of the one JSON Lines file that matches, if there is one to read."""

    def parse(lines: list[bytes]) -> Iterator[JSONObject]:
        for line in lines:
            with suppress(ValueError, RecursionError):  # a full disk leaves half a line
                yield as_object(json.loads(line))

    try:
        [path] = home.glob(pattern)
        return parse(path.read_bytes().splitlines())
    except (OSError, ValueError):
        return None
