"""Runs git, so that nothing of a folder's own runs with it."""

import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import ACPWorkspaceError

_QUIET = ("-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}", "-c", "gc.auto=0")
_ALWAYS = {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_ALLOW_PROTOCOL": ""}


class GitFailed(ACPWorkspaceError):
    """Git ran, and gave up."""


@dataclass(frozen=True)
class Git:
    """Git, set to run in one folder.

    Attributes:
        locks: Descriptors that git inherits, so that a lock outlasts a host that is killed.
    """

    cwd: str
    env: Mapping[str, str] = field(repr=False)
    locks: Sequence[int] = ()

    def run(self, *words: str, input: bytes = b"", **options: Any) -> bytes:
        status, output, said = self.attempt(*words, input=input, **options)
        if status:
            raise self.failure(said)
        return output

    def text(self, *words: str, input: bytes = b"") -> str:
        return os.fsdecode(self.run(*words, input=input)).removesuffix("\n")

    def names(self, *words: str, input: bytes = b"") -> list[str]:
        """The fields of a command that was given `-z`."""
        return split(self.run(*words, input=input))

    def files_in(self, tree: str) -> Iterator[tuple[str, int, str]]:
        """The path, git's mode and the blob of each file and link, at any depth."""
        for line in self.names("ls-tree", "-z", "-r", tree):
            details, path = line.split("\t", 1)
            mode, _, blob = details.split()
            yield path, int(mode, 8), blob

    def attempt(self, *words: str, input: bytes = b"", **options: Any) -> tuple[int, bytes, bytes]:
        with self.start(*words, stderr=subprocess.PIPE, **options) as process:
            output, said = process.communicate(input)
        return process.returncode, output, said

    def start(self, *words: str, **options: Any) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                ["git", *_QUIET, *words],
                cwd=self.cwd,
                env={**self.env, **_ALWAYS},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=self.locks,
                **options,
            )
        except FileNotFoundError as error:
            if error.filename != "git":
                raise
            raise ACPWorkspaceError(
                "A `workspace` needs the program git, which is not on the PATH. Install git."
            ) from None

    def failure(self, said: bytes) -> GitFailed:
        return GitFailed(
            f"Git failed in {self.cwd}: {said.decode(errors='replace').strip():.1000}\n"
            "Put that right, or have `.gitignore` ignore the file, and try again."
        )


def host_environment() -> dict[str, str]:
    """The host's variables, less those that would send git to another repository."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(("GIT_CONFIG_", "GIT_SSH", "GIT_SSL"))
    }


def split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def joined(names: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{name}\0" for name in names))
