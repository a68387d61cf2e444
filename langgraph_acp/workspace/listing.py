"""What `langgraph-acp prune` takes and prints."""

import re
import time
from collections.abc import Iterator

from .cleanup import Kept, Report
from .disk import printable

_UNITS = {"w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1}


def seconds_in(age: str) -> float | None:
    """`None` if it is no age such as `30d`."""
    found = re.fullmatch(
        r"(\d+(?:\.\d+)?) *([wdhms]|(?:week|day|hour|minute|second)s?)", age.strip().lower()
    )
    return found and float(found[1]) * _UNITS[found[2][0]]


def lines_of(reports: list[Report]) -> Iterator[str]:
    for report in reports:
        yield printable(f"{report.cwd or report.path}: {_size(report.size)}")
        if report.problem:
            yield printable(f"  {report.problem}")
        for kept in sorted(report.kept, key=lambda kept: -kept.used):
            yield from map(printable, _described(kept))
    kept_size, freed = sum(r.size for r in reports), sum(r.freed for r in reports)
    yield f"{_size(kept_size)} kept" + (f", {_size(freed)} freed." if freed else ".")


def _described(kept: Kept) -> Iterator[str]:
    threads = ", ".join(f"thread {thread!r}" for thread in kept.threads) or "no thread"
    turns = f"{kept.turns} turn{'' if kept.turns == 1 else 's'}"
    what = "an agent's sessions" if kept.turns is None else turns
    age = max(time.time() - kept.used, 0)
    unit = next((unit for unit in "dhm" if age >= _UNITS[unit]), "s")
    fate = "; freed" if kept.is_freed else f"; kept: {kept.stays}" if kept.stays else ""
    yield f"  {threads}: {what}, last used {age // _UNITS[unit]:.0f}{unit} ago{fate}"
    if kept.copy:
        yield f"    {_size(kept.size)} in {kept.copy}"


def _size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB"
