"""Takes each request for permission or input to its reply.

The policy goes first. What it leaves to a person becomes a question, one at a time, unless the
person has answered it already: for a turn that was lost, or with a scope that covers it.
"""

import uuid

from ...errors import ACPPermissionError
from ...messages import notes
from ...permissions.edits import is_edited_call
from ...permissions.questions import as_asked_again, elicitation_question, shown_args
from ...portable.calls import in_any_folder
from ...protocol.tool_calls import ToolCall
from ...protocol.transcript import Event, describe
from ...protocol.v1 import approval, rejection
from ...protocol.values import JSONObject, digest
from ...runtime.live_turn import HeldRequest
from ...sessions.question import PLAN, Question
from ..storage.grants import Grant, Grants, Landmark
from .context import TurnContext
from .take_answer import answered, decision, resolved


class Approvals:
    def __init__(self, context: TurnContext) -> None:
        self._node, self._io, self._judge = context.node, context.io, context.judge
        self._turn, self._binding, self._live = context.turn, context.binding, context.live
        self._journal, self._context = context.journal, context

    async def deliver_answers(self) -> None:
        """Give each answer to the request that the person was asked about, if that still waits."""
        for held in self._live.for_person:
            question = self._binding.questions.get(held.question_id or "")
            if question and question.is_due and held.request.is_open:
                await self._hand_over(question, held)

    async def mark_told(self) -> None:
        """Before the due notes are sent. Only a request can take the approval of a call."""
        for question in list(self._binding.questions.values()):
            if question.state == "decided" and (not question.is_approved or question.ends_planning):
                question = await self._binding.claim(self._io, question, "handed")
            self._binding.update(question, is_told=True)

    def notice_ends(self, events: list[Event]) -> None:
        for event in events:
            is_end = event["type"] == "acp.tool.completed"
            if is_end and (question_id := self._live.approved.pop(event["tool_call_id"], None)):
                self._binding.update(self._binding.questions[question_id], state="spent")

    async def consult_policy(self, held: HeldRequest) -> None:
        call, toolbox, io = held.call, self._node.checked.toolbox, self._io
        if call is None:
            self._node.announce({**self._shown(held), "type": "acp.elicitation.requested"})
            self._live.for_person.append(held)
            return
        if call.id in self._live.excess:
            self._live.excess[call.id] = "refused"
            held.request.answer(_choice(held, call, False))
            return
        real, is_planning = held.real or call, self._context.is_planning
        self._turn.plan = call.plan or self._turn.plan
        is_our_tool = toolbox and call.name and toolbox.meant_by(describe(call))
        is_its_plan = is_planning and await self._judge.writes_its_plan(io, real)
        if is_our_tool or is_its_plan or await self._judge.is_free(io, real):
            held.request.answer(_choice(held, call, True))
            return
        requested = {"type": "acp.permission.requested", "diffs": list(call.diffs)}
        self._node.announce(describe(call) | requested)
        with self._node.invocation.lending():
            verdict = await self._judge.verdict(io, real, is_planning=is_planning)
        if is_planning and verdict == "ask" and not self._node.can_pause:
            verdict = "deny"
        # A policy that judges differently the second time does not overrule the person.
        if verdict == "ask" or (verdict == "allow" and self._asked_before(held)):
            self._live.for_person.append(held)
        else:
            await self._decide(held, call, verdict == "allow", "policy")

    async def next_question(self) -> Question | None:
        """Return the turn's next question, if there is one, and set what the person is shown."""
        waiting = self._live.for_person
        while waiting:
            held = waiting[0]
            if not held.request.is_open or await self._is_settled(held):
                waiting.pop(0)
                continue
            held.question_id = uuid.uuid4().hex
            self._turn.question = await self._io.offload(self._shown, held)
            if self._asked_before(held):
                self._turn.question = as_asked_again(self._turn.question)
            record = self._binding.current
            return Question(
                cwd=record.cwd if record.source or self._node.options["portable"] else None,
                id=held.question_id,
                key=self._key(held) or held.question_id,
                scope=self._scope(held.call) if held.call else None,
                asked_in=self._node.run.name,
            )
        return None

    async def _is_settled(self, held: HeldRequest) -> bool:
        call, earlier = held.call, self._asked_before(held)
        if earlier and earlier.is_due:
            await self._hand_over(earlier, held)
            # The turn has this decision already, but the events have a new request to close.
            self._node.announce(resolved(_in_brief(call) if call else None, earlier.reply or {}))
        elif call and not earlier and await self._is_in_scope(held, call):
            await self._binding.check_claims(self._io)
            await self._decide(held, call, True, "scope")
        elif call and not earlier and (grant := await self._standing_grant(held, call)):
            await self._binding.check_claims(self._io)
            await self._decide(held, call, True, "scope", grant.who)
        elif call and not self._node.can_pause:
            raise ACPPermissionError(
                f"It asks for {call.title or call.label!r}, and the run cannot pause to ask. "
                "Run it in a graph with `checkpointer=` and a thread id, or pass "
                'permissions="allow", "deny" or a policy that decides.'
            )
        elif not self._node.can_pause:
            held.request.answer(reply := {"action": "cancel"})
            self._node.announce(resolved(None, reply))
        return not held.request.is_open

    def _asked_before(self, held: HeldRequest) -> Question | None:
        """The question about the same thing whose answer is due, or whose outcome is unknown."""
        return max(self._about(held), key=lambda question: question.is_due, default=None)

    def _about(self, held: HeldRequest) -> list[Question]:
        key, running = self._key(held), self._live.approved.values()
        unspent = (q for q in self._binding.questions.values() if q.state in ("decided", "handed"))
        return [
            question
            for question in unspent
            if question.id not in running
            and (
                self._is_edited_call(question, held)
                or (question.key == key and (question.state == "decided" or not question.edited))
            )
        ]

    def _is_edited_call(self, question: Question, held: HeldRequest) -> bool:
        cwd = self._judge.process.setup.cwd
        if not (held.call and (edited := question.edited_in(cwd)) and question.call):
            return False
        return is_edited_call(held.call, edited, question.call, cwd)

    async def _grants(self, held: HeldRequest, call: ToolCall) -> Grants | None:
        record = self._binding.current
        key = await self._io.offload(self._judge.lasting_key, held.real or call)
        folder = None if self._node.options["portable"] else record.source or record.cwd
        address = self._node.placement.address
        return self._binding.grants(digest([address, folder, key])) if key else None

    async def _standing_grant(self, held: HeldRequest, call: ToolCall) -> Grant | Landmark | None:
        grants = await self._grants(held, call)
        return await grants.on_this_branch(self._io) if grants else None

    async def _is_in_scope(self, held: HeldRequest, call: ToolCall) -> bool:
        is_granted = self._scope(call) in self._binding.scopes
        return is_granted and await self._io.offload(self._judge.is_in_scope, held.real or call)

    async def _hand_over(self, question: Question, held: HeldRequest) -> None:
        binding, io, call = self._binding, self._io, held.call
        reply = question.reply
        assert reply
        if call and question.edited and not self._is_edited_call(question, held):
            await self._turn_down_original(question, held, call)
            return
        result = _choice(held, call, question.is_approved) if call else notes.without_who(reply)
        reason = None if question.is_told else reply.get("message")
        if question.state == "decided":
            question = await binding.claim(io, question, "handed")
        if call:
            made = answered(question.call or _in_brief(call), reply)
            if question.edited and call.id != made["tool_call_id"]:
                made = answered(_in_brief(call), reply | {"type": "approve"})
                self._turn.decisions.append(made)
            await self._journal.add_decision(io, call, made)
        for earlier in self._about(held):  # a person has now decided what was in doubt
            if earlier.is_approved and earlier.state == "handed" and earlier.id != question.id:
                binding.update(earlier, state="spent")
        await binding.save(io, is_paused=False)
        if not held.request.answer(result):
            await binding.claim(io, question, "decided")
        elif call and question.is_approved:
            self._live.approved[call.id] = question.id
            if reply.get("scope") == "thread" and (grants := await self._grants(held, call)):
                await grants.add(io, reply.get("who"))
        else:
            binding.update(question, state="spent")
            if call:
                self._note_rejection(call, reason)

    async def _turn_down_original(self, edit: Question, held: HeldRequest, call: ToolCall) -> None:
        await self._journal.add_decision(
            self._io, call, answered(_in_brief(call), edit.reply or {})
        )
        await self._binding.save(self._io, is_paused=False)
        held.request.answer(_choice(held, call, False))
        if edit.is_told:  # so that an agent which insists is stopped in the end
            self._note_rejection(call, None)

    async def _decide(
        self, held: HeldRequest, call: ToolCall, is_approved: bool, by: str, who: str | None = None
    ) -> None:
        result = _choice(held, call, is_approved)
        made = decision(_in_brief(call), "approve" if is_approved else "reject", by, who)
        await self._journal.add_decision(self._io, call, made)
        held.request.answer(result)
        if not is_approved:
            self._note_rejection(call, None)
        self._turn.decisions.append(made)
        self._node.announce({"type": "acp.permission.resolved", **made})

    def _note_rejection(self, call: ToolCall, reason: str | None) -> None:
        if self._scope(call) == PLAN and not reason:
            self._turn.is_plan_declined = True
            return
        words = notes.call_in_words(call.label, shown_args(self._judge.request(call)))
        self._turn.rejections.append(
            {"key": call.identity or words, "call": words, "reason": reason}
        )

    def _scope(self, call: ToolCall) -> str:
        leaves_mode = call.kind == "switch_mode" and not call.name.casefold().startswith("enter")
        if leaves_mode and self._context.is_planning:
            return PLAN
        # `other` is no kind of action, so there the scope is the one tool.
        return (
            digest(call.label) if call.kind == "other" else "+".join([call.kind, *call.other_kinds])
        )

    def _key(self, held: HeldRequest) -> str | None:
        if held.call and self._node.options["portable"]:
            return in_any_folder(held.call, self._judge.process.setup.cwd).identity
        if held.call:
            return held.call.identity
        shown = self._shown(held)
        return digest([shown["message"], shown["schema"]])

    def _shown(self, held: HeldRequest) -> JSONObject:
        question_id = held.question_id or ""
        if held.call:
            return self._judge.question(held.real or held.call, held.call, question_id)
        params = self._judge.process.scrubber.value(held.request.params)
        return elicitation_question(
            params, question_id, self._judge.checked.agent_name, self._judge.node
        )


def _choice(held: HeldRequest, call: ToolCall, is_approved: bool) -> JSONObject:
    if reply := (approval if is_approved else rejection)(held.request.params):
        return reply
    raise ACPPermissionError(
        f"It offers no way to allow {call.label!r} just once, and a lasting approval is never "
        "given. Allow that tool in the agent's own settings, or deny it."
    )


def _in_brief(call: ToolCall) -> JSONObject:
    return {"tool_call_id": call.id, "name": call.label, "kind": call.kind}
