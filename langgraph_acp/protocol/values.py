"""Reading JSON from a peer that may put any value anywhere."""

import hashlib
import json
from typing import Any

JSONObject = dict[str, Any]


def as_object(value: object) -> JSONObject:
    return value if isinstance(value, dict) else {}


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: object) -> int:
    return value if isinstance(value, int) and 0 <= value < 2**53 else 0


def objects_in(value: object) -> list[JSONObject]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def dig(value: object, *keys: str) -> Any:
    """The value under nested keys, or `None` where any is missing."""
    for key in keys:
        value = as_object(value).get(key)
    return value


def digest(value: object) -> str:
    """A short hash of plain data, the same in every process and release."""
    data = json.dumps(value, sort_keys=True, default=str).encode()
    return hashlib.blake2b(data, digest_size=12).hexdigest()
