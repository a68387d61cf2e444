"""Where a WebSocket server is, and what lets us in. No I/O."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self
from urllib.parse import unquote, urlsplit, urlunsplit

from ..errors import ACPOptionError
from ..protocol.scrubbing import Scrubber

_SCHEMES = {"ws": "ws", "wss": "wss", "http": "ws", "https": "wss"}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~]*")
_SHORTEST_MASKED = 6


@dataclass(frozen=True, repr=False)
class Endpoint:
    url: str
    headers: Mapping[str, str]

    @classmethod
    def read(cls, url: str, headers: Mapping[str, str]) -> Self:
        """Check them, without quoting either: any part may be a token."""
        try:
            parts = urlsplit(url.strip())
            is_usable = parts.scheme in _SCHEMES and bool(parts.hostname) and parts.port != 0
        except ValueError:
            is_usable = False
        if not is_usable or re.search(r"[\s#]", url.strip()):
            raise ACPOptionError(
                '`url` must be like "wss://host:port/acp", with no space and no `#`.'
            )
        if parts.username is not None and parts.password is None:
            raise ACPOptionError("`url` has a user but no password. Pass a token in `headers`.")
        # A token that was read from a file often keeps its newline.
        headers = {name: value.strip() for name, value in headers.items()}
        for name, value in headers.items():
            if not _HEADER_NAME.fullmatch(name):
                raise ACPOptionError('`headers` needs plain names, such as "Authorization".')
            if not _HEADER_VALUE.fullmatch(value):
                raise ACPOptionError(f"The header {name!r} must be one line of ASCII text.")
        return cls(urlunsplit((_SCHEMES[parts.scheme], *parts[1:])), headers)

    @property
    def server(self) -> str:
        """The host and the port, which are all that a message shows."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def is_loopback(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    def masked(self, message: str) -> str:
        """An error's message without anything that we sent, which a server may have echoed."""
        parts = urlsplit(self.url)
        values = [pair.split("=", 1)[-1] for pair in parts.query.split("&")]
        values += [parts.password or "", *parts.path.split("/")]
        values += [*map(unquote, values), *" ".join(self.headers.values()).split()]
        secrets = (v for v in values if len(v) >= _SHORTEST_MASKED and v not in self.server)
        return Scrubber(secrets).text(message)
