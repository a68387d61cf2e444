"""What `portable` cannot go with, and the nodes of this process that move a private copy."""

from weakref import WeakSet

from ...errors import ACPOptionError
from ...workspace.kinds import PrivateCopy, TrackedFolder
from .keywords import ACPOptions

# A plain node learns from their options where this worker has its clone.
nodes_with_copies: WeakSet[object] = WeakSet()


def admit_portable(node: object, options: ACPOptions) -> None:
    workspace = options.get("workspace")
    if isinstance(workspace, TrackedFolder):
        raise ACPOptionError(
            "`portable` cannot move a `TrackedFolder`, which is one machine's own folder. Use "
            "`workspace=PrivateCopy()`."
        )
    if isinstance(workspace, PrivateCopy):
        if workspace.key is not None:
            raise ACPOptionError(
                "`portable` keeps a copy in one thread, and a copy with a `key` is shared between "
                "threads. Leave `key` out."
            )
        nodes_with_copies.add(node)
