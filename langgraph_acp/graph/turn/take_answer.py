"""Takes the answer that a run brings to the question that it is for.

Whichever node runs first does this. A run that was stopped may have got well past `ask`, while its
question is still on show and the person has changed their mind.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from pydantic import TypeAdapter, ValidationError

from ...compat.resume import Answer, Resume, leaving_question_open
from ...errors import AnswerRefusedError
from ...messages import notes
from ...permissions.answers import answer_reader, any_answer_reader
from ...permissions.questions import may_edit
from ...protocol.scrubbing import Scrubber
from ...protocol.transcript import Event
from ...protocol.values import JSONObject, dig, digest
from ...sessions.question import Question
from ...sessions.turn_state import TurnState
from ..invocation.invocation import NodeRun
from ..storage.binding import Binding, may_be_alive, overtaken

_GO_ON = "To go on with the turn, run the graph with `None` as its input, or send a new message."


async def take_answer(node: NodeRun, turn: TurnState) -> None:
    """Do so once in an invocation.

    Raises:
        ValidationError: The answer is malformed.
        AnswerRefusedError: The agent has been given another answer, or is at work on this one.
    """
    if node.invocation.has_taken_answer or not (resume := node.resume).brings_answer:
        return
    node.invocation.has_taken_answer = True
    resume.spend_bare_answer()
    binding = await node.binding(turn)
    decided = [question.id for question in binding.questions.values() if question.state != "shown"]
    last = [*turn.receipts, *decided][-1:] if node.placement.is_alone else []
    older = {key: receipt for key, receipt in turn.receipts.items() if key not in decided}
    refuse_changed_answers(resume, older, last)
    is_for_us = False
    for question in list(binding.questions.values()):
        if question.state == "decided" and not question.claims:
            # From format 1, which did not keep what a later answer would have to name.
            binding.update(question := replace(question, state="shown", reply=None))
        known_as = question.id, question.interrupt, question.asked_in
        if answer := resume.answer_to(*known_as, is_last=question.id in last):
            await _decide(node, binding, question, answer)
            is_for_us = True
    newest = next(reversed(binding.questions.values()), None)
    if newest and newest.id == dig(turn.question, "acp", "question") and newest.state == "shown":
        return  # the graph and the agent both wait at this question
    used = next((q for q in reversed(binding.questions.values()) if q.claims), None)
    is_left_to_us = binding.current.is_finished or binding.current.is_paused if used else True
    if used and (is_for_us or used.state == "decided" or not is_left_to_us):
        _refuse_to_follow(used, binding, node.run.name, node.invocation.started)


def refuse_changed_answers(
    resume: Resume, receipts: Mapping[str, JSONObject], last: Collection[str] = ()
) -> None:
    """For the questions that the agent is done with, of which the turn keeps only receipts."""
    for question_id, receipt in receipts.items():
        answer = resume.answer_to(
            question_id, receipt["interrupt"], "", is_last=question_id in last
        )
        if answer and not _is_on(receipt, answer.value):
            raise _too_late(receipt["verdict"])


def note_decisions(turn: TurnState, questions: Iterable[Question]) -> None:
    """Bring the turn's list of decisions up to date with its questions."""
    for question in questions:
        if question.reply is None or not question.claims:
            continue
        is_its = (n for n, made in enumerate(turn.decisions) if _is_about(made, question.call))
        unclaimed = (n for n in is_its if all(r["place"] != n for r in turn.receipts.values()))
        place = dig(turn.receipts, question.id, "place")
        place = next(unclaimed, len(turn.decisions)) if place is None else place
        if question.call:
            turn.decisions[place : place + 1] = [answered(question.call, question.reply)]
        turn.receipts[question.id] = {
            "interrupt": question.interrupt,
            "reply": digest(question.reply)[:8],
            "verdict": _verdict(question.reply),
            "place": place if question.call else None,
        }


def decision(call: JSONObject, word: str, by: str, who: str | None = None) -> JSONObject:
    return call | {"decision": word, "by": by} | ({"who": who} if who else {})


def answered(call: JSONObject, reply: JSONObject) -> JSONObject:
    return decision(call, reply["type"], "person", reply.get("who"))


def resolved(call: JSONObject | None, reply: JSONObject) -> Event:
    """The event that closes a request to which a person has given that reply."""
    if call is None:
        said: Event = {key: reply[key] for key in ("action", "who") if key in reply}
        return {"type": "acp.elicitation.resolved", **said}
    return {"type": "acp.permission.resolved", **answered(call, reply)}


async def _decide(node: NodeRun, binding: Binding, question: Question, answer: Answer) -> None:
    described = _described(answer.shown) if answer.shown else {}
    form, is_editable = described.get("form", question.form), may_edit(answer.shown or {})
    reply = _validated(answer.value, answer_reader(form, may_edit=is_editable or not answer.shown))
    if question.state in ("handed", "spent") or binding.current.is_finished:
        if question.reply and reply != question.reply:
            raise _too_late(_verdict(question.reply))
        return
    if node.run.name in question.answered_in:  # a retry does not make its answer the later one
        if reply != question.reply:
            raise overtaken()
        return
    described["answered_in"] = [*question.answered_in, node.run.name]
    changes = {"reply": reply, "interrupt": answer.interrupt_id or question.interrupt, **described}
    is_told = question.is_told and reply == question.reply
    if not await binding.try_claim(node.io, question, "decided", is_told=is_told, **changes):
        await _decide(node, binding, binding.questions[question.id], answer)
    else:
        node.announce(resolved(binding.questions[question.id].call, reply))


def _refuse_to_follow(used: Question, binding: Binding, run: str, started: str) -> None:
    """Leave the turn to the run that has its answer, unless that one is known to be over."""
    record = binding.current
    has_failed = record.holder is None and not record.is_finished
    is_at_work = may_be_alive(used.holder) or binding.records.newest_id > started
    if is_at_work and used.run != run and not has_failed:
        raise AnswerRefusedError(
            "Another run has the answer to its question, and goes on with the turn. Read the "
            f"thread's state for the outcome. If that run has stopped: {_GO_ON}"
        )


def _too_late(verdict: str) -> AnswerRefusedError:
    return AnswerRefusedError(
        f"This answer came too late: the agent has already been given another ({verdict}), and "
        f"may have acted on it. {_GO_ON}"
    )


def _described(shown: JSONObject) -> JSONObject:
    if shown["type"] == "elicitation":
        return {"subject": shown["message"], "form": shown["schema"]}
    call = {key: shown[key] for key in ("tool_call_id", "name")} | {"kind": shown["acp"]["kind"]}
    return {"subject": notes.call_in_words(shown["name"], shown["args"]), "call": call}


def _validated(value: object, reader: TypeAdapter[JSONObject]) -> JSONObject:
    with leaving_question_open():
        reply: JSONObject = Scrubber().value(reader.validate_python(value))
    return reply


def _is_on(receipt: JSONObject, value: object) -> bool:
    try:
        return bool(digest(_validated(value, any_answer_reader()))[:8] == receipt["reply"])
    except ValidationError:
        return False


def _is_about(made: JSONObject, call: JSONObject | None) -> bool:
    """Format 1 listed a person's decision with no receipt."""
    return (made["by"], made["tool_call_id"]) == ("person", dig(call, "tool_call_id"))


def _verdict(reply: JSONObject) -> str:
    return str(reply.get("type") or reply["action"])
