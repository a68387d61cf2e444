"""Reads a shell command just far enough to judge it. No I/O."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice

# Quoted text in which no shell expands anything. To fish, `\'` does not end the quote.
_QUOTED = re.compile(r"""'[^']*+(?<!\\)'|"[^"\\$`!]*+\"""")
# No group is possessive: before Python 3.11.5, such a one keeps a half-matched quote.
_WORD = re.compile(rf"""(?:[^ \t'"]++|{_QUOTED.pattern})+""")
_SPECIAL = re.compile(r"""['"\\$`;&|<>()#!]""")
_EXPANDED = re.compile(r"[*?\[{]|(?<![\w^])~")  # but not as in `HEAD~2`
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_QUOTING = re.compile(r"""\\\n|['"\\]""")
_FLAGS = re.compile(r"-[a-z]+")
_LONGEST_FLAGS = len("-fdx")  # a longer word is one option, as `-exec` is
_SEPARATORS = re.compile(r"[\s;&|<>()`{}$=,]+")


def only_runs(command: str, leading: Sequence[str]) -> bool:
    """Whether it starts with these words, and neither chains, redirects nor substitutes."""
    return [*map(_unquoted, islice(_words(command), len(leading)))] == list(leading)


def literal_words(command: str) -> list[str]:
    """The words that its program is given. There are none if a shell might do more with it."""
    words = list(_words(command))
    is_expanded = any(_EXPANDED.search(_QUOTED.sub("", word)) for word in words)
    return [] if is_expanded else [*map(_unquoted, words)]


def _words(command: str) -> Iterator[str]:
    command = command.strip(" \t\n")
    if not _CONTROL.search(command) and not _SPECIAL.search(_QUOTED.sub("", command)):
        yield from (word[0] for word in _WORD.finditer(command))


def _unquoted(word: str) -> str:
    return _QUOTED.sub(lambda quoted: quoted[0][1:-1], word)


def may_run(command: str, leading: Sequence[str]) -> bool:
    """Whether these words stand in order anywhere in it, as in `cd x && /usr/bin/git -C . push`."""
    words, position = bare_words(command), 0
    for wanted in bare_words(" ".join(leading)):
        if len(wanted) <= _LONGEST_FLAGS and _FLAGS.fullmatch(
            wanted
        ):  # `-rf` is also `-fr`, and `-r -f`
            letters = {c for word in words[position:] if _FLAGS.fullmatch(word) for c in word}
            if not letters.issuperset(wanted):
                return False
            continue
        rest = range(position, len(words))
        position = next((n + 1 for n in rest if _is_like(words[n], wanted)), 0)
        if not position:
            return False
    return True


def _is_like(word: str, wanted: str) -> bool:
    return word == wanted or ("*" in wanted and fnmatchcase(word, wanted))


def bare_words(text: str) -> list[str]:
    words = _SEPARATORS.split(_QUOTING.sub("", text).casefold())
    return [os.path.basename(word.rstrip("/")) or word for word in words if word]
