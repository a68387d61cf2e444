"""Where a thread's files stand. `docs/stored-formats.md` describes each field."""

from dataclasses import dataclass, field

from ...protocol.values import JSONObject
from ...sessions.stored import Stored


@dataclass(frozen=True, kw_only=True)
class FilesRecord(Stored):
    channel = "files"

    # The work of the thread, or of one `Send` branch, in one folder
    thread: str = ""
    cwd: str
    line: str
    head: str
    saved: int | None = None  # with `portable`, the copy's newest save
    # The turn that wrote the record
    turn: str
    before: str | None = None
    is_finished: bool = False
    # Where the graph stood at this write
    run: str = ""
    node: str = ""
    origin: str = ""
    is_origin_unsaved: bool = False
    within: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def from_format_1(fields: JSONObject) -> JSONObject:
        return fields  # there were none
