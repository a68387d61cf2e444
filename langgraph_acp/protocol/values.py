"""Reading JSON from a peer that may put any value anywhere."""

import hashlib
import json
import operator
import re
from collections.abc import Iterable
from itertools import takewhile
from typing import Any

JSONObject = dict[str, Any]

_as_json = json.JSONEncoder(sort_keys=True, default=str).encode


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


def safe_id(call_id: str) -> str:
    """A call's id in a form that every model API takes."""
    return call_id if re.fullmatch(r"[A-Za-z0-9_-]{1,40}", call_id) else f"call_{digest(call_id)}"


def digest(value: object) -> str:
    """A short hash of plain data, the same in every process and release."""
    return hashlib.blake2b(_as_json(value).encode(), digest_size=12).hexdigest()


def common_start(first: Iterable[object], second: Iterable[object]) -> int:
    """How many items the two have alike before they differ."""
    return sum(takewhile(bool, map(operator.eq, first, second)))


def text_block(text: str) -> JSONObject:
    return {"type": "text", "text": text}
