"""Reads a shell command just far enough to judge it. No I/O."""

import os
import re
from collections.abc import Sequence
from itertools import islice

# Quoted text in which no shell expands anything. To fish, `\'` does not end the quote.
_QUOTED = re.compile(r"""'[^']*+(?<!\\)'|"[^"\\$`!]*+\"""")
_WORD = re.compile(rf"""(?:[^ \t'"\\$`;&|<>()#!]|{_QUOTED.pattern})++""")
_ONLY_WORDS = re.compile(rf"(?:{_WORD.pattern}|[ \t])*+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_QUOTING = re.compile(r"""\\\n|['"\\]""")
_SEPARATORS = re.compile(r"[\s;&|<>()`{}$=,]+")


def only_runs(command: str, leading: Sequence[str]) -> bool:
    """Whether it starts with these words, and neither chains, redirects nor substitutes."""
    command = command.strip(" \t\n")
    if _CONTROL.search(command) or not _ONLY_WORDS.fullmatch(command):
        return False
    words = islice(_WORD.finditer(command), len(leading))
    return [_QUOTED.sub(lambda quoted: quoted[0][1:-1], word[0]) for word in words] == list(leading)


def may_run(command: str, leading: Sequence[str]) -> bool:
    """Whether these words stand in order anywhere in it, as in `cd x && /usr/bin/git -C . push`."""
    words = iter(_bare_words(command))
    return all(wanted in words for wanted in _bare_words(" ".join(leading)))


def _bare_words(text: str) -> list[str]:
    words = _SEPARATORS.split(_QUOTING.sub("", text).casefold())
    return [os.path.basename(word.rstrip("/")) or word for word in words if word]
