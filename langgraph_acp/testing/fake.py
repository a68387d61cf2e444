"""A scripted agent inside the host's own process, and a way to put it in place of a real one."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy

from ..agents.provider import ACPProvider, Launch, SessionSetup
from ..agents.registry import default_registry
from ..errors import ACPOptionError
from ..protocol.settings import Value
from ..transport.connection import Transport
from .fake_peer import FakePeer, Script
from .fake_steps import Turn, steps_of


class FakeAgent(ACPProvider):
    """An agent that follows a script. It speaks ACP, so the graph runs just as with a real one.

    It takes any model, mode and content.

    Args:
        turns: What to do for each prompt: text to say, a `CallTool`, `AskPermission` or `Fail`,
            a list of those, or a function from the prompt's text to one. The last turn repeats.
        name: The name that it is reported under.

    Attributes:
        prompts: The text of each prompt that it got.
        approvals: Whether each `AskPermission` was approved.
        tool_results: The text that each `CallTool` returned.

    Example:
        ```python
        fake = FakeAgent(["LGTM"])
        with override(claude=fake):
            acp_subgraph("claude").invoke({"messages": "Review this"})
        assert fake.prompts == ["Review this"]
        ```
    """

    is_in_process = True

    def __init__(self, turns: Sequence[Turn] = ("ok",), *, name: str = "fake") -> None:
        turns = [turns] if isinstance(turns, str) else turns
        if not isinstance(turns, Sequence) or not turns:
            raise ACPOptionError('A FakeAgent needs a list of turns, such as ["LGTM"].')
        self.name = name
        self._script = Script([turn if callable(turn) else steps_of(turn) for turn in turns])
        self.prompts = self._script.prompts
        self.approvals = self._script.approvals
        self.tool_results = self._script.tool_results

    def launch(self, setup: SessionSetup) -> Launch:
        return Launch(command=[self.name], cwd=setup.cwd, env={})

    async def connect(self, launch: Launch) -> Transport:
        return FakePeer(self._script).client_end

    def spell_config(self, config: Mapping[str, Value]) -> Mapping[str, Value]:
        return {}


@contextmanager
def override(**agents: ACPProvider) -> Iterator[None]:
    """Put providers in place of the agents of those names, also in graphs that are already built.

    It holds for the whole process until the block ends.

    Args:
        **agents: For each name, the provider to use, such as `claude=FakeAgent(["LGTM"])`.
    """
    registry = default_registry()
    with ExitStack() as restore:
        for name, provider in agents.items():
            if not isinstance(provider, ACPProvider):
                raise ACPOptionError(f"Override {name} with a provider, such as FakeAgent([...]).")
            if name.casefold() in registry.names():
                restore.callback(registry.register, registry.get(name))
            else:
                restore.callback(registry.unregister, name)
            renamed = copy(provider)
            object.__setattr__(renamed, "name", name)  # providers may be frozen
            registry.register(renamed)
        yield
