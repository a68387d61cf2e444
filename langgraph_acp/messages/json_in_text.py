"""Finds the JSON in an agent's prose, in one pass. No I/O."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

_FENCED = re.compile(r"```[^\S\n]*+\w*+\s(.*?)```", re.DOTALL)
# An empty one counts only at the end of a line: `- [ ] task` and `string[] names` are prose.
_OPENING = re.compile(
    r'\{\s*+"|\[\s*+(?:[-\d"{\[]|(?:true|false|null)\b)|(?<!\w)(?:\{\s*+}|\[\s*+])[`. \r]*+$',
    re.MULTILINE,
)
_STRUCTURE = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]|```', re.DOTALL)
_parse = json.JSONDecoder(strict=False).decode


@dataclass(frozen=True)
class Candidate:
    source: str
    value: Any = None
    syntax_error: str | None = None


def candidates(text: str) -> Iterator[Candidate]:
    """The outermost objects and arrays, broken ones too, then a fenced or whole scalar."""
    end = 0
    while opening := _OPENING.search(text, end):
        end = _end_of_value(text, opening.start())
        source = text[opening.start() : end]
        try:
            yield Candidate(source, _parse(source))
        except (ValueError, RecursionError) as error:
            yield Candidate(source, syntax_error=str(error))
    for source in (*_FENCED.findall(text)[-1:], text.rstrip().rpartition("\n")[2]):
        with suppress(ValueError, RecursionError):
            if not isinstance(value := _parse(source), dict | list):
                yield Candidate(source, value)


def _end_of_value(text: str, start: int) -> int:
    """Found without parsing, so that no part of a broken value is taken for a whole one."""
    depth = 0
    for token in _STRUCTURE.finditer(text, start):
        if token[0] == "```":
            return token.start()
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if depth == 0:
            return token.end()
    return len(text)
