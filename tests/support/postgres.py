"""A private Postgres from Debian's package, on a Unix socket in a scratch folder."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote


def find_programs():
    """The folder of the newest server installed, or None."""
    found = [path.parent for path in Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    return max(found, key=lambda folder: float(folder.parent.name), default=None)


class Postgres:
    def __init__(self, folder):
        self.folder = folder

    def url(self, database):
        return f"postgresql://postgres@/{database}?host={quote(self.folder)}"

    @contextmanager
    def database(self):
        name = f"test_{uuid.uuid4().hex}"
        self._execute(f"CREATE DATABASE {name}")
        try:
            yield self.url(name)
        finally:
            self._execute(f"DROP DATABASE {name} WITH (FORCE)")

    def _execute(self, statement):
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)


@contextmanager
def private_postgres(programs):
    # Not under tmp_path: the server's user cannot enter that, and a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="acp-pg-") as folder:
        account = {}
        if os.geteuid() == 0:  # Postgres refuses to run as root
            shutil.chown(folder, "postgres", "postgres")
            account = {"user": "postgres", "group": "postgres", "extra_groups": []}

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **account)
            assert done.returncode == 0, done.stdout + done.stderr

        run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        settings = f"-k {folder} -c listen_addresses= -c fsync=off"
        run("pg_ctl", "start", "--wait", "-l", f"{folder}/log", "-o", settings)
        try:
            yield Postgres(folder)
        finally:
            run("pg_ctl", "stop", "--wait", "-m", "immediate")
