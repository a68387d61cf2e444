"""JSON by the standard library's C parts alone.

The suite starts the scripted agent thousands of times, and `json` with the `re` that it imports
would be a third of each start.
"""

from _json import encode_basestring_ascii, make_encoder, make_scanner


class _Plain:
    strict, object_hook, object_pairs_hook = True, None, None
    parse_int, parse_float, parse_constant = int, float, float


_scan = make_scanner(_Plain)
_encode = make_encoder(None, None, encode_basestring_ascii, None, ": ", ", ", False, False, True)


def loads(text):
    value, end = _scan(text := text.strip(), 0)
    if end < len(text):
        raise ValueError(f"more than one JSON value in {text!r}")
    return value


def dumps(value):
    return "".join(_encode(value, 0))
