"""Makes what an agent says safe to keep: secrets masked, and nothing that a saver would refuse."""

import json
import math
import re
from bisect import bisect_right
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

MASK = "**********"
_MAX_DEPTH = 64
_LONG_BASE64 = re.compile(r"[A-Za-z0-9+/]{1024,}+=*")
_SHORTEST_START = 8  # a shorter start of a secret may well be an ordinary word
_SHORTEST_LINE = 16  # of a secret with several; a shorter one, such as `},`, may occur anywhere


def valid_unicode(text: str) -> str:
    """Join surrogate pairs, and replace the halves that stay alone."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _storable(text: str) -> str:
    """Postgres refuses a NUL in a text."""
    return valid_unicode(text).replace("\0", "\ufffd")


class _Forms:
    """The texts to mask, ready to be searched for."""

    def __init__(self, forms: set[str]) -> None:
        self._in_order = sorted(forms)
        self.longest_first = sorted(self._in_order, key=len, reverse=True)
        self.pattern = re.compile("|".join(map(re.escape, self.longest_first)))
        self._initial = re.compile(f"[{re.escape(''.join(sorted({f[0] for f in forms})))}]")

    def open_end(self, text: str) -> int:
        """Where the text's end starts to spell one of them without finishing it."""
        earliest = max(0, len(text) - len(self.longest_first[0]) + 1)
        for initial in self._initial.finditer(text, earliest):
            end = text[initial.start() :]
            after = bisect_right(self._in_order, end)  # whatever goes on from it sorts next
            if after < len(self._in_order) and self._in_order[after].startswith(end):
                return initial.start()
        return len(text)


class Scrubber:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._forms: _Forms | None = None
        self.add(*secrets)

    def add(self, *secrets: str) -> None:
        # A key read from a file often keeps its newline.
        plain = filter(None, (_storable(secret).strip() for secret in secrets))
        if forms := {form for secret in plain for form in _forms(secret)}:
            self._forms = _Forms(forms.union(self.forms))

    def text(self, text: str) -> str:
        text = _storable(text)
        return self._forms.pattern.sub(MASK, text) if self._forms else text

    @property
    def forms(self) -> list[str]:
        """Each text that is masked."""
        return self._forms.longest_first if self._forms else []

    def value(self, value: Any, depth: int = 0) -> Any:
        """Scrub every string in a JSON value."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict | list) and depth == _MAX_DEPTH:
            return "(nested too deeply)"
        if isinstance(value, dict) and _is_medium(value):
            return self.value(value | {"data": ""}, depth) | {"data": value["data"]}
        if isinstance(value, dict):
            return {self.text(key): self.value(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item, depth + 1) for item in value]
        too_large = isinstance(value, int) and value.bit_length() > 63
        if too_large or (isinstance(value, float) and not math.isfinite(value)):
            return str(value)
        return value

    def is_most_of_a_secret(self, text: str) -> bool:
        begun = (secret for secret in self.forms if secret.startswith(text))
        return len(text) >= _SHORTEST_START and any(2 * len(text) > len(s) for s in begun)

    def split(self, text: str) -> tuple[str, str]:
        """Split streamed text into what is safe to show, and an end that more text may complete."""
        half = text[-1] if "\ud800" <= text[-1:] <= "\udbff" else ""
        text = _storable(text.removesuffix(half))
        if (forms := self._forms) is None:
            return text, half
        cut = forms.open_end(text)
        for match in forms.pattern.finditer(text) if cut < len(text) else ():
            if match.start() < cut < match.end():
                cut = match.start()
        return forms.pattern.sub(MASK, text[:cut]), text[cut:] + half


def _is_medium(block: dict[str, Any]) -> bool:
    """An image's base64 may spell a short secret by chance, and a mask would break the image."""
    data = block.get("data")
    return "mimeType" in block and isinstance(data, str) and bool(_LONG_BASE64.fullmatch(data))


def _forms(secret: str) -> set[str]:
    """How programs print it: as it is, in JSON, in a URL, and a line at a time."""
    in_json = (json.dumps(secret, ensure_ascii=choice)[1:-1] for choice in (True, False))
    lines = (line.strip() for line in secret.splitlines())
    long_lines = (line for line in lines if len(line) >= _SHORTEST_LINE)
    return {secret, *in_json, quote(secret, safe=""), *long_lines}


class TextStream:
    """Scrubs text that arrives in pieces, where a cut may fall inside a secret or an emoji."""

    def __init__(self, scrubber: Scrubber) -> None:
        self._scrubber = scrubber
        self._held = ""
        self._released = ""  # the start of `_held`, which `break_off` has given out already

    def feed(self, piece: str) -> str:
        shown, self._held = self._scrubber.split(self._held + piece)
        return self._unreleased(shown)

    def break_off(self) -> str:
        """End a message. If a secret goes on in the next one, its rest is masked there."""
        text = self._scrubber.text(self._held)
        news = text.removeprefix(self._released)
        self._released = text
        return MASK if news and self._scrubber.is_most_of_a_secret(text) else news

    def flush(self) -> str:
        rest = self._unreleased(self._scrubber.text(self._held))
        self._held = self._released = ""
        return rest

    def _unreleased(self, text: str) -> str:
        released, self._released = self._released, ""
        if released.startswith(text):
            self._released = released.removeprefix(text)
            return ""
        return text.removeprefix(released)
