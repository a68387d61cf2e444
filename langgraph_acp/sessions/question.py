"""A request that waits for a person, and the one answer that may decide it. No I/O.

| From | When | To |
|---|---|---|
| | the graph pauses to ask | `shown` |
| `shown` | an answer comes | `decided` |
| `decided` | another answer comes, and takes the place of the first | `decided` |
| `decided` | a request gets the answer, or a note tells any answer but an approval | `handed` |
| `handed` | the request turns out to be withdrawn, so the agent did not get it | `decided` |
| `handed` | the approved call ends, or any other answer has reached a request | `spent` |

Every move but the last is a claim, which only one process can win. So an approval is handed over
once at most. One that is `handed` when its turn is lost may or may not have run, and is never
handed over again: the person is asked anew.

An edit is an approval of another call. The request that it answers is turned down with no claim,
and the edit stays `decided` until the agent asks for the edited call.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from ..protocol.tool_calls import with_folder_moved
from ..protocol.values import JSONObject, dig

State = Literal["shown", "decided", "handed", "spent"]

PLAN = "plan"  # the scope of a question about a plan, which every approval grants

_WORDS = ("subject", "call", "form", "reply")


@dataclass(frozen=True, kw_only=True)
class Question:
    """`docs/stored-formats.md` describes each field."""

    id: str
    key: str  # the same for two requests for the same thing
    asked_in: str = ""
    scope: str | None = None  # only a request for permission has one
    cwd: str | None = None  # where it was asked, if the turn can go on in another folder
    state: State = "shown"
    claims: int = 0
    is_told: bool = False  # a note has carried this answer
    # From the first answer on
    interrupt: str | None = None
    answered_in: Sequence[str] = ()
    holder: str | None = None
    run: str | None = None
    subject: str = ""
    call: JSONObject | None = None
    form: JSONObject | None = None
    reply: JSONObject | None = None

    @property
    def is_approved(self) -> bool:
        """Whether its answer lets a call run: the one that was asked for, or an edited one."""
        return dig(self.reply, "type") in ("approve", "edit")

    @property
    def edited(self) -> JSONObject | None:
        action: JSONObject | None = dig(self.reply, "edited_action")
        return action

    def edited_in(self, cwd: str) -> JSONObject | None:
        """The edited call, for an agent that now works in that folder."""
        edited = self.edited
        return with_folder_moved(edited, self.cwd, cwd) if self.cwd else edited

    @property
    def is_due(self) -> bool:
        """Whether its answer decides the agent's next request for the same thing."""
        return self.state == "decided" or (self.state == "handed" and not self.is_approved)

    @property
    def granted_scope(self) -> str | None:
        return self.scope if self.ends_planning or dig(self.reply, "scope") == "turn" else None

    @property
    def ends_planning(self) -> bool:
        return self.scope == PLAN and self.is_approved

    def moved(self, state: State, **changes: Any) -> Self:
        """The question after a claim."""
        return replace(self, state=state, claims=self.claims + 1, **changes)

    def dump(self) -> JSONObject:
        return {key: value for key, value in vars(self).items() if value or key == "form"}

    def in_brief(self) -> JSONObject:
        """For the record, which holds no words. The claims have those."""
        left_out = _WORDS if self.claims else ("form",)
        return {key: value for key, value in self.dump().items() if key not in left_out}

    @classmethod
    def load(cls, brief: JSONObject, claims: list[JSONObject]) -> Self:
        """Put a record's entry together with the claims, which may have gone further."""
        if len(claims) > brief.get("claims", 0):
            return cls(**claims[-1])
        if len(claims) < brief.get("claims", 0):  # they were deleted, so nothing can be claimed
            return replace(cls(**brief), state="spent")
        return cls(**(claims[-1] if claims else {}) | brief)
