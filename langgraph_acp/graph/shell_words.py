"""Reads a shell command just far enough to judge it. No I/O."""

import os
import re
import shlex
from collections.abc import Sequence

# Words, and quoted text in which no shell expands anything. All else is taken to do more.
_PLAIN = re.compile(r"""(?:[^'"\\$`;&|<>()#!]|'[^']*+'|"[^"\\$`!]*+")*+""")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_SEPARATORS = re.compile(r"[\s;&|<>()`{}]+")


def only_runs(command: str, leading: Sequence[str]) -> bool:
    """Whether it starts with these words, and neither chains, redirects nor substitutes."""
    command = command.strip(" \t\n")
    if _CONTROL.search(command) or not _PLAIN.fullmatch(command):
        return False
    words = shlex.shlex(command, posix=True)
    words.whitespace_split = True
    return all(words.get_token() == word for word in leading)


def may_run(command: str, leading: Sequence[str]) -> bool:
    """Whether these words stand in order anywhere in it, as in `cd x && /usr/bin/git -C . push`."""
    words = iter(_SEPARATORS.split(re.sub(r"""['"\\]""", "", command).casefold()))
    wanted = [word.casefold() for word in leading]
    return all(any(want in (word, os.path.basename(word)) for word in words) for want in wanted)
