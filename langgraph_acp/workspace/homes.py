"""Lists and frees the homes of confined agents, as `cleanup` does the stores."""

import time
from contextlib import suppress

from ..sandbox.homes import Home, places_in_use
from .cleanup import Kept, Report, size_of
from .disk import remove_tree


def prune(older_than: float | None, *, force: bool = False) -> list[Report]:
    """One report for all of them, if there are any.

    Args:
        force: Free those that have the only copy of a conversation too.
    """
    if not (homes := Home.all()):
        return []
    report, in_use = Report(homes[0].path.parent), places_in_use()
    for home in homes:
        with suppress(FileNotFoundError):  # its thread was forgotten meanwhile
            kept = Kept([home.thread] if home.thread else [], None, home.used)
            kept.copy, kept.size = str(home.path), size_of(home.path)
            if home.path in in_use:
                kept.stays = "in use"
            elif not (force or home.is_saved):
                kept.stays = "the only copy of a conversation"
            if older_than is not None and kept.used < time.time() - older_than and not kept.stays:
                try:
                    remove_tree(home.path)
                    kept.is_freed = True
                except OSError as error:
                    report.problem = f"{home.path} could not be freed: {error}"
            report.kept.append(kept)
    report.freed = sum(kept.size for kept in report.kept if kept.is_freed)
    report.size = sum(kept.size for kept in report.kept) - report.freed
    return [report]
