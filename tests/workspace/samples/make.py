"""Saves a store with two threads. usage: python -m tests.workspace.samples.make

Run it once for each new format. An earlier format's sample must never change. A store belongs to
one path, so the sample has a placeholder for the path and for each name that is a hash of it.
"""

import base64
import hashlib
import json
import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from langgraph.checkpoint.memory import InMemorySaver

from langgraph_acp import ACPPool, PrivateCopy, TrackedFolder
from langgraph_acp.workspace.journal import FORMAT
from tests.sessions.samples.make import as_json
from tests.support.graphs import thread
from tests.support.scripted import Scripted
from tests.support.workspaces import Coder, sh, shell_agent, stores

KINDS = {"copy": PrivateCopy(setup=["touch", "set-up"]), "tracked": TrackedFolder()}
START = "echo 1 > kept; echo 2 > doomed; chmod 600 doomed; mkdir empty"
TURN = "echo changed > kept; rm doomed; rmdir empty; mkdir new; ln -s ../kept new/link"


def path_of(number):
    return Path(__file__).with_name(f"format-{number}.json")


def hashed(value):
    """As docs/stored-formats.md has it, and not by the library's own function."""
    return hashlib.blake2b(json.dumps(value).encode(), digest_size=12).hexdigest()


def placeholders(cwd):
    return {
        "$STORES": str(stores().resolve()),
        "$CWD": str(cwd),
        "$ID": hashed([str(cwd)])[:16],
        "$COPY_KEY": hashed(hashed([str(cwd), True, None, []])),
        "$TRACKED_KEY": hashed(hashed([str(cwd), False, None, []])),
    }


def make(scratch):
    os.environ["XDG_DATA_HOME"] = str(scratch / "data")
    (cwd := scratch / "work").mkdir()
    sh(cwd, START)
    saver, agent = InMemorySaver(), shell_agent(Scripted(scratch / "agent").folder)
    with ACPPool() as pool:
        for name, kind in KINDS.items():
            coder = Coder(agent, cwd, kind, saver=saver, pool=pool, durability="exit")
            coder.here(name)
            coder.does(TURN, thread(name))
    [store] = stores().iterdir()
    with closing(sqlite3.connect(store / "journal.db")) as journal:
        statements = [*journal.iterdump(), f"PRAGMA user_version = {FORMAT};"]
    objects = store.glob("snapshots.git/objects/??/*")
    sample = {
        "journal": statements,
        "files": {
            str(p.relative_to(store)): base64.b64encode(p.read_bytes()).decode() for p in objects
        },
        "sessions": [json.loads(path.read_text()) for path in scratch.glob("agent/*.session")],
        "checkpoints": [saved._asdict() for saved in saver.list(None)],
    }
    text = json.dumps(sample, indent=1, default=as_json)
    for placeholder, value in placeholders(cwd).items():
        text = text.replace(value, placeholder)
    path_of(FORMAT).write_text(f"{text}\n")


if __name__ == "__main__" and not path_of(FORMAT).exists():
    with tempfile.TemporaryDirectory() as folder:
        make(Path(folder).resolve())
