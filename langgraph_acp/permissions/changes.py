"""What a call's diffs would do to the files on disk, as text for a person."""

import difflib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from ..protocol.values import JSONObject, common_start
from .path_globs import spellings
from .special_files import secret_names

_LARGEST_FILE = 16 * 2**20  # bytes
_MOST_SHOWN = 32_000  # characters from one file, since a question is stored
_AROUND_A_MATCH = 200  # characters of a long line
_MAX_DIFF_WORK = 10**7


def against_disk(diff: JSONObject, cwd: str) -> JSONObject:
    """The diff, in which an overwrite has the file's text as `old_text`, or "" if it has none."""
    if diff["old_text"] or not os.path.isfile(path := _on_disk(diff, cwd)):
        return diff
    return diff | {"old_text": _text_of(path) or ""}


def without_long_texts(args: JSONObject, diffs: Iterable[JSONObject]) -> JSONObject:
    """Those that a diff stands for. The rest of the file would be stored many times."""
    texts = [diff[side] or "" for diff in diffs for side in ("old_text", "new_text")]

    def is_in_a_diff(value: Any) -> bool:
        return _is_long(value) and any(value in text for text in texts)

    return {
        key: f"({len(value):,} characters; see the diff)" if is_in_a_diff(value) else value
        for key, value in args.items()
    }


def _is_long(value: object) -> bool:
    return isinstance(value, str) and len(value) > _MOST_SHOWN


def _narrowed(old: str, new: str) -> JSONObject:
    """The lines from the first that changes to the last, if either text is long."""
    if not (_is_long(old) or _is_long(new)):
        return {"old_text": old, "new_text": new}
    olds, news = old.splitlines(keepends=True), new.splitlines(keepends=True)
    start = common_start(olds, news)
    end = common_start(reversed(olds[start:]), reversed(news[start:]))
    old, new = ("".join(lines[start : len(lines) - end]) for lines in (olds, news))
    return {"old_text": old[:_MOST_SHOWN], "new_text": new, "is_cut": True}


def shown_change(
    diff: JSONObject, cwd: str | None, mask: Callable[[str], str], *, replaces_all: bool
) -> tuple[JSONObject, str]:
    """The diff to store in a question, and its text. Both are masked before they are cut.

    With no `cwd`, the file is on another machine.
    """
    shown = {key: mask(value) if isinstance(value, str) else value for key, value in diff.items()}
    name, old, new = shown["path"], shown["old_text"], shown["new_text"]
    header = [f"--- {name}", f"+++ {name}"]
    shown |= _narrowed(old, new) if old else {}
    if cwd is None or not os.path.isfile(path := _on_disk(diff, cwd)):
        header[0] = "--- /dev/null" if old is None else header[0]
        return shown, "\n".join([*header, *_hunks(old or "", new)])

    is_secret = any(secret_names(place, cwd) for place in spellings(diff["path"], cwd))
    text = None if is_secret else _text_of(path)
    text = text and mask(text)
    if not old and text is None:
        note = f"It replaces all {os.path.getsize(path):,} bytes of the file, which are not shown."
        return shown | {"old_text": "", "is_cut": True}, "\n".join(
            [note, *header, *_hunks("", new)]
        )
    if not old:
        assert text is not None
        stored = _narrowed(text, new)
        return shown | stored, "\n".join([*header, *_with_less_removed(_hunks(text, new))])

    text, old, new = (each.replace("\r\n", "\n") for each in (text or "", old, new))
    count = text.count(old)
    if replaces_all:
        shown["replaces_all"] = True
        header.insert(0, f"It replaces every match in the file{f': {count:,}' if count else ''}.")
    is_placed = count == 1 or (count > 1 and replaces_all)
    return shown, "\n".join(
        [*header, *(_places(text, old, new) if is_placed else _hunks(old, new))]
    )


def _on_disk(diff: JSONObject, cwd: str) -> str:
    return os.path.join(cwd, os.path.expanduser(diff["path"].replace("\0", "")))


def _text_of(path: str) -> str | None:
    with suppress(OSError, UnicodeDecodeError):
        if os.path.getsize(path) <= _LARGEST_FILE:
            return Path(path).read_bytes().decode()
    return None


def _places(text: str, old: str, new: str) -> Iterator[str]:
    """A hunk for each run of lines in which `old` stands."""
    end = line = growth = size = 0
    while (found := text.find(old, end)) >= 0:
        if size > _MOST_SHOWN:
            yield f"... and {text.count(old, end):,} more matches, changed likewise."
            return
        start = max(text.rfind("\n", end, found) + 1, found - _AROUND_A_MATCH, end)
        line += text.count("\n", end, start)
        last = found + len(old)
        end = _line_end(text, last)
        while (
            last - start < _MOST_SHOWN and (found := text.find(old, last, end + len(old) - 1)) >= 0
        ):
            end = _line_end(text, last := found + len(old))
        if text.find(old, last, end + len(old) - 1) >= 0:
            end = last
        before, after = text[start:end], text[start:end].replace(old, new)
        yield from _hunks(before, after, line, line + growth)
        line += before.count("\n")
        growth += after.count("\n") - before.count("\n")
        size += len(before) + len(after) + len("@@ -1000 +1000 @@")


def _line_end(text: str, position: int) -> int:
    limit = min(position + _AROUND_A_MATCH, len(text))
    return text.find("\n", position - 1, limit) + 1 or limit


def _hunks(old_text: str, new_text: str, old_offset: int = 0, new_offset: int = 0) -> Iterator[str]:
    old, new = _lines(old_text), _lines(new_text)
    if old == new and old_text != new_text:
        yield "Only the line endings change."
    # difflib goes through the text once more for each change.
    if len(set(pairwise(new)) - set(pairwise(old))) * len(old) > _MAX_DIFF_WORK:
        yield from (*(f"-{line}" for line in old), *(f"+{line}" for line in new))
        return
    for line in list(difflib.unified_diff(old, new, lineterm=""))[2:]:
        if at := re.match(r"@@ -(\d+)(\S*) \+(\d+)(\S*)", line):
            line = f"@@ -{int(at[1]) + old_offset}{at[2]} +{int(at[3]) + new_offset}{at[4]} @@"
        yield line


def _with_less_removed(lines: Iterable[str]) -> Iterator[str]:
    """All that is added, and as much of the file's own text as may be stored."""
    size = hidden = 0
    for line in lines:
        size += 0 if line.startswith("+") else len(line) + 1
        if size <= _MOST_SHOWN or line.startswith("+"):
            yield line
        else:
            hidden += line.startswith("-")
    if hidden:
        yield f"... and {hidden:,} more lines are removed."


def _lines(text: str) -> list[str]:
    return re.split(r"\r?\n", text.removesuffix("\n").removesuffix("\r")) if text else []
