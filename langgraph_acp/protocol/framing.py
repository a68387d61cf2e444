"""JSON-RPC frames to and from bytes, one frame a line. No I/O."""

import json
import re
from collections.abc import Callable

from pydantic_core import from_json

from ..errors import ACPOutputError
from .values import JSONObject

MAX_FRAME_BYTES = 64 * 2**20

# What a terminal-minded program prints ahead of a frame: a title, colours, a byte order mark.
_DECORATION = re.compile(
    r"(?:\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b\[[0-?]*[ -/]*[@-~]|[\s\ufeff]+){0,64}"
)
# All that comes before the update in a `session/update`, as the official SDKs write it.
_ENVELOPE = re.compile(
    rb'\{"jsonrpc":"2\.0","method":"session/update","params":\{"sessionId":"([\w-]*)","update":'
)
_SHORTEST_RUN = 64
_parse = json.JSONDecoder().raw_decode


def encode(frame: JSONObject) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **frame}, separators=(",", ":")).encode() + b"\n"


class FrameReader:
    """Turns a byte stream, however it is cut, into frames. Other lines go to `on_noise`."""

    def __init__(self, on_noise: Callable[[str], object]) -> None:
        self._on_noise = on_noise
        self._partial = bytearray()

    def feed(self, data: bytes) -> list[JSONObject]:
        """Return the frames that `data` completes.

        Many updates of one session may come as a single frame, whose `update` is a tuple of them.

        Raises:
            ACPOutputError: A line is longer than `MAX_FRAME_BYTES`.
        """
        first_end = data.find(b"\n")
        if len(self._partial) + (len(data) if first_end < 0 else first_end) > MAX_FRAME_BYTES:
            raise ACPOutputError(
                f"It sent a line longer than the limit of {MAX_FRAME_BYTES >> 20} MiB for a frame. "
                "Have it write large results to files."
            )
        self._partial += data
        if first_end < 0:
            return []
        whole, _, self._partial = self._partial.rpartition(b"\n")
        lines = bytes(whole)  # the parser would copy each `bytearray`
        del whole  # it may hold a very long line
        if run := _read_run(lines):
            return [run]
        frames = []
        for line in lines.split(b"\n"):
            try:
                frame = from_json(line)  # much faster than `json`
            except ValueError:
                frame = _read_untidy(line)
            if type(frame) is dict and frame.get("jsonrpc") == "2.0":
                frames.append(frame)
            elif line.strip():
                self._on_noise(line.decode(errors="replace"))
        return frames


def _read_run(lines: bytes) -> JSONObject | None:
    """Lines with one envelope, as a fast agent sends them. Parsing it is half of the work."""
    envelope = _ENVELOPE.match(lines)
    if (
        not envelope
        or not lines.endswith(b"}}")
        or (count := lines.count(b"\n") + 1) < _SHORTEST_RUN
    ):
        return None
    insides = lines[envelope.end() : -2].split(b"}}\n" + envelope[0])
    if len(insides) != count:
        return None
    try:
        updates = tuple(map(from_json, insides))
    except ValueError:
        return None
    params = {"sessionId": envelope[1].decode(), "update": updates}
    return {"jsonrpc": "2.0", "method": "session/update", "params": params}


def _read_untidy(line: bytes) -> object:
    """Agents send what strict JSON forbids: half of an emoji, or a frame amid terminal codes."""
    try:
        return _parse(_DECORATION.sub("", line.decode(errors="replace"), count=1))[0]
    except (ValueError, RecursionError):
        return None
