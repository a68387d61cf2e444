"""The scripted agent's side of JSON-RPC on stdio."""

import itertools
import os
import sys
from _queue import SimpleQueue

import scripted_json as json
import scripted_threads as threads


class RpcError(Exception):
    def __init__(self, code, message="scripted error", data=None):
        self.body = {"code": code, "message": message} | ({"data": data} if data else {})


class Wire:
    def __init__(self, newline):
        self.newline = newline
        self.write_lock = threads.Lock()
        self.ids = itertools.count()  # from 0, as real agents do, so they collide with the client's
        self.replies = {}

    def write(self, data):
        with self.write_lock:
            try:
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
            except BrokenPipeError:
                os._exit(0)

    def encode(self, **frame):
        return (json.dumps({"jsonrpc": "2.0", **frame}) + self.newline).encode()

    def send(self, **frame):
        self.write(self.encode(**frame))

    def update(self, session_id, update):
        self.send(method="session/update", params={"sessionId": session_id, "update": update})

    def chunk(self, session_id, text, kind="agent_message_chunk"):
        self.update(session_id, {"sessionUpdate": kind, "content": {"type": "text", "text": text}})

    def expect_reply(self):
        """The id for a new request, and the queue on which its reply will come."""
        request_id = next(self.ids)
        reply = self.replies[request_id] = SimpleQueue()
        return request_id, reply

    def deliver(self, frame):
        if reply := self.replies.pop(frame.get("id"), None):
            reply.put(frame)
