"""Takes each request for permission or input to its reply.

The policy goes first. What it leaves to a person becomes a question, one at a time, unless the
person has answered it already: for a turn that was lost, or with a scope that covers it.
"""

import json
import uuid

from ...errors import ACPPermissionError
from ...protocol.permission_options import approval, rejection
from ...protocol.tool_calls import ToolCall
from ...protocol.transcript import describe
from ...protocol.values import JSONObject, digest
from ..messages import notes
from ..sessions.binding import Binding
from ..state import TurnState
from ..turn.broadcast import announce
from ..turn.progress import Held, Progress
from ..visit import Visit
from .questions import approval_question, elicitation_question, shown_args
from .verdicts import Judge

_NOTE_ARGS_SHOWN = 2000


def report_decision(
    visit: Visit, turn: TurnState, question: JSONObject, is_approved: bool, by: str
) -> None:
    turn.decisions.append(decision := _decision(question, is_approved, by))
    announce(visit, {"type": "acp.permission.resolved", **decision})


def report_input(visit: Visit, reply: JSONObject) -> None:
    announce(visit, {"type": "acp.elicitation.resolved", "action": reply["action"]})


def keep_reply_for_later(turn: TurnState, binding: Binding) -> None:
    """The agent no longer waits for the person's reply, so a note will carry it."""
    question, reply = turn.question, turn.reply
    turn.question = turn.reply = None
    if not question or not reply:
        return
    if question["type"] == "elicitation":
        note = notes.elicited(question["message"], reply)
        turn.late[_elicitation_key(question)] = {"note": note, "result": reply}
        return
    asked = binding.current.question if binding.has_open_turn(turn) else None
    if asked and (is_approved := binding.current.answers.get(asked["key"])) is not None:
        call = _in_words(question["name"], question["args"])
        note = notes.approved(call) if is_approved else notes.rejected(call, reply.get("message"))
        turn.late[asked["key"]] = {"note": note, "reason": reply.get("message"), "is_answer": True}


def due_notes(turn: TurnState, binding: Binding) -> list[str]:
    """The notes to reopen a turn with. A retry's state is older than the record of what ran."""
    unspent = binding.current.answers if binding.has_open_turn(turn) else {}
    due = (late for key, late in turn.late.items() if key in unspent or "is_answer" not in late)
    return [late["note"] for late in due if late.get("note")]


class Approvals:
    def __init__(self, visit: Visit, turn: TurnState, binding: Binding, progress: Progress) -> None:
        self._visit = visit
        self._turn = turn
        self._binding = binding
        self._progress = progress
        self.judge = Judge(visit.spec, visit.call.node, visit.runtime, visit.call.lease.process)

    async def deliver_reply(self) -> None:
        """Give the person's reply to the request that they were asked about."""
        turn, asked, waiting = self._turn, self._binding.current.question, self._progress.for_person
        held = next((h for h in waiting if asked and h.question_id == asked["id"]), None)
        if not (asked and held and turn.reply and held.request.is_open):
            keep_reply_for_later(turn, self._binding)
        elif held.call is None:
            held.request.answer(turn.reply)
        elif asked["key"] in self._binding.current.answers:
            is_approved = await self._spend(asked["key"])
            self._reply(held, held.call, is_approved, turn.reply.get("message"))
        turn.question = turn.reply = None

    async def consult_policy(self, held: Held) -> None:
        call, toolbox = held.call, self._visit.spec.toolbox
        if call is None:
            shown = self._question(held)
            announce(self._visit, {**shown, "type": "acp.elicitation.requested"})
            self._progress.for_person.append(held)
        elif toolbox and call.name and toolbox.meant_by(describe(call)):
            held.request.answer(self._approval(held, call))
        else:
            announce(
                self._visit,
                {"type": "acp.permission.requested", **describe(call), "diffs": list(call.diffs)},
            )
            with self._visit.call.lending():
                verdict = await self.judge.verdict(self._visit.io, call)
            if verdict == "ask":
                self._progress.for_person.append(held)
            else:
                self._decide(held, call, verdict == "allow", "policy")

    async def next_question(self) -> JSONObject | None:
        """Set the turn's next question, if there is one, and return its entry for the record."""
        waiting = self._progress.for_person
        while waiting:
            held = waiting[0]
            if not held.request.is_open or await self._is_settled(held):
                waiting.pop(0)
                continue
            held.question_id = uuid.uuid4().hex
            self._turn.question = self._question(held)
            key = held.call and held.call.identity
            return {
                "id": held.question_id,
                "key": key or held.question_id,
                "scope": held.call and _scope(held.call),
                "run": self._visit.run.name,
            }
        return None

    async def _is_settled(self, held: Held) -> bool:
        call, record, late = held.call, self._binding.current, self._turn.late
        if call is None:
            earlier = late.pop(_elicitation_key(self._question(held)), None)
            if earlier or not self._visit.can_pause:
                held.request.answer(reply := earlier["result"] if earlier else {"action": "cancel"})
                report_input(self._visit, reply)
        elif call.identity and call.identity in record.answers:
            earlier, is_approved = late.pop(call.identity, {}), await self._spend(call.identity)
            reason = earlier.get("reason") if earlier.get("note") else None  # else it has been told
            self._reply(held, call, is_approved, reason)
            # The turn has this decision already, but the events have a new request to close.
            decision = _decision(_in_brief(call), is_approved, "person")
            announce(self._visit, {"type": "acp.permission.resolved", **decision})
        elif _scope(call) in record.scopes and await self._visit.io.offload(
            self._is_in_scope, call
        ):
            self._decide(held, call, True, "scope")
        elif not self._visit.can_pause:
            raise ACPPermissionError(
                f"It asks for {call.title or call.label!r}, and the run cannot pause to ask. "
                "Run it in a graph with `checkpointer=` and a thread id, or pass "
                'permissions="allow", "deny" or a policy that decides.'
            )
        return not held.request.is_open

    def _is_in_scope(self, call: ToolCall) -> bool:
        request = self.judge.request(call)
        return not request.is_sparse and request.is_in_cwd

    async def _spend(self, key: str) -> bool:
        """Strike an answer from the record before it takes effect, so that it does only once."""
        answers = dict(self._binding.current.answers)
        is_approved = answers.pop(key)
        changes = {"answers": answers, "question": None, "is_paused": False}
        await self._binding.save(self._visit.io, self._visit.run, **changes)
        return is_approved

    def _decide(self, held: Held, call: ToolCall, is_approved: bool, by: str) -> None:
        self._reply(held, call, is_approved, None)
        report_decision(self._visit, self._turn, _in_brief(call), is_approved, by)

    def _reply(self, held: Held, call: ToolCall, is_approved: bool, reason: str | None) -> None:
        held.request.answer(
            self._approval(held, call) if is_approved else rejection(held.request.params)
        )
        if not is_approved:
            described = _in_words(call.label, shown_args(self.judge.request(call)))
            self._turn.rejections.append({"call": described, "reason": reason})

    def _approval(self, held: Held, call: ToolCall) -> JSONObject:
        if reply := approval(held.request.params):
            return reply
        raise ACPPermissionError(
            f"It offers no way to allow {call.label!r} just once, and a lasting approval is never "
            "given. Allow that tool in the agent's own settings, or deny it."
        )

    def _question(self, held: Held) -> JSONObject:
        question_id = held.question_id or ""
        if held.call:
            return approval_question(self.judge.request(held.call), question_id)
        params = self.judge.process.scrubber.value(held.request.params)
        return elicitation_question(
            params, question_id, self.judge.spec.agent_name, self.judge.node
        )


def _scope(call: ToolCall) -> str:
    # `other` is no kind of action, so there the scope is the one tool.
    return digest(call.label) if call.kind == "other" else "+".join([call.kind, *call.other_kinds])


def _elicitation_key(question: JSONObject) -> str:
    return digest([question["message"], question["schema"]])


def _in_words(name: str, args: JSONObject) -> str:
    return f"{name} {json.dumps(args, ensure_ascii=False):.{_NOTE_ARGS_SHOWN}}"


def _in_brief(call: ToolCall) -> JSONObject:
    return {"tool_call_id": call.id, "name": call.label, "acp": {"kind": call.kind}}


def _decision(question: JSONObject, is_approved: bool, by: str) -> JSONObject:
    return {
        "tool_call_id": question["tool_call_id"],
        "name": question["name"],
        "kind": question["acp"]["kind"],
        "decision": "approve" if is_approved else "reject",
        "by": by,
    }
