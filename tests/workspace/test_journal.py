"""A store that an earlier release saved still opens, and the manual describes all of it."""

import base64
import json
import sqlite3
from contextlib import closing
from dataclasses import fields

import pytest

from langgraph_acp.graph.files.record import FilesRecord
from langgraph_acp.workspace import journal
from langgraph_acp.workspace.snapshot import Snapshot
from tests.sessions.test_stored import from_json, saver_with
from tests.support.graphs import thread
from tests.support.hosts import ROOT
from tests.support.workspaces import changes_of, contents, sh, stores
from tests.workspace.samples.make import KINDS, START, TURN, path_of, placeholders


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("number", range(1, journal.FORMAT + 1))
def test_a_stored_thread_can_be_read_and_rewound(make_coder, scripted, tmp_path, number, name):
    (cwd := tmp_path.resolve() / "project").mkdir()
    sh(cwd, START)
    before, text, names = contents(cwd), path_of(number).read_text(), placeholders(cwd)
    sh(cwd, TURN)
    for placeholder, value in names.items():
        text = text.replace(placeholder, value)
    sample, store = json.loads(text, object_hook=from_json), stores() / names["$ID"]
    for path, content in sample["files"].items():
        (store / path).parent.mkdir(parents=True, exist_ok=True)
        (store / path).write_bytes(base64.b64decode(content))
    with closing(sqlite3.connect(store / "journal.db")) as database:
        database.executescript("\n".join(sample["journal"]))
    for session in sample["sessions"]:
        (scripted.folder / f"{session['id']}.session").write_text(json.dumps(session))
    coder = make_coder(KINDS[name], cwd=cwd, saver=saver_with(sample["checkpoints"]))

    newest, first = coder.graph.get_state_history(thread(name))
    changes = changes_of(newest.values)
    assert changes.files == {"doomed": "deleted", "kept": "modified", "new/link": "added"}
    assert "-1\n+changed\n" in changes.diff
    with coder.does("true", first.config).open() as folder:
        found = contents(folder)
    assert bool(found.pop("set-up", None)) == (name == "copy")
    assert found == before


def test_the_manual_describes_every_field(make_coder):
    make_coder(KINDS["copy"]).here()
    with closing(sqlite3.connect(next(stores().glob("*/journal.db")))) as database:
        folders = [json.loads(data) for (data,) in database.execute("SELECT data FROM folders")]
    kinds = (
        FilesRecord,
        Snapshot,
        journal.FolderRow,
        journal.Line,
        journal.Turn,
        journal.Step,
        journal.Write,
    )
    names = [field.name for kind in kinds for field in fields(kind)]
    names += [name for folder in folders for name in folder["copy"] or ()]
    described = (
        (ROOT / "docs" / "stored-formats.md").read_text().partition("## A folder's record")[2]
    )
    assert [name for name in names if f"`{name}`" not in described] == []
