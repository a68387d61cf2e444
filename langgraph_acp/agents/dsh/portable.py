"""Moves dsh's sessions. Each is one compressed log, whose folder and first line name its `cwd`."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

import zstandard

from ..session_files import Moment, SessionFiles

_LAST_EVENTS = {
    "working": (b"",),
    "waiting": (b'{"type":"tool/', b'{"type":"approval/'),
    "finished": (b'{"type":"turn/end"',),
}


class PortableDsh(SessionFiles):
    portable_files = ("sessions/*/{id}/session.*.jsonl.zstd",)

    def project_folder(self, folder: Path, cwd: str) -> Path:
        name = re.sub(r"[^A-Za-z0-9._-]", _escaped, re.sub(r"[/\\:]+", "-", cwd))
        return folder / "sessions" / f"--{name.lstrip('-')[:251] or 'root'}--"

    def pack_file(self, content: bytes, name: str, cwd: str) -> bytes:
        text = zstandard.ZstdDecompressor().stream_reader(content, read_across_frames=True).read()
        header, has_header, events = text.partition(b"\n")
        return _in_folder(header, None) + events if has_header else b""

    def unpack_file(self, content: bytes, name: str, cwd: str) -> bytes:
        header, _, events = content.partition(b"\n")
        frames = filter(None, (_in_folder(header, cwd), events))  # the first line has its own
        return b"".join(map(zstandard.ZstdCompressor(write_checksum=True).compress, frames))

    def has_written(self, files: Mapping[str, bytes], moment: Moment) -> bool:
        """It writes in batches, a little after it has spoken."""
        last = files[max(files)].rstrip().rpartition(b"\n")[2]
        return last.startswith(_LAST_EVENTS[moment])


def _in_folder(header: bytes, cwd: str | None) -> bytes:
    return json.dumps(json.loads(header) | {"cwd": cwd}, separators=(",", ":")).encode() + b"\n"


def _escaped(character: re.Match[str]) -> str:
    return "~" + character[0].encode("utf-16-be", "surrogatepass").hex("~", 2).upper()
