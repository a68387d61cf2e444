"""Gives a sandboxed conversation its home, at each opening."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..agents.provider import SessionSetup
from ..errors import ACPSessionError
from ..sessions.decision import Facts
from .homes import Home
from .repository import guarded_places


def with_home(setup: SessionSetup, facts: Facts, thread_id: str) -> SessionSetup:
    """A conversation keeps its home. A copy of its thread gets another."""
    assert setup.sandbox is not None
    latest, base = facts.latest, facts.base or facts.latest
    is_ours = latest and (latest.thread, latest.agent) == (facts.thread, facts.agent)
    earlier = base.home if base and base.agent == facts.agent else None
    try:
        home = Home.with_files(latest.home if latest and is_ours else None) or Home.new()
        home.enter(thread_id)
    except OSError as error:
        raise ACPSessionError(
            f"Its sandbox's home could not be made: {error}. Put that right, or set XDG_DATA_HOME."
        ) from error
    confinement = replace(
        setup.sandbox,
        home=str(home.path),
        identity=_identity(setup),
        earlier_home=earlier,
        named_session=facts.given or facts.wanted or facts.stored,
    )
    return replace(setup, sandbox=confinement)


def _identity(setup: SessionSetup) -> list[tuple[Path, int]]:
    """Git replaces its `config` to change it, and the new file is not read-only in a sandbox."""
    found = []
    for folder in map(Path, (setup.cwd, *setup.additional_dirs)):
        for place in (folder, *guarded_places(folder)):
            with suppress(OSError):
                found.append((place, place.stat().st_ino))
    return found
