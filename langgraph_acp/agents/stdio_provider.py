"""A provider for any agent that a command line starts."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from ..errors import ACPAgentNotFoundError, ACPOptionError
from .environment import NPX_NEEDS, Variables, credentials, inherited, reveal_env
from .provider import ACPProvider, Launch, SessionSetup


@dataclass(frozen=True, kw_only=True)
class StdioACPProvider(ACPProvider):
    """An agent that speaks ACP on its stdin and stdout.

    Args:
        name: The name to register and report it under.
        command: The program and its arguments. No shell reads them.
        env: Variables for the agent. Values may be `SecretStr`, and `None` removes one.
        inherit_env: Patterns, such as `"MYAGENT_*"`, for host variables to pass on besides the
            few that any program needs.
        quiet_period: Seconds of silence to wait for after a prompt's response, for an agent whose
            last words may follow it.
        auth_method: The id of the method to `authenticate` with, for an agent that needs that.

    Example:
        ```python
        default_registry().register(StdioACPProvider(name="mine", command=["my-agent", "--acp"]))
        ```
    """

    name: str
    command: Sequence[str | os.PathLike[str]]
    env: Variables = field(default_factory=dict, repr=False)
    inherit_env: Sequence[str] = ()
    quiet_period: float = 0.0
    auth_method: str | None = None

    npm_package: ClassVar[str | None] = None  # pinned; run by `npx` if the program is not on PATH
    install: ClassVar[str] = "Install it, or give its full path in `command`."

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise ACPOptionError("A provider needs a name.")
        if isinstance(self.command, str | os.PathLike) or not self.command:
            raise ACPOptionError('`command` is a list of words, such as ["my-agent", "--acp"].')
        if isinstance(self.inherit_env, str):
            raise ACPOptionError('`inherit_env` is a list of patterns, such as ["MYAGENT_*"].')
        reveal_env(self.env)

    def launch(self, setup: SessionSetup) -> Launch:
        own, secrets = reveal_env(self.env)
        given = {
            **inherited(self.inherit_env, programs=setup.has_host_programs),
            **own,
            **setup.env,
        }
        command, through_npx = self._find_program(given.get("PATH"), setup)
        if through_npx:
            given = {**inherited(NPX_NEEDS), **given}
        env = {name: value for name, value in given.items() if value is not None}
        return Launch(
            command=command,
            # `npx` would obey the folder's `.npmrc` and run the folder's own copy of the package.
            cwd=os.path.abspath(os.sep) if through_npx else setup.cwd,
            env=env,
            secrets=secrets | credentials(env),
            downloads=through_npx,
        )

    def _find_program(self, path: str | None, setup: SessionSetup) -> tuple[list[str], bool]:
        """The command, and whether it goes through `npx`."""
        program, *arguments = (os.path.expanduser(word) for word in self.command)
        if not setup.has_host_programs:
            return [setup.program(program), *arguments], False
        if found := shutil.which(program, path=path):
            return [os.path.abspath(found), *arguments], False
        is_adapter = self.npm_package and os.sep not in program
        if is_adapter and (npx := shutil.which("npx", path=path)):
            return [os.path.abspath(npx), "--yes", str(self.npm_package), *arguments], True
        advice = f"Install Node 22, then run `npm install -g {self.npm_package}`."
        raise ACPAgentNotFoundError(
            f"The program {program!r} was not found. {advice if self.npm_package else self.install}"
        )
