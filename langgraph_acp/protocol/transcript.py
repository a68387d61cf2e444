"""Folds a turn's session updates into events and steps. No I/O.

A step is what a chat model would call one message: some text, then the tool calls that follow it.
Everything that leaves this module, but for `real_call`, has been scrubbed.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from .scrubbing import Scrubber, TextStream
from .tool_calls import CallReport, ToolCall
from .translator import ABANDONED, CONTINUED, RETRYING
from .values import JSONObject, as_object, as_text, dig, safe_id

Event = JSONObject

# A reader this far behind gains nothing from single tokens, so it gets them joined. Likewise,
# of a run of updates to one call it gets only the last, which holds all that they said.
_BACKLOG = 256
_NO_SECRETS = Scrubber()


@dataclass
class Step:
    id: str
    pieces: list[str] = field(default_factory=list)
    images: list[JSONObject] = field(default_factory=list)  # and other media: see `_medium`
    call_ids: list[str] = field(default_factory=list)
    settled: int = 0  # the pieces from earlier messages, which the newest continues


class Transcript:
    """What the agent has said and done in one turn.

    Attributes:
        cursor: The newest place at which the session can be forked.
        cost: The newest running cost that the agent reported, as `amount` and `currency`.
        annotated: The updates, other than tool calls, that carried a `_meta`.
        is_heard: Whether the agent has shown that it got the prompt.
        has_content: Whether it has said anything or called a tool.
        last_message_id: The agent's own id for the message that it sent last.
        asides: For a step's id, the events with the reasoning and the plans that went with it.
    """

    def __init__(
        self,
        id_prefix: str,
        scrubber: Scrubber,
        read_call: Callable[[JSONObject], ToolCall],
        earlier_message_id: object = None,
    ) -> None:
        self.cursor: str | None = None
        self.cost: JSONObject | None = None
        self.annotated: list[JSONObject] = []
        self.is_heard = False
        self.has_content = False
        self.last_message_id: object = None
        self.asides: dict[str, list[Event]] = {}
        self._id_prefix = id_prefix
        self._scrubber = scrubber
        self._read_call = read_call
        self._earlier_message_id = earlier_message_id
        self._text = TextStream(scrubber)
        self._thought = TextStream(scrubber)
        self._is_continued = False
        self._has_kept_steps = False
        self._step_count = 0
        self._step = self._new_step()
        self._earlier_steps: list[Step] = []
        self._reports: dict[str, CallReport] = {}
        self._running: dict[str, None] = {}
        self._places: dict[str, tuple[str, int]] = {}
        self._scrubbed: dict[str, dict[str, tuple[object, object]]] = {}
        self._compactions: set[str] = set()
        self._events: list[Event] = []

    @property
    def step_id(self) -> str:
        return self._step.id

    @property
    def text(self) -> str:
        """What the agent has said since its last tool call."""
        return "" if self._step.call_ids else "".join(self._step.pieces)

    @property
    def ends_in_words(self) -> bool:
        return not self._step.call_ids and bool(self._step.pieces or self._step.images)

    @property
    def has_running_calls(self) -> bool:
        return bool(self._running)

    @property
    def running_ids(self) -> list[str]:
        return list(self._running)

    def running_calls(self) -> list[ToolCall]:
        return [self.call(call_id) for call_id in self._running]

    def call(self, call_id: str) -> ToolCall:
        return self._read(call_id, self._scrubber.value(self._reports[call_id].fields()))

    def place_of(self, call_id: str) -> tuple[str, int]:
        """The id of the call's step, and its number there, from 1."""
        return self._places[call_id]

    def real_call(self, call_id: str) -> ToolCall:
        """The call with no secret masked. It is for judging, and never for showing or storing."""
        return self._read(call_id, _NO_SECRETS.value(self._reports[call_id].fields()))

    def feed(self, updates: list[JSONObject]) -> list[Event]:
        is_backlog = len(updates) > _BACKLOG
        pieces: list[str] = []
        for update, following in zip_longest(updates, updates[1:]):
            content = update.get("content")
            if (
                update.get("sessionUpdate") == "agent_message_chunk"
                and type(content) is dict
                and type(text := content.get("text")) is str
            ):
                if "_meta" in update:
                    self.annotated.append(update)
                if text and "messageId" in update and update["messageId"] != self.last_message_id:
                    self._say(pieces)
                    self._change_message(update["messageId"])
                pieces.append(text)
                if not is_backlog:
                    self._say(pieces)
            elif not (is_backlog and following and self._is_superseded(update, following)):
                self._say(pieces)
                self._fold(update)
            else:
                self._reports[self._id_of(update)].merge(update)
        self._say(pieces)
        return self._take_events()

    def note_request(self, partial_call: JSONObject) -> tuple[str, list[Event]]:
        """Fold in the call that a permission request is about, and return its id."""
        # A call with no id must not take on what was said of another.
        given_id = as_text(partial_call.get("toolCallId")) or f"unnamed-{len(self._reports)}"
        update = {**partial_call, "toolCallId": given_id, "status": "pending"}
        self._fold_call(update)
        return self._id_of(update), self._take_events()

    def add_message(self, text: str) -> list[Event]:
        """Put words that the agent gave by another way into a message of their own."""
        self.begin_step()
        self._show(text)
        return self._take_events()

    def flush(self) -> list[Event]:
        """Release the text held back in case more followed."""
        self._show(self._text.flush())
        self._think(self._thought.flush())
        return self._take_events()

    def break_off(self) -> list[Event]:
        """End the message for a request that no reported tool call stands for."""
        self._show(self._text.break_off())
        self._think(self._thought.break_off())
        if self.ends_in_words:
            self.begin_step()
        return self._take_events()

    def drop_words(self) -> None:
        for step in (*self._earlier_steps, self._step):
            step.pieces.clear()

    def begin_step(self) -> None:
        if self._step.pieces or self._step.images or self._step.call_ids:
            self._earlier_steps.append(self._step)
            self._has_kept_steps = True
            self._step = self._new_step()

    def take_steps(self, *, finished_only: bool) -> list[JSONObject]:
        """Remove and return the steps so far, as plain JSON."""
        steps = self._earlier_steps
        if not finished_only or (self._step.call_ids and not self._running):
            self.begin_step()
        count = len(steps)
        if finished_only:
            running = (n for n, step in enumerate(steps) if self._running.keys() & step.call_ids)
            count = next(running, count)
        taken, self._earlier_steps = steps[:count], steps[count:]
        return [*map(self._as_json, taken)]

    def open_steps(self) -> list[JSONObject]:
        """The steps that `take_steps` has left, as they stand."""
        steps = (*self._earlier_steps, self._step)
        return [self._as_json(s) for s in steps if s.pieces or s.images or s.call_ids]

    def _as_json(self, step: Step) -> JSONObject:
        return {
            "id": step.id,
            "text": "".join(step.pieces),
            "images": step.images,
            "calls": [describe(self.call(call_id)) for call_id in step.call_ids],
        }

    def _aside(self, kind: str, **fields: object) -> None:
        """Report what belongs to the message that the agent is about to give, or is giving."""
        is_over = self._step.call_ids and not self._running
        step_id = f"{self._id_prefix}-{self._step_count + 1}" if is_over else self._step.id
        self._events.append(event := {"type": kind, "message_id": step_id, **fields})
        self.asides.setdefault(step_id, []).append(event)

    def _new_step(self) -> Step:
        self._step_count += 1
        return Step(f"{self._id_prefix}-{self._step_count}")

    def _id_of(self, update: JSONObject) -> str:
        """A call goes by one id in messages, events and questions, so it must suit any model."""
        return safe_id(self._scrubber.text(as_text(update.get("toolCallId"))))

    def _read(self, call_id: str, fields: JSONObject) -> ToolCall:
        call = self._read_call(fields)
        return call if call.id == call_id else replace(call, id=call_id)

    def _take_events(self) -> list[Event]:
        events, self._events = self._events, []
        return events

    def _say(self, pieces: list[str]) -> None:
        if pieces:
            self._show(self._text.feed("".join(pieces)))
            pieces.clear()

    def _show(self, text: str) -> None:
        if text:
            step = self._step_for_words()
            step.pieces.append(text)
            self._events.append({"type": "acp.message.delta", "message_id": step.id, "text": text})

    def _think(self, text: str) -> None:
        if text:
            self.is_heard = True
            self._aside("acp.thought.delta", text=text)

    def _step_for_words(self) -> Step:
        self.is_heard = self.has_content = True
        if self._step.call_ids:
            self.begin_step()
        return self._step

    def _change_message(self, message_id: object) -> None:
        previous, self.last_message_id = self.last_message_id, message_id
        is_continued, self._is_continued = self._is_continued, False
        if previous is None or is_continued:
            return
        self._show(self._text.break_off())
        if not self.ends_in_words:
            return
        if previous == self._earlier_message_id:  # it was the late end of the turn before
            self._abandon()
        else:
            self.begin_step()

    def _abandon(self) -> None:
        """Drop the newest message. Its tokens have streamed, so what follows gets another id."""
        self._text = TextStream(self._scrubber)
        if not self.ends_in_words:
            return
        step, self._step = self._step, self._new_step()
        self._events.append({"type": "acp.message.abandoned", "message_id": step.id})
        self.has_content = bool(self._reports or self._has_kept_steps)
        if step.settled:
            self._show("".join(step.pieces[: step.settled]))
            self._continue()

    def _continue(self) -> None:
        self._show(self._text.break_off())
        self._is_continued, self._step.settled = self.ends_in_words, len(self._step.pieces)

    def _is_superseded(self, update: JSONObject, following: JSONObject) -> bool:
        return (
            update.get("sessionUpdate") == following.get("sessionUpdate") == "tool_call_update"
            and update.get("toolCallId") == following.get("toolCallId")
            and self._id_of(update) in self._running
            and update.get("status") in (None, "pending", "in_progress")
        )

    def _fold(self, update: JSONObject) -> None:
        kind, content = update.get("sessionUpdate"), as_object(update.get("content"))
        if kind in ("tool_call", "tool_call_update"):
            self._fold_call(update)
            return
        if "_meta" in update:
            self.annotated.append(update)
        if kind == "agent_thought_chunk":
            self._think(self._thought.feed(as_text(content.get("text"))))
        elif kind == "agent_message_chunk" and (medium := _medium(content)):
            if "messageId" in update and update["messageId"] != self.last_message_id:
                self._change_message(update["messageId"])
            self._step_for_words().images.append(self._scrubber.value(medium))
        elif kind == ABANDONED:
            self._abandon()
        elif kind == CONTINUED:
            self._continue()
        elif kind == RETRYING:
            fields = {key: update[key] for key in ("cause", "attempt", "seconds")}
            self._events.append({"type": "acp.retrying", **self._scrubber.value(fields)})
        elif kind == "cursor_update":
            self.cursor = self._scrubber.text(as_text(update.get("cursorId"))) or None
        else:
            self._report(self._scrubber.value(update))

    def _report(self, update: JSONObject) -> None:
        match update.get("sessionUpdate"):
            case "plan":
                self._aside("acp.plan.updated", entries=update.get("entries"))
            case "usage_update":
                amount, currency = dig(update, "cost", "amount"), dig(update, "cost", "currency")
                if isinstance(amount, int | float):
                    self.cost = {"amount": amount, "currency": as_text(currency)}
                fields = {key: update.get(key) for key in ("used", "size", "cost")}
                self._events.append({"type": "acp.usage.updated", **fields})
            case "compaction_update" if update.get("status") == "completed":
                self.is_heard = self.has_content = True
                if (name := as_text(update.get("compactionId"))) not in self._compactions:
                    self._compactions.add(name)  # later updates add details
                    self._events.append({"type": "acp.compacted"})
            case _:
                self._events.append({"type": "acp.raw", "update": update})

    def _fold_call(self, update: JSONObject) -> None:
        self.is_heard = self.has_content = True
        call_id = self._id_of(update)
        is_new = call_id not in self._reports
        if is_new:
            self._show(self._text.break_off())
            if self._step.call_ids and not self._running:
                self.begin_step()
            self._step.call_ids.append(call_id)
            self._places[call_id] = self._step.id, len(self._step.call_ids)
            self._reports[call_id] = CallReport(as_text(update.get("toolCallId")))
        report = self._reports[call_id]
        was_over = report.is_over
        report.merge(update)
        if report.is_over:
            self._running.pop(call_id, None)
        else:
            self._running[call_id] = None
        changes = ["started"] if is_new else []
        if report.is_over and not was_over:
            changes.append("completed")
        described = describe(self._read(call_id, self._scrub_changes(call_id)))
        if report.is_over:
            del self._scrubbed[call_id]
        else:
            described["output"] = ""  # unfinished, it may end in half of a secret
        self._events += [{"type": f"acp.tool.{c}", **described} for c in changes or ["updated"]]

    def _scrub_changes(self, call_id: str) -> JSONObject:
        """A call's fields. Scrubbing a large input again at every update would be quadratic."""
        known, fields = self._scrubbed.setdefault(call_id, {}), self._reports[call_id].fields()
        for key, value in fields.items():
            if key not in known or known[key][0] is not value:
                known[key] = value, self._scrubber.value(value, depth=1)
        return {key: known[key][1] for key in fields}


def _medium(content: JSONObject) -> JSONObject | None:
    """A block that is not text, as a step stores it: flat, and with no `type` for an image."""
    kind, fields = content.get("type"), content
    if kind == "resource":
        fields = as_object(content.get("resource"))
        fields = fields | {"data": fields.get("blob")}
    elif kind not in ("image", "audio", "resource_link"):
        return None
    keys = ("data", "mimeType") if kind == "image" else ("data", "mimeType", "text", "uri", "name")
    medium = {key: as_text(fields.get(key)) for key in keys}
    return medium if kind == "image" else medium | {"type": kind}


def describe(call: ToolCall) -> JSONObject:
    """A call as events and checkpoints hold it."""
    return {
        "tool_call_id": call.id,
        "name": call.label,
        "kind": call.kind,
        "title": call.title,
        "status": call.status,
        "args": call.args,
        "locations": list(call.paths),
        "output": call.output,
        **({"parent_tool_call_id": safe_id(call.parent_id)} if call.parent_id else {}),
    }


def replayed(updates: list[JSONObject], scrubber: Scrubber) -> list[JSONObject]:
    """Updates from outside a turn, with each run of text joined so that it is scrubbed whole."""
    runs: list[tuple[JSONObject, list[str]]] = []
    for update in updates:
        text = dig(update, "content", "text")
        if not isinstance(text, str):
            runs.append((update, []))
        elif (
            runs and runs[-1][1] and runs[-1][0].get("sessionUpdate") == update.get("sessionUpdate")
        ):
            runs[-1][1].append(text)
        else:
            runs.append((update, [text]))
    return [
        scrubber.value(
            first | {"content": {"type": "text", "text": "".join(run)}} if run else first
        )
        for first, run in runs
    ]
