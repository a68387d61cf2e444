"""Tells whether an agent is ready. It opens one session, sends no prompt and downloads nothing."""

import os
import shlex
import textwrap
from contextlib import suppress
from dataclasses import dataclass, field

from anyio import move_on_after

from .agents.own_folder import own_folder
from .agents.provider import ACPProvider, SessionSetup
from .agents.registry import provider_of
from .errors import ACPAgentNotFoundError, ACPAuthError, ACPError
from .protocol.connection import RPCError
from .protocol.values import as_text, objects_in
from .runtime import loop
from .runtime.agent_process import AgentProcess, Target
from .runtime.slot import Slot

_SECONDS = 60
_SESSIONS_SHOWN = 5


@dataclass
class Report:
    """What was found, by label, and the problem that ended the examination, with its remedy."""

    agent: str
    facts: dict[str, str] = field(default_factory=dict)
    problem: str | None = None

    def __str__(self) -> str:
        lines = [f"{label}: {fact}" for label, fact in self.facts.items()]
        body = textwrap.indent("\n".join([*lines, self.problem or ""]).strip(), "  ")
        return f"{self.agent}: {'PROBLEM' if self.problem else 'ok'}\n{body}"


def examine(agent: str | ACPProvider) -> Report:
    """Examine a registered agent, or a provider.

    Raises:
        ACPAgentNotFoundError: No agent has that name.
    """
    provider = provider_of(agent)
    report = Report(provider.name)
    setup = SessionSetup(cwd=str(own_folder(os.environ, "empty")))
    try:
        launch = provider.launch(setup)
        if launch.downloads:
            package = shlex.quote(getattr(provider, "npm_package", provider.name))
            raise ACPAgentNotFoundError(
                f"Its first run would download it. To check it now, run `npm install -g {package}`."
            )
        report.facts["installed"] = str(launch.command[0])
        loop.submit(_visit(provider, setup, report)).result()
        if provider.has_credentials(launch) is False:
            raise ACPAuthError(f"It has no key or stored sign-in. {provider.sign_in}")
        report.facts["signed in"] = "as far as can be told without a prompt"
    except ACPError as error:
        report.problem = str(error)
        if isinstance(error, ACPAgentNotFoundError | ACPAuthError):
            report.facts["signed in" if isinstance(error, ACPAuthError) else "installed"] = "no"
    return report


async def _visit(provider: ACPProvider, setup: SessionSetup, report: Report) -> None:
    slot = Slot(None)
    try:
        await slot.open(provider, setup, Target("new"), _SECONDS)
        assert slot.process
        await _list_sessions(slot.process, report)
    finally:
        if slot.process:
            report.facts |= _offers(slot.process)
        await slot.close()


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
    if "list" in process.capabilities.session:
        with move_on_after(_SECONDS), suppress(RPCError):
            listed = await process.connection.request("session/list", {"cwd": os.getcwd()})
            ids = [as_text(entry.get("sessionId")) for entry in objects_in(listed.get("sessions"))]
            report.facts["sessions here"] = ", ".join(ids[:_SESSIONS_SHOWN]) or "none"
