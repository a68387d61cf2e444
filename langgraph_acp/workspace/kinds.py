"""The values of the `workspace` option."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import PurePath
from typing import Any

from ..errors import ACPOptionError


@dataclass(frozen=True, kw_only=True)
class Limits:
    max_file_size: int = 20 * 2**20
    max_total_size: int = 2**30
    max_files: int = 150_000

    def __post_init__(self) -> None:
        for name, value in self.limits().items():
            if type(value) is not int or value < 1:
                raise ACPOptionError(f"`{name}` must be a whole number above 0, not {value!r}.")

    def limits(self) -> dict[str, int]:
        return {field.name: getattr(self, field.name) for field in fields(Limits)}


@dataclass(frozen=True, kw_only=True)
class TrackedFolder(Limits):
    """The agent works in `cwd`. Each turn's changes are recorded, and follow time travel.

    Attributes:
        max_file_size: Bytes. A larger file is not saved, and shows in `not_covered`.
        max_total_size: Bytes that one snapshot may add. The largest files are left out first.
        max_files: A folder with more files that are not ignored is refused.
    """


@dataclass(frozen=True, kw_only=True)
class PrivateCopy(Limits):
    """The agent works in a copy of `cwd`, which stays as it is until the changes are applied.

    It takes the limits of `TrackedFolder` too.

    Attributes:
        key: Names the copy, or is a function of the state that does. Without it, a thread has one
            copy, and so has each `Send` branch.
        setup: A command, as a list of words, that runs in a copy that is new or brought back.
        bring: Ignored files or folders to copy in, as paths or globs relative to `cwd`. They are
            never recorded, stored or applied.
    """

    key: str | int | Callable[..., Any] | None = None
    setup: Sequence[str | os.PathLike[str]] = ()
    bring: Sequence[str | os.PathLike[str]] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, example in (("setup", ["uv", "sync"]), ("bring", [".env"])):
            words = getattr(self, name) or ()
            if not isinstance(words, list | tuple) or not all(map(_is_word, words)):
                raise ACPOptionError(f"`{name}` must be a list of strings, such as {example}.")
            object.__setattr__(self, name, tuple(map(os.fspath, words)))
        if self.setup:
            object.__setattr__(self, "setup", (os.path.expanduser(self.setup[0]), *self.setup[1:]))
        for path in map(PurePath, self.bring):
            if path.is_absolute() or not path.parts or {"..", ".git", "~"} & set(path.parts):
                raise ACPOptionError(
                    f"`bring` takes files inside `cwd`, relative to it, and {str(path)!r} is none. "
                    "Copy any other with `setup`."
                )
        if self.key is not None and not callable(self.key):
            checked_key(self.key)


def checked_key(key: object) -> str:
    if not isinstance(key, str | int) or not str(key).strip():
        raise ACPOptionError(
            f"The `key` of a `PrivateCopy` must be text that is not empty, not {key!r:.80}."
        )
    return str(key)


def _is_word(word: object) -> bool:
    return isinstance(word, str | os.PathLike) and "\0" not in os.fspath(word)
