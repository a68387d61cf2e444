"""Moves Qwen's sessions. It opens only one whose folder and entries name its `cwd`."""

import json
import re
from pathlib import Path

from ..session_files import SessionFiles

_ANY_CWD = b'"cwd":\0'  # no JSON holds this


class PortableQwen(SessionFiles):
    portable_files = ("projects/*/chats/{id}.jsonl", "projects/*/subagents/{id}")

    def project_folder(self, folder: Path, cwd: str) -> Path:
        # JavaScript counts a character beyond the first 65,536 as two.
        name = re.sub("[^a-zA-Z0-9]", lambda found: "--" if found[0] > "\uffff" else "-", cwd)
        return folder / "projects" / name

    def pack_file(self, content: bytes, name: str, cwd: str) -> bytes:
        return content.replace(_field(cwd), _ANY_CWD)

    def unpack_file(self, content: bytes, name: str, cwd: str) -> bytes:
        return content.replace(_ANY_CWD, _field(cwd))


def _field(cwd: str) -> bytes:
    return f'"cwd":{json.dumps(cwd, ensure_ascii=False)}'.encode(errors="replace")
