"""How our dataclasses are kept in a checkpointer: as numbered, plain JSON. No I/O.

Format 1 kept a question in four places: `question` and `answers` in the record, and `reply` and
`late` in the turn's state. The `upgrade` functions bring those together.
"""

from abc import ABC, abstractmethod
from copy import deepcopy
from typing import ClassVar, Self

from ..errors import ACPSessionError
from ..messages import notes
from ..protocol.values import JSONObject

FORMAT = 2


class Stored(ABC):
    """A field that is empty, zero or false is left out, so no default may be anything else."""

    channel: ClassVar[str]  # of a kind of record, whose namespaces it also names

    @classmethod
    def load(cls, stored: JSONObject) -> Self:
        fields: JSONObject = {
            k: v.copy() if isinstance(v, dict | list) else v for k, v in stored.items()
        }
        if (number := fields.pop("format", FORMAT)) > FORMAT:
            raise ACPSessionError(
                f"Its session was saved in format {number}, and this release of langgraph-acp "
                f"reads up to {FORMAT}. Upgrade langgraph-acp; the session has not been touched."
            )
        return cls(**(cls.from_format_1(deepcopy(fields)) if number == 1 else fields))

    @staticmethod
    @abstractmethod
    def from_format_1(fields: JSONObject) -> JSONObject: ...

    def dump(self) -> JSONObject:
        return {"format": FORMAT} | {key: value for key, value in vars(self).items() if value}


def upgrade_record(fields: JSONObject) -> JSONObject:
    asked, answers = fields.pop("question", None), fields.pop("answers", {})
    questions = []
    if asked:
        known = {"id": asked["id"], "key": asked["key"], "scope": asked["scope"]}
        questions.append(
            known | {"asked_in": asked["run"]} | _decided(answers.pop(asked["key"], None))
        )
    questions += [{"id": k, "key": k, "scope": "none"} | _decided(a) for k, a in answers.items()]
    return {"turn_id": fields.pop("call"), **fields, "questions": questions}


def upgrade_turn(fields: JSONObject) -> JSONObject:
    """The words of an answer that the agent has not had yet go on as a note."""
    fields.pop("rejection_prompts", None)
    fields["rejections"] = [each | {"key": each["call"]} for each in fields.get("rejections", ())]
    late = {
        key: each
        for key, each in fields.get("late", {}).items()
        if not each.pop("is_answer", False) or each.get("reason")
    }
    shown, reply = fields.get("question"), fields.pop("reply", None)
    if shown and reply and shown["type"] == "elicitation":
        late["answer"] = {"note": notes.elicited(shown["message"], reply)}
    elif shown and reply and reply.get("message"):
        call = notes.call_in_words(shown["name"], shown["args"])
        late["answer"] = {"note": notes.rejected(call, reply["message"])}
    return fields | {"late": late}


def _decided(is_approved: bool | None) -> JSONObject:
    if is_approved is None:
        return {}
    return {"state": "decided", "reply": {"type": "approve" if is_approved else "reject"}}
