"""Tells whether an agent is ready. It opens one session, sends no prompt and downloads nothing."""

import os
import shlex
import textwrap
from collections.abc import Iterable, Iterator
from concurrent.futures import as_completed
from contextlib import suppress
from dataclasses import dataclass, field

from anyio import move_on_after
from anyio.to_thread import run_sync

from .agents.own_folder import own_folder
from .agents.provider import ACPProvider, SessionSetup
from .agents.registry import provider_of
from .errors import ACPAgentNotFoundError, ACPAuthError, ACPError
from .protocol.v1 import RPCError, Target
from .protocol.values import JSONObject, as_text, objects_in
from .runtime import loop
from .runtime.process import AgentProcess
from .runtime.slot import Slot

_SECONDS = 60
_QUESTION_SECONDS = 15
_SESSIONS_SHOWN = 5
_AUTH_STATES = {"authenticated": True, "unauthenticated": False}


@dataclass
class Report:
    """What was found, by label, and the problem that ended the examination, with its remedy."""

    agent: str
    facts: dict[str, str] = field(default_factory=dict)
    problem: str | None = None

    def __str__(self) -> str:
        lines = [f"{label}: {fact}" for label, fact in self.facts.items()]
        body = textwrap.indent("\n".join([*lines, self.problem or ""]).strip(), "  ")
        return f"{self.agent}: {self._verdict}\n{body}"

    @property
    def _verdict(self) -> str:
        lacks = (
            f"not {need}" for need in ("installed", "signed in") if self.facts.get(need) == "no"
        )
        return next(lacks, "PROBLEM" if self.problem else "ok")


def examine(agent: str | ACPProvider) -> Report:
    """Examine a registered agent, or a provider.

    Raises:
        ACPAgentNotFoundError: No agent has that name.
    """
    return next(examine_all([agent]))


def examine_all(agents: Iterable[str | ACPProvider]) -> Iterator[Report]:
    """Start to examine agents side by side, and give each one's report as soon as it is ready.

    Raises:
        ACPAgentNotFoundError: No agent has one of the names. None has been started then.
    """
    providers = [provider_of(agent) for agent in agents]
    running = [loop.submit(_examine(provider)) for provider in providers]
    return (ended.result() for ended in as_completed(running))


async def _examine(provider: ACPProvider) -> Report:
    report = Report(provider.name)
    try:
        setup = SessionSetup(cwd=str(await run_sync(own_folder, os.environ, "empty")))
        launch = await run_sync(provider.launch, setup)
        if launch.downloads:
            package = shlex.quote(getattr(provider, "npm_package", provider.name))
            raise ACPAgentNotFoundError(
                f"Its first run would download it. To check it now, run `npm install -g {package}`."
            )
        report.facts["installed"] = str(launch.command[0])
        await _visit(provider, setup, report)
    except ACPAgentNotFoundError as error:
        report.facts["installed"], report.problem = "no", str(error)
    except ACPAuthError as error:
        report.facts["signed in"], report.problem = "no", _without_codes(error)
    except (ACPError, OSError) as error:
        report.problem = str(error)
    return report


async def _visit(provider: ACPProvider, setup: SessionSetup, report: Report) -> None:
    slot = Slot(None)
    try:
        await slot.open(provider, setup, Target("new"), _SECONDS)
        assert slot.process
        await _list_sessions(slot.process, report)
        is_signed_in = await _is_signed_in(slot.process)
    finally:
        if slot.process:
            report.facts |= _offers(slot.process)
        await slot.close()
    if is_signed_in is False:
        raise ACPAuthError(f"It is not signed in. {provider.sign_in}")
    report.facts["signed in"] = "yes" if is_signed_in else "as far as can be told without a prompt"


async def _is_signed_in(process: AgentProcess) -> bool | None:
    """Its provider comes first, since an agent's own status may leave out keys in variables."""
    models = [str(m) for each in process.settings.all() if each.id == "model" for m in each.choices]
    known = await run_sync(process.provider.has_credentials, process.launch, models)
    if known is not None:
        return known
    return _AUTH_STATES.get(as_text((await _ask(process, "auth/status", {}) or {}).get("state")))


def _without_codes(error: ACPAuthError) -> str:
    """The agent's own words stay, and the protocol's code and data go."""
    if not isinstance(cause := error.__cause__, RPCError):
        return str(error)
    return str(error).replace(str(cause), str(cause).partition(" (code ")[0].rstrip("."))


def _offers(process: AgentProcess) -> dict[str, str]:
    offered = process.capabilities
    facts = {
        "version": offered.version or "unknown",
        "session features": ", ".join(sorted(offered.session)),
        "prompt features": ", ".join(sorted(offered.prompt)),
        "MCP features": ", ".join(sorted(offered.mcp)),
    }
    for setting in process.settings.all():
        choices = (
            f"{value} (current)" if value == setting.current else str(value)
            for value in setting.choices
        )
        facts[setting.id] = ", ".join(choices)
    return {label: process.scrubber.text(fact) for label, fact in facts.items() if fact}


async def _list_sessions(process: AgentProcess, report: Report) -> None:
    """Name sessions of the current folder, which `session_id=` can take over."""
    if "list" not in process.capabilities.session:
        return
    if (listed := await _ask(process, "session/list", {"cwd": os.getcwd()})) is not None:
        ids = [as_text(entry.get("sessionId")) for entry in objects_in(listed.get("sessions"))]
        report.facts["sessions here"] = ", ".join(ids[:_SESSIONS_SHOWN]) or "none"


async def _ask(process: AgentProcess, method: str, params: JSONObject) -> JSONObject | None:
    """A healthy agent need not answer these."""
    with move_on_after(_QUESTION_SECONDS), suppress(RPCError):
        return await process.connection.request(method, params)
    return None
