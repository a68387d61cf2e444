"""Which spares a pool should have, and whether one is as good as a process that starts now."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from ..agents.provider import ACPProvider, Launch, SessionSetup
from ..agents.stamps import stamps
from ..transport.stdio import naming_shortages
from ..workspace.kinds import PrivateCopy

# An agent that starts at once would slow the first words of the turn that called for it.
_HEAD_START_SECONDS = 0.25


@dataclass(frozen=True, eq=False)
class Recipe:
    """What a fresh session was asked for with."""

    provider: ACPProvider
    setup: SessionSetup
    startup_seconds: float | None

    def is_like(self, other: Self) -> bool:
        """It goes further than equal setups, which differ in what a running process can change."""
        ours, theirs = self.setup, other.setup
        return (self.provider, ours, ours.system_prompt, ours.config, ours.cost_left) == (
            *(other.provider, theirs),
            *(theirs.system_prompt, theirs.config, theirs.cost_left),
        )


def can_start_ahead(recipe: Recipe, workspace: object) -> bool:
    """A sandbox's home and a private copy are one conversation's. A remote disk is out of sight."""
    is_own = recipe.setup.sandbox is not None or isinstance(workspace, PrivateCopy)
    return not (is_own or recipe.provider.is_remote or recipe.provider.is_in_process)


@dataclass(frozen=True)
class Reading:
    """What a recipe comes to at one moment, with the host's variables and the disk.

    Attributes:
        fixed: The provider's `fixed_at_start`.
        of_process: Differs if a process that started then would differ.
        of_session: Likewise for a new session in that process. `None` if there is no telling.
    """

    recipe: Recipe
    launch: Launch
    fixed: object
    of_process: object = field(repr=False)
    of_session: object = field(repr=False)

    @classmethod
    def take(cls, recipe: Recipe) -> Self | None:
        """`None` if the agent's files are too many to keep track of. It reads the disk."""
        provider, setup = recipe.provider, recipe.setup
        with naming_shortages():
            fixed, launch = provider.fixed_at_start(setup), provider.launch(setup)
        if (files := stamps(provider.read_at_start(setup, launch), launch.env)) is None:
            return None
        # A folder may have been removed and made again.
        folders = [os.stat(folder).st_ino for folder in (setup.cwd, *setup.additional_dirs)]
        lasting = replace(launch, env=provider.lasting_variables(launch.env), secrets=frozenset())
        of_session = provider.seen_by_new_session(setup, launch)
        return cls(recipe, launch, fixed, (lasting, fixed, files, folders), of_session)

    def as_far_as_it_held(self) -> Self:
        """A part that has changed since matches nothing, even once the change is undone."""
        now, unlike = self.take(self.recipe), object()
        return replace(
            self,
            of_process=self.of_process if now and now.of_process == self.of_process else unlike,
            of_session=self.of_session if now and now.of_session == self.of_session else unlike,
        )


@dataclass(eq=False)
class Wish:
    """A recipe that is worth a spare.

    Attributes:
        last: When it was last needed.
        due: When its next spare may start.
    """

    recipe: Recipe
    due: float = 0.0
    last: float = field(default_factory=time.monotonic)


@dataclass(eq=False)
class Spare:
    """What a slot holds while nobody has asked for it."""

    wish: Wish
    reading: Reading | None = None  # taken just before its process starts
    is_ready: bool = False


class Wishes:
    """The recipes that last needed a fresh session, newest first. The pool's mutex guards it."""

    def __init__(self) -> None:
        self._wishes: list[Wish] = []

    def __bool__(self) -> bool:
        return bool(self._wishes)

    def __contains__(self, wish: Wish) -> bool:
        return wish in self._wishes

    def note(self, recipe: Recipe, most: int) -> None:
        wish = next((w for w in self._wishes if w.recipe.is_like(recipe)), None) or Wish(recipe)
        wish.last = now = time.monotonic()
        if now > wish.due + 2 * _HEAD_START_SECONDS:  # steady calls must not put it off for ever
            wish.due = now + _HEAD_START_SECONDS
        self._wishes = [wish, *(each for each in self._wishes if each is not wish)][:most]

    def drop(self, wish: Wish) -> None:
        self._wishes = [each for each in self._wishes if each is not wish]

    def expire(self, seconds: float) -> None:
        self._wishes = [wish for wish in self._wishes if time.monotonic() - wish.last < seconds]

    def neediest(self, spares: Sequence[Spare]) -> Wish | None:
        """The newest of those with the fewest spares."""
        due = (w for w in self._wishes if time.monotonic() >= w.due)
        return min(due, key=lambda wish: share_of(wish, spares), default=None)


def share_of(wish: Wish, spares: Sequence[Spare]) -> int:
    return sum(spare.wish is wish for spare in spares)
