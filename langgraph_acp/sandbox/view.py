"""Works out a job's mounts: what is shown, what of that is read-only, and what is hidden."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from ..agents import exempt
from ..agents.instructions import instruction_file, project_folders
from ..agents.own_folder import home_folder, own_folder
from ..agents.provider import SessionSetup
from ..errors import ACPOptionError
from ..permissions.path_globs import links_on_the_way
from ..permissions.special_files import SERVER_STATE
from . import repository
from .job import ACPSandboxJob, Mount
from .running import announced

Paths = Iterable[str | os.PathLike[str]]

PACKAGE = Path(__file__).parent.parent
_SCRATCH = ("/tmp", "/var/tmp")
_SCRATCH_VARIABLES = ("TMPDIR", "TEMP", "TMP", "XDG_*_HOME", "XDG_RUNTIME_DIR")
# Each names a file that the job needs to connect or to sign in.
_FILE_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "*_CA_BUNDLE", "*_CA_CERTIFICATE"),
    *("*_CLIENT_CERT", "*_CLIENT_KEY", "*_CERTIFICATE_PATH", "*_TOKEN_FILE"),
    "GOOGLE_APPLICATION_CREDENTIALS",
)
_INSTRUCTIONS = ("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "GEMINI.md", "QWEN.md")
_APPLICATIONS = "/usr/src"  # many images put the host's own code and its `.env` there


class View:
    """It starts with the folders of a setup, and all that ordinary work in them needs."""

    def __init__(
        self,
        setup: SessionSetup,
        env: Mapping[str, str],
        read: Paths,
        write: Paths,
        has_own_programs: bool,
    ) -> None:
        self._env, self._has_own_programs = {"HOME": str(home_folder(env)), **env}, has_own_programs
        self._homes = exempt.homes_of(env)
        self._mounts: dict[Path, Mount] = {}
        self._wanted: list[Path] = []  # as they were spelled, for the links on the way
        self._folders = [Path(folder) for folder in (setup.cwd, *setup.additional_dirs)]
        for folder in self._folders:
            self._refuse_home(folder, "The folder")
        self._folders += [self._named(path, "write") for path in write]
        self._setup = replace(setup, additional_dirs=tuple(map(str, self._folders[1:])))
        self._add_scratch_folders()
        self._show_repository()
        self.show(self._paths_in(_FILE_VARIABLES))
        if not has_own_programs:
            self._show_system()
        for folder in self._folders:
            self.put(folder, folder, is_writable=True)
        for place in [self._named(path, "read") for path in read]:
            self.put(place, place)
        self._guard_folders()

    def put(self, path: Path, source: Path | None, *, is_writable: bool = False) -> None:
        """Mount something at a real path, in place of whatever else would be there."""
        self._mounts[path] = Mount(
            str(path), str(source) if source else None, is_writable or not source
        )

    def reach(self, path: Path) -> Path:
        """The real path, to which this one will lead inside too."""
        self._wanted.append(path)
        return _real(path)

    def show(self, paths: Paths) -> None:
        """Read-only, those that exist. Never where a link leads that the job could have made."""
        for path in map(Path, paths):
            if os.path.exists(path) and not self.planted_link(path):
                real = self.reach(path)
                is_wide = any(place.is_relative_to(real) for place in self._homes)
                if not (is_wide or self._is_in_folders(real) or real in self._mounts):
                    self.put(real, real)

    def show_program(self, name: str) -> None:
        """A program of the host's, with the rest of its installation."""
        if self._has_own_programs:
            return
        spelled = os.path.join(self._setup.cwd, name) if os.sep in name else name
        if not (found := shutil.which(spelled, path=self._env.get("PATH"))):
            return
        self._wanted.append(path := Path(os.path.abspath(found)))
        if self.planted_link(path):
            return
        real = _real(path)
        packages = [folder for folder in real.parents if folder.name == "node_modules"]
        folders = [each.parent for each in (path, real) if each.parent.name == "bin"]
        self.show([path, *packages[-1:], *self._installations(folders)])

    def job(self, command: Sequence[str], cwd: str, programs: Sequence[str]) -> ACPSandboxJob:
        """`programs` are those without which the command must not start."""
        self._hide_private_places()
        over = self._mount_over(Path(cwd), or_at=True)
        if cwd != os.sep and not (over and over.source == over.path):
            self.put(Path(cwd), None)
        self._fill_gaps()
        links = self._links()
        if self._has_own_programs:
            self._mount_again_behind(links)
        # In a sandbox, `cwd` is a mount of its own.
        env = {"GIT_DISCOVERY_ACROSS_FILESYSTEM": "1", **self._env}
        return ACPSandboxJob(
            command=announced(command, programs),
            cwd=cwd,
            env=env,
            mounts=[self._mounts[path] for path in sorted(self._mounts) if self._adds(path)],
            links={} if self._has_own_programs else {str(k): os.readlink(k) for k in links},
        )

    def _add_scratch_folders(self) -> None:
        if (home := home_folder(self._env)) == home.parent:
            raise ACPOptionError("A sandbox needs a home folder, and HOME is `/`. Set HOME.")
        for path in map(Path, (*_SCRATCH, self._env["HOME"], *self._paths_in(_SCRATCH_VARIABLES))):
            real = self.reach(path)
            if not (self._is_in_folders(real) or self.planted_link(path) or real == real.parent):
                self.put(real, None)

    def _show_repository(self) -> None:
        root, *_ = project = project_folders(self._setup.cwd)
        self.show(exempt.git_settings(self._env))
        places = exempt.git_folders(
            root,
            is_trusted=self._setup.trust_workspace and not repository.may_be_an_agents(root),
            with_borrowed=not repository.may_be_an_agents(root),
        )
        self.show(map(_real, places))
        above = ((folder, name) for folder in project[:-1] for name in _INSTRUCTIONS)
        self.show(folder / name for folder, name in above if instruction_file(folder, name))

    def _show_system(self) -> None:
        for path in filter(os.path.exists, map(Path, exempt.SYSTEM)):
            self.put(real := self.reach(path), real)
        folders = [Path(folder) for folder in os.get_exec_path(self._env) if os.path.isabs(folder)]
        self.show([*self._installations(folders), "/etc/resolv.conf"])  # often a link into `/run`
        for venv in exempt.own_environments(Path(self._setup.cwd)):
            folders.append(venv / "bin")
        self._wanted += (each for folder in folders for each in (folder, folder / "python"))

    def _installations(self, folders: Iterable[Path]) -> list[Path]:
        return exempt.installations(self._setup, self._homes, folders)

    def _guard_folders(self) -> None:
        """Keep from the job what the host would run, or what holds other threads."""
        hosts_own = [_real(PACKAGE), _real(Path(sys.prefix))]
        for folder in filter(Path.is_dir, self._folders):
            repository.note_if_no_repository(folder)
            gits = (*repository.guarded_places(folder), *repository.guarded_places_below(folder))
            # One that is named as a folder stays writable, unless its own links rule that out.
            named = {*self._folders} - ({folder} & {*gits})
            for place in (*gits, *hosts_own):
                if self._is_in_folders(place) and place not in named:
                    self.put(place, place)
            if (state := folder / SERVER_STATE).is_dir() and not state.is_symlink():
                self.put(state, None)

    def _hide_private_places(self) -> None:
        """A folder that is shown may hold them."""
        places = [*self._homes, own_folder(os.environ), Path(_APPLICATIONS)]
        if not self._has_own_programs:
            places += map(Path, exempt.private_machine_settings())
        for place in filter(os.path.exists, places):
            over = self._mount_over(place)
            if over and over.source == over.path and place not in self._mounts:
                self.put(place, None if place.is_dir() else Path(os.devnull))

    def _fill_gaps(self) -> None:
        """Mount each folder on the way from a writable mount to one within it.

        In a real folder, renaming one would move the inner mount aside. In an empty one, an
        engine would make them for root alone.
        """
        for path in sorted(self._mounts):
            over = self._mount_over(path)
            if over and over.is_writable and (over.source or self._has_own_programs):
                for step in path.relative_to(over.path).parents[:-1]:
                    source = Path(over.source, step) if over.source else None
                    self.put(over.path / step, source, is_writable=True)

    def _links(self) -> list[Path]:
        """Those on the way to what is shown, and not in it."""
        links = {
            _real(link.parent) / link.name
            for path in dict.fromkeys(self._wanted)
            if self._mount_over(_real(path), or_at=True)
            for link, _ in links_on_the_way(path)
        }
        overs = ((link, self._mount_over(link, or_at=True)) for link in sorted(links))
        return [link for link, over in overs if not over or over.source != over.path]

    def _mount_again_behind(self, links: list[Path]) -> None:
        mounts = dict(self._mounts)
        for link, target in ((link, _real(link)) for link in links):
            for path in (path for path in mounts if path.is_relative_to(target)):
                alias = link / path.relative_to(target)
                self._mounts.setdefault(alias, replace(mounts[path], path=str(alias)))

    def _adds(self, path: Path) -> bool:
        """Whether the mount changes anything."""
        mount, over = self._mounts[path], self._mount_over(path)
        return not over or not all(m.source == m.path and not m.is_writable for m in (mount, over))

    def _mount_over(self, path: Path, *, or_at: bool = False) -> Mount | None:
        places = (path, *path.parents) if or_at else path.parents
        return next((self._mounts[place] for place in places if place in self._mounts), None)

    def _named(self, given: str | os.PathLike[str], option: str) -> Path:
        path = Path(os.path.abspath(os.path.expanduser(given)))
        if not os.path.exists(path):
            raise ACPOptionError(
                f"The sandbox's `{option}` names {path}, which does not exist. Create it, or "
                "correct the path."
            )
        if link := self.planted_link(path):
            raise ACPOptionError(
                f"The sandbox's `{option}` names {path}, and an agent could point the link {link} "
                "anywhere. Name the place that it is meant to lead to."
            )
        self._refuse_home(real := self.reach(path), f"The sandbox's `{option}`")
        return real

    def _refuse_home(self, place: Path, what: str) -> None:
        if any(home.is_relative_to(place) for home in self._homes):
            raise ACPOptionError(
                f"{what} {place} is or holds the home folder, which a sandbox is there to hide. "
                "Name the folders in it that are needed."
            )

    def planted_link(self, path: Path) -> Path | None:
        """A link on the way that lies where the job can write."""
        links = (_real(link.parent) / link.name for link, _ in links_on_the_way(path))
        return next(filter(self._is_in_folders, links), None)

    def _is_in_folders(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._folders))

    def _paths_in(self, patterns: Sequence[str]) -> Iterator[str]:
        for name, value in self._env.items():
            if os.path.isabs(value) and any(fnmatchcase(name, pattern) for pattern in patterns):
                yield value


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
