"""The scripted agent's sessions, and their files."""

import fcntl
import os

import scripted_json as json
import scripted_threads as threads
from scripted_wire import RpcError

STORED = ("id", "cwd", "turns", "steps", "system_prompt")


class Session:
    def __init__(self, folder, **stored):
        self.folder = folder
        self.id = f"sess_{os.urandom(6).hex()}"
        self.cwd = None
        self.turns = []  # {"prompt", "answer"}
        self.steps = []  # {"verb", "rest", "background"}: what the last turn has yet to do
        self.system_prompt = None
        vars(self).update(stored)
        self.servers = []
        self.options = {}
        self.lock_file = None
        self.save_lock = threads.Lock()

    @classmethod
    def read(cls, folder, session_id):
        try:
            with open(f"{folder}/{session_id}.session") as file:
                return cls(folder, **json.loads(file.read()))
        except FileNotFoundError:
            raise RpcError(-32002, "Session not found") from None

    @classmethod
    def all(cls, folder):
        names = map(os.path.splitext, sorted(os.listdir(folder)))
        return [cls.read(folder, stem) for stem, suffix in names if suffix == ".session"]

    def save(self):
        with self.save_lock:
            draft = f"{self.folder}/{self.id}.{os.getpid()}.draft"
            with open(draft, "w") as file:
                file.write(json.dumps({name: getattr(self, name) for name in STORED}))
            os.replace(draft, f"{self.folder}/{self.id}.session")

    def fork(self, cursor):
        fork = Session(self.folder, cwd=self.cwd, system_prompt=self.system_prompt)
        if cursor is None:
            fork.turns, fork.steps = self.turns, self.steps
        else:
            side, _, turn = cursor.partition(":")
            if not turn.isdigit() or int(turn) > len(self.turns):
                raise RpcError(-32602, "Unknown cursor")
            fork.turns = self.turns[: int(turn) - (side == "before")]
        fork.save()
        return fork

    def lock(self):
        if self.lock_file is not None:
            return
        file = os.open(f"{self.folder}/{self.id}.lock", os.O_CREAT | os.O_WRONLY)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(file)
            data = {"reason": "thread_active_writer"}
            raise RpcError(-32600, "The thread already has an active writer", data) from None
        self.lock_file = file

    def unlock(self):
        if self.lock_file is not None:
            os.close(self.lock_file)
            self.lock_file = None
