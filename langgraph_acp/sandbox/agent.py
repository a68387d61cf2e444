"""One confined agent: its start, and the sessions that it is given. All but `connect` blocks."""

import os
import stat
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath

from ..agents.own_folder import home_folder, own_folder
from ..agents.provider import ACPProvider, Launch, SessionSetup
from ..agents.sandboxing import Confinement
from ..errors import (
    ACPAgentCapabilityError,
    ACPAgentNotFoundError,
    ACPAuthError,
    ACPError,
    ACPOptionError,
    as_session_error,
)
from ..transport.connection import Transport
from ..transport.stdio import StdioTransport
from . import unlinked
from .homes import Home, using
from .interface import ACPSandbox
from .job import ACPSandboxJob
from .running import STARTED, next_step
from .view import PACKAGE, View

_BLANKS = {".json": "{}", ".yml": "[]", ".txt": ""}


class ConfinedAgent:
    """Checks a launch, and wraps it.

    Attributes:
        folder: Where the host has the agent's session folder.
        launch: The launch for the host's own use, whose variables lead to that folder.
    """

    def __init__(self, provider: ACPProvider, setup: SessionSetup, launch: Launch) -> None:
        assert setup.sandbox is not None
        sandbox = setup.sandbox.sandbox
        assert isinstance(sandbox, ACPSandbox)
        _check(provider, launch)
        self._provider, self._sandbox, self._cwd = provider, sandbox, setup.cwd
        self._home = Home(Path(setup.sandbox.home))
        self.folder = self._home.files
        # An agent whose provider names no folder may keep its sessions anywhere in its home.
        usual = provider.session_folder(launch.env) or home_folder(launch.env)
        self._usual = Path(os.path.abspath(Path(launch.cwd, usual)))
        with as_session_error("Its sandbox could not be prepared"):
            self._command = sandbox.wrap(self._job(setup, setup.sandbox, launch))
        moved = dict.fromkeys(filter(None, [provider.session_folder_variable]), str(self.folder))
        self.launch = replace(launch, env={**launch.env, **moved})

    async def connect(self) -> Transport:
        wrapped = self._command
        env = {**wrapped.env, **using(self._home, self._cwd)}
        transport = await _SandboxTransport.spawn(wrapped.command, env, None, wrapped.stop)
        transport.advice = self._sandbox.advice
        return transport

    def note_session(self, session_id: str) -> None:
        with as_session_error("Its session could not be noted"):
            self._home.note_session(self._provider.name, session_id)

    def bring(self, session_id: str, confinement: Confinement) -> bool:
        """Copy a session in if it is newer elsewhere, and tell whether it was."""
        places = [Path(confinement.earlier_home)] if confinement.earlier_home else []
        if is_named := session_id == confinement.named_session:
            homes = (h for h in Home.all() if h.has_opened(self._provider.name, session_id))
            places += [self._usual, *(home.files for home in homes)]
        if not (places := [place for place in places if place != self.folder]):
            return False
        is_new = not self._home.has_opened(self._provider.name, session_id)
        if is_named and is_new and not self._provider.session_files:
            raise ACPAgentCapabilityError(
                f"Its sessions are not files of their own, so {session_id} cannot be brought into "
                "a sandbox without all the others. Start a new session, or leave `sandbox` out."
            )
        with as_session_error(f"The session {session_id} could not be copied into its sandbox"):
            found = {place: self._files(place, session_id) for place in (self.folder, *places)}
            newest = max(found, key=lambda place: max(found[place].values(), default=0))
            for name in found[newest] if newest != self.folder else ():
                unlinked.copy_file(newest, self.folder, name)
        return newest != self.folder

    def _files(self, folder: Path, session_id: str) -> dict[PurePath, int]:
        provider = self._provider
        paths = provider.files_of(folder, session_id) + provider.files_to_carry(folder, session_id)
        return unlinked.plain_files(folder, paths)

    def _job(self, setup: SessionSetup, confinement: Confinement, launch: Launch) -> ACPSandboxJob:
        sandbox = self._sandbox
        view = View(setup, launch.env, sandbox.read, sandbox.write, sandbox.has_own_programs)
        others = map(setup.program, self._provider.sandbox_programs)
        programs = [launch.command[0], *others, *confinement.server_programs]
        for program in programs:
            view.show_program(program)
        scripts = filter(os.path.isfile, filter(os.path.isabs, launch.command[1:]))
        view.show([PACKAGE, *scripts, *confinement.server_files])
        view.show(self._provider.other_settings(launch.env))
        if str(inside := view.reach(self._usual)) in (setup.cwd, *setup.additional_dirs):
            raise ACPOptionError(
                f"It keeps all its sessions in {inside}, so a sandbox cannot show that folder. "
                "Give it another to work in."
            )
        view.put(inside, self.folder, is_writable=True)
        for name in self._provider.settings_files:
            own = Path(os.path.realpath(self._usual / name))
            is_there = own.is_dir() if name.endswith("/") else own.is_file()
            is_safe = not view.planted_link(self._usual / name)
            view.put(inside / name, own if is_there and is_safe else _blank(name))
        job = view.job(launch.command, launch.cwd, programs)
        self._make_mount_points(job, inside)
        return job

    def _make_mount_points(self, job: ACPSandboxJob, inside: Path) -> None:
        """The sandbox would follow a link that the agent has left in place of one."""
        kinds: dict[str, int | None] = dict.fromkeys(job.links)
        for mount in job.mounts:
            is_pin = mount.source and Path(mount.source).is_relative_to(self.folder)
            is_folder = is_pin or not mount.source or os.path.isdir(mount.source)
            kinds[mount.path] = stat.S_IFDIR if is_folder else stat.S_IFREG
        for path, kind in kinds.items():
            if inside in Path(path).parents:
                unlinked.make_way(self.folder, Path(path).relative_to(inside), kind)


class _SandboxTransport(StdioTransport):
    advice = ""

    @property
    def stderr(self) -> str:
        return super().stderr.replace(STARTED, "", 1)

    def explain_end(self, stderr: str) -> ACPError:
        if self.may_have_said(STARTED) or (self.exit_status or 0) <= 0:
            return super().explain_end(stderr)
        return ACPAgentNotFoundError(
            f"It could not be started in its sandbox. {next_step(self.exit_status, self.advice)}",
            exit_status=self.exit_status,
            stderr=stderr,
        )


def _check(provider: ACPProvider, launch: Launch) -> None:
    if type(provider).connect is not ACPProvider.connect:
        raise ACPAgentCapabilityError(
            "Its provider has a `connect` of its own, so a sandbox cannot start it. Have `launch` "
            "return its command, or leave `sandbox` out."
        )
    if launch.downloads:
        package = getattr(provider, "npm_package", None)
        raise ACPAgentNotFoundError(
            "Its program is not installed, and a sandbox would download it at every start. "
            + (f"Run `npm install -g {package}`." if package else "Install it.")
        )
    if (file := provider.sign_in_file(launch.env)) and os.path.exists(file):
        raise ACPAuthError(
            f"It signs in with {file}, which a sandbox does not get: a copy of a token stops "
            f"working when the other is renewed. {provider.sign_in_by_variables}"
        )


def _blank(name: str) -> Path:
    """Stands for settings that the user does not have, so that the agent cannot write them."""
    if name.endswith("/"):
        return own_folder(os.environ, "sandboxes", "blank", "folder")
    suffix = suffix if (suffix := PurePath(name).suffix) in _BLANKS else ".txt"
    path = own_folder(os.environ, "sandboxes", "blank") / f"blank{suffix}"
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            print(_BLANKS[suffix], end="", file=draft, flush=True)
            with suppress(FileExistsError):  # replacing it would unmount it in other sandboxes
                os.link(draft.name, path)
    return path
