"""Where Codex keeps its sessions. A fork's file, and a subagent's, points to its parent's."""

import json
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from ...protocol.values import JSONObject, as_object, as_text, dig, digest
from ..own_folder import own_folder
from ..session_files import SessionFiles
from .user_config import codex_home


class CodexSessions(SessionFiles):
    session_files = ("sessions/*/*/*/*-{id}.jsonl", "archived_sessions/*-{id}.jsonl")
    portable_files = ("sessions/*/*/*/*-{id}.jsonl",)
    resumes_before_forking = True  # its cursors are in a database, which a resume fills

    def session_folder(self, env: Mapping[str, str]) -> Path:
        return codex_home(env)

    def files_to_carry(self, folder: Path, session_id: str) -> list[Path]:
        """With those of the sessions that it was forked from."""
        paths: list[Path] = []
        while found := set(super().files_to_carry(folder, session_id)).difference(paths):
            paths += found
            session_id = as_text(dig(_header(paths[-1]), "history_base", "thread_id"))
        return paths

    def delete_sessions(self, folder: Path, session_ids: Collection[str]) -> None:
        """With their subagents', but one that a fork still needs goes only with that fork."""
        waiting = own_folder(os.environ, "codex", "forgotten", digest(str(folder)))
        headers = [*map(_header, folder.glob("sessions/*/*/*/*.jsonl"))]
        parents = {
            h.get("id"): dig(h, "source", "subagent", "thread_spawn", "parent_thread_id")
            for h in headers
        }
        bases = {h.get("id"): dig(h, "history_base", "thread_id") for h in headers}
        going = {*session_ids, *(mark.name for mark in waiting.iterdir())}
        while more := {str(id) for id, parent in parents.items() if parent in going} - going:
            going |= more
        while needed := {base for id, base in bases.items() if id not in going} & going:
            going -= needed
            for id in needed:
                (waiting / Path(id).name).touch()
        super().delete_sessions(folder, going)
        for mark in waiting.iterdir():
            if mark.name in going:
                mark.unlink()


def _header(path: Path) -> JSONObject:
    with suppress(OSError, ValueError), path.open("rb") as file:
        return as_object(dig(json.loads(file.readline()), "payload"))
    return {}
