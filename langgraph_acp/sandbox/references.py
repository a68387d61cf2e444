"""Names a sandbox as plain data, so that any process can set a private copy up in it again."""

from dataclasses import asdict

from ..errors import ACPWorkspaceError
from ..protocol.values import JSONObject, digest
from .bubblewrap import Bubblewrap
from .container import Container
from .interface import ACPSandbox

_OURS: dict[str, type[ACPSandbox]] = {"Bubblewrap": Bubblewrap, "Container": Container}
_others: dict[str, ACPSandbox] = {}  # those of this process's nodes


def reference_to(sandbox: ACPSandbox) -> JSONObject:
    kind = type(sandbox)
    if isinstance(sandbox, Bubblewrap | Container) and kind in _OURS.values():
        return {"kind": kind.__name__, "options": asdict(sandbox)}
    traits = vars(sandbox) if kind.__repr__ is object.__repr__ else sandbox
    _others[key := digest([kind.__qualname__, repr(traits)])] = sandbox
    return {"kind": kind.__qualname__, "key": key}


def sandbox_of(reference: JSONObject) -> ACPSandbox:
    if "options" in reference:
        return _OURS[reference["kind"]](**reference["options"])
    if sandbox := _others.get(reference["key"]):
        return sandbox
    raise ACPWorkspaceError(
        f"The copy's `setup` has to run in its {reference['kind']}, and no node of this process "
        "has that sandbox. Build the graph here first, or run a turn with it."
    )
