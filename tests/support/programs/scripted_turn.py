"""One turn of the scripted agent: which steps it takes, and how it ends."""

import scripted_threads as threads
from scripted_wire import RpcError

LETTERS = "abcdefghijklmnopqrstuvwxyz"


class Stop(Exception):
    """Ends the turn, and leaves the unfinished steps for a later prompt."""

    def __init__(self, reason):
        self.reason = reason


class Abandoned(Exception):
    """The agent gave up on the request that this step was waiting for."""


def directives(text):
    """Each `[[VERB REST]]`, found without `re`, which is slow to import."""
    start = text.find("[[")
    while start >= 0 and (end := text.find("]]", start)) >= 0:
        # A closing "]]" that runs on into "]" or "}" belongs to JSON inside the directive.
        while end >= 0 and text.startswith(("]", "}"), end + 2):
            end = text.find("]]", end + 1)
        head, _, rest = text[start + 2 : max(end, 0)].partition(" ")
        verb = head.removesuffix("&")
        if verb and verb[0] != "-" and not verb.strip(f"{LETTERS}-"):
            yield {"verb": verb, "rest": rest, "background": verb != head}
            start = end
        start = text.find("[[", start + 1)


def steps_for(texts, unfinished):
    if found := list(directives("\n".join(texts))):
        return found
    if "".join(texts).lstrip().startswith("<permission-rejected"):
        rejected = [step for step in unfinished if step.get("rejected")]
        skipped = rejected or [step for step in unfinished if step.get("asked")][:1]
        unfinished = [step for step in unfinished if all(step is not s for s in skipped)]
    fresh = [{key: step[key] for key in ("verb", "rest", "background")} for step in unfinished]
    return fresh or [{"verb": "say", "rest": "ok", "background": False}]


class Turn:
    def __init__(self, agent, session, request_id, blocks, verbs):
        self.agent, self.wire, self.session = agent, agent.wire, session
        self.request_id, self.verbs = request_id, verbs
        self.cancelled = threads.Event()
        self.current = threads.local()  # this thread's step, and whether it has sent a request
        self.background = []
        self.open_requests = {}
        self.outcomes = {}  # by position, since steps in the background end in any order
        self.ending = None  # a Stop or an RpcError
        self.usage = None
        self.has_replied = self.has_last_word = False

        texts = [block["text"] for block in blocks if block["type"] == "text"]
        self.record = {"prompt": "\n".join(texts), "answer": ""}
        if agent.config["last_block_only"]:
            texts = texts[-1:]
        self.steps = steps_for(texts, session.steps)
        session.steps = list(self.steps)
        session.turns.append(self.record)
        session.save()
        self.number = len(session.turns)

    def run(self):
        if self.number > 1:
            self.cursor("before")
        for position, step in enumerate(self.steps):
            if self.ending or self.cancelled.is_set():
                break
            under_way = threads.Event()
            if step["background"]:
                self.background.append(threads.start(self.take, position, step, under_way))
                under_way.wait()  # keeps the requests in the prompt's order
            else:
                self.take(position, step, under_way)
        if self.ending:
            self.abandon()
        self.join()
        self.reply()

    def take(self, position, step, under_way):
        self.current.step, self.current.under_way = step, under_way
        try:
            if step["verb"] not in self.verbs:
                raise RpcError(-32602, f"Unknown verb {step['verb']}")
            try:
                outcome = self.verbs[step["verb"]](self, step["rest"])
            except Abandoned:
                if self.ending:
                    return
                outcome = "abandoned"
            if outcome:
                self.outcomes[position] = outcome
            self.finish_step()
        except (Stop, RpcError) as ending:
            self.ending = self.ending or ending
        except Exception:  # a mistake in a directive should fail its test, not hang it
            import traceback  # slow to import, and seldom needed

            self.ending = RpcError(-32603, traceback.format_exc())
        finally:
            under_way.set()

    def finish_step(self):
        """Record that this thread's step is never to be taken up again."""
        with self.session.save_lock:
            self.session.steps = [s for s in self.session.steps if s is not self.current.step]
        if not self.has_replied:
            self.session.save()

    def join(self):
        for ended in self.background:
            ended.wait()

    def reply(self):
        if self.has_replied:
            return
        self.has_replied = True
        if isinstance(self.ending, RpcError):
            self.wire.send(id=self.request_id, error=self.ending.body)
            return
        if self.cancelled.is_set():
            self.ending = self.ending or Stop("cancelled")
        if self.outcomes and not self.ending and not self.has_last_word:
            self.say("\n".join(text for _, text in sorted(self.outcomes.items())))
        self.session.save()
        self.cursor("after")
        result = {"stopReason": self.ending.reason if self.ending else "end_turn"}
        self.wire.send(id=self.request_id, result=result | (self.usage or {}))

    def cancel(self):
        self.cancelled.set()
        for reply in list(self.open_requests.values()):
            reply.put(Stop("cancelled"))

    def abandon(self):
        for request_id, reply in list(self.open_requests.items()):
            reply.put(Abandoned())  # first, or the client's reply to the cancel could get ahead
            self.wire.send(method="$/cancel_request", params={"requestId": request_id})

    def request(self, method, params):
        """Send a request, and return the whole frame that answers it."""
        request_id, reply = self.wire.expect_reply()
        self.open_requests[request_id] = reply  # first, or a reply could get ahead of a cancel
        self.wire.send(id=request_id, method=method, params=params)
        self.current.under_way.set()
        if self.cancelled.is_set():
            reply.put(Stop("cancelled"))  # behind any reply that came before the cancel
        frame = reply.get()
        del self.open_requests[request_id]
        self.has_last_word = False
        if isinstance(frame, Exception):
            raise frame
        return frame

    def update(self, kind, /, **fields):
        self.wire.update(self.session.id, {"sessionUpdate": kind, **fields})

    def say(self, text):
        self.record["answer"] += text
        self.has_last_word = True
        self.wire.chunk(self.session.id, text)

    def cursor(self, side):
        if self.agent.config["cursors"] and self.agent.config["fork"]:
            cursor = f"{side}:{self.number}"
            self.update("cursor_update", cursorId=cursor, capabilities={"fork": {}})
