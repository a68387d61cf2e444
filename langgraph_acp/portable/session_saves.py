"""A session's files as saves. Each keeps the start of a file, and adds an end to it. No I/O."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from ..protocol.values import JSONObject
from .saves import new_save


@dataclass(frozen=True)
class Saved:
    """What a chain of saves comes to.

    Attributes:
        id: That of the newest save.
        contents: Each file by its name. Sessions may share one, as a fork does its parent's.
        names: For each session, the names of its files.
    """

    id: int | None = None
    contents: dict[str, bytes] = field(default_factory=dict)
    names: dict[str, set[str]] = field(default_factory=dict)

    @classmethod
    def replay(cls, saves: Iterable[JSONObject]) -> Self:
        contents: dict[str, bytearray] = defaultdict(bytearray)
        names: dict[str, set[str]] = defaultdict(set)
        newest, session, known = None, "", list[str]()
        for save in saves:
            newest, session = save["id"], save.get("session", session)
            known = save.get("names", known)
            names[session] = set(known)
            for place, kept, added in save["edits"]:
                contents[known[place]][kept:] = zlib.decompress(added)
        return cls(newest, {name: bytes(each) for name, each in contents.items()}, dict(names))

    def files(self, session: str) -> dict[str, bytes]:
        return {name: self.contents[name] for name in self.names.get(session, ())}

    def save_of(self, session: str, files: dict[str, bytes]) -> JSONObject | None:
        """What leads from here to a session with those files, unless it has them already."""
        if files == self.files(session):
            return None
        names, edits = sorted(files), []
        for place, name in enumerate(names):
            if (old := self.contents.get(name)) != files[name]:
                kept = _common_start(old or b"", files[name])
                edits.append([place, kept, zlib.compress(files[name][kept:])])
        # Names would outweigh a short turn, so they are left out while they stay the same.
        is_same = self.names == {session: set(names)}
        listing = {} if is_same else {"session": session, "names": names}
        return new_save(self.id, **listing, edits=edits)


def _common_start(old: bytes, new: bytes) -> int:
    """How many bytes the two have in common at their start."""
    view, low, high = memoryview(old), 0, len(old)
    while low < high:
        middle = (low + high + 1) // 2
        if new.startswith(view[low:middle], low):
            low = middle
        else:
            high = middle - 1
    return low
