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
        lines, _, self._partial = self._partial.rpartition(b"\n")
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


def _read_untidy(line: bytearray) -> object:
    """Agents send what strict JSON forbids: half of an emoji, or a frame amid terminal codes."""
    try:
        return _parse(_DECORATION.sub("", line.decode(errors="replace"), count=1))[0]
    except (ValueError, RecursionError):
        return None
