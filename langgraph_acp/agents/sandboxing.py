"""What a provider knows of the sandbox that its agent runs in, and what it tells the sandbox."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Protocol


class Sandbox(Protocol):
    has_own_programs: ClassVar[bool]


@dataclass(frozen=True)
class Confinement:
    """One conversation's use of a sandbox.

    Attributes:
        home: The folder on the host that has the conversation's sessions.
        server_files: What the MCP servers need of the host.
        server_programs: The programs that start them.
        identity: Changes when something that a running sandbox has mounted is replaced.
        earlier_home: Where the conversation's sessions were until now, if not in `home`.
        named_session: One that an option names, which may be anywhere on this machine.
    """

    sandbox: Sandbox
    home: str = ""
    server_files: tuple[str, ...] = ()
    server_programs: tuple[str, ...] = ()
    identity: object = None
    earlier_home: str | None = field(default=None, compare=False)
    named_session: str | None = field(default=None, compare=False)


class SandboxNeeds:
    """The part of a provider that `sandbox` calls. The methods may read the disk.

    Attributes:
        settings_files: The user's settings, by their names in `session_folder`. A folder's name
            ends in `/`. The agent can read them, and can neither change nor create them.
        session_folder_variable: The variable that names `session_folder`, if `has_stored` or the
            translator reads there. They get it set to where the sandbox keeps that folder.
        sandbox_programs: Other programs that it needs. `sys.executable` is `python3` in an image.
        sign_in_by_variables: How to sign in without a file, as a sentence for `ACPAuthError`.
        is_in_process: It starts no program, so there is nothing to confine.
    """

    settings_files: ClassVar[Sequence[str]] = ()
    session_folder_variable: ClassVar[str | None] = None
    sandbox_programs: ClassVar[Sequence[str]] = ()
    sign_in_by_variables: ClassVar[str] = "Pass its key through `env=`."
    is_in_process: ClassVar[bool] = False

    def other_settings(self, env: Mapping[str, str]) -> Iterable[Path]:
        """Files and folders outside `session_folder` that it reads, given its variables."""
        return ()

    def sign_in_file(self, env: Mapping[str, str]) -> Path | None:
        """The file that it would have to sign in with. `None` if its variables will do."""
        return None
