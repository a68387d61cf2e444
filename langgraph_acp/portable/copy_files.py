"""Puts the files of a save's state into this machine's copy."""

import logging
import secrets
from collections.abc import Collection
from pathlib import Path

from ..protocol.values import JSONObject
from ..workspace import copies
from ..workspace.difference import changes_between
from ..workspace.disk import Disk, is_within, parents
from ..workspace.folder import Folder
from ..workspace.journal import Write
from ..workspace.kinds import Limits
from ..workspace.snapshot import Snapshot

logger = logging.getLogger("langgraph_acp")


def present_files(folder: Folder, stored_trees: Collection[str | None]) -> Snapshot | None:
    """Save what is about to be replaced, if the copy is on the disk."""
    if not copies.is_present(folder):
        return None
    if (found := folder.record()).tree not in stored_trees:
        logger.warning(
            "Another worker's work replaces changes in %s that were never stored in the "
            "checkpointer. They are in the tree %s of %s.",
            *(folder.row.path, found.tree, folder.store.objects.git.cwd),
        )
    return found


def put_files(
    folder: Folder, line: str, state: JSONObject, limits: Limits, before: Snapshot | None
) -> None:
    """`before` is what the copy has now, or `None` if it is away."""
    objects, copy = folder.store.objects, folder.row.copy
    assert copy is not None
    wanted = Snapshot(
        **{name: state[name] for name in ("tree", "umask", "modes", "folders")},
        limits=limits.limits(),
        skipped=dict.fromkeys(state["large"], "large"),
    )
    if before is None:
        folder.row.snapshot = vars(wanted)
        return
    # In place, since a warm agent runs in the folder, and `setup` has filled it.
    for path in _unsaved_in_the_way(folder, before, wanted):
        set_aside(folder, Path(folder.row.path, path))
    copies.fill(folder, wanted)
    after = folder.record(is_ours=True)
    changes = changes_between(objects.git, Disk(folder.row.path), before, after)
    folder.store.journal.put(Write(changes=changes, line=line))  # it keeps what was replaced
    copy["is_set_up"] = False


def set_aside(folder: Folder, path: Path) -> None:
    """For what no snapshot has. It stays until the thread is forgotten or pruned here."""
    (aside := folder.own / "aside" / secrets.token_hex(4)).mkdir(parents=True)
    logger.warning("%s was in the way, and is now %s.", path, path.rename(aside / path.name))


def _unsaved_in_the_way(folder: Folder, before: Snapshot, wanted: Snapshot) -> set[str]:
    """Such as a file that is ignored here, and that another worker has added to git."""
    disk, skipped = Disk(folder.row.path), {path.rstrip("/") for path in before.skipped}
    holding = {parent for path in skipped for parent in parents(path)}
    words = ("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", before.tree, wanted.tree)
    found = set()
    for path in folder.store.objects.git.names(*words) if skipped else ():
        above = (each for each in parents(path) if disk.stat(each) and not disk.is_folder(each))
        if disk.stat(place := next(above, path)) and (
            place in holding or is_within(place, skipped)
        ):
            found.add(place)
    return found
