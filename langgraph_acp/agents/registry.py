"""Providers by name."""

from collections.abc import Iterable
from functools import cache

from ..errors import ACPAgentNotFoundError, ACPOptionError
from .provider import ACPProvider


class ACPRegistry:
    """Maps names, in any letter case, to providers."""

    def __init__(self, providers: Iterable[ACPProvider] = ()) -> None:
        self._providers = {_spelling(provider.name): provider for provider in providers}

    def register(self, provider: ACPProvider) -> None:
        """Add a provider under its name, in place of any that had the name."""
        if not isinstance(provider, ACPProvider):
            raise ACPOptionError("Register a provider, such as StdioACPProvider(name=, command=).")
        self._providers[_spelling(provider.name)] = provider

    def unregister(self, name: str) -> None:
        """Remove the provider of that name, if there is one."""
        self._providers.pop(_spelling(name), None)

    def names(self) -> list[str]:
        """Return the names, in order and in lower case."""
        return sorted(self._providers)

    def get(self, name: str) -> ACPProvider:
        """Return the provider of that name.

        Raises:
            ACPAgentNotFoundError: There is none.
        """
        if provider := self._providers.get(_spelling(name)):
            return provider
        raise ACPAgentNotFoundError(
            f"No agent is named {name!r}. Choose from {', '.join(self.names())}, or add yours with "
            "default_registry().register(StdioACPProvider(name=..., command=[...]))."
        )


def _spelling(name: str) -> str:
    return name.strip().casefold()


@cache
def default_registry() -> ACPRegistry:
    """Return the registry in which an agent's name is looked up."""
    # Imported here, since a program that brings its own provider needs none of them.
    from .claude.preset import Claude
    from .codex.preset import Codex
    from .demo import Demo
    from .dsh.preset import Dsh
    from .gemini.preset import Gemini
    from .opencode.preset import OpenCode
    from .qwen.preset import Qwen

    return ACPRegistry([Claude(), Codex(), Demo(), Dsh(), Gemini(), OpenCode(), Qwen()])


def provider_of(agent: str | ACPProvider) -> ACPProvider:
    return default_registry().get(agent) if isinstance(agent, str) else agent
