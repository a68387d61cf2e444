"""The answers that a person may give. No I/O."""

from collections import defaultdict
from copy import deepcopy
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    TypeAdapter,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
)
from pydantic_core import ErrorDetails

from ..messages.response_format import misfits_of, schema_problem
from ..protocol.values import JSONObject

_WORDS = ("approve", "reject")


class _Answer(BaseModel):
    # An extra key may be an edit or a condition, and approving without it would approve too much.
    model_config = ConfigDict(extra="forbid", defer_build=True)

    who: str | None = None


class Approve(_Answer):
    type: Literal["approve"]
    scope: Literal["turn", "thread"] | None = None


class EditedAction(BaseModel):
    model_config = _Answer.model_config

    name: str = Field(min_length=1)
    args: Annotated[dict[str, JsonValue], WithJsonSchema({"type": "object"})]


class Edit(_Answer):
    type: Literal["edit"]
    edited_action: EditedAction


class Reject(_Answer):
    type: Literal["reject"]
    message: str | None = None


class Decisions(_Answer):
    decisions: list[Approve | Reject | Edit] = Field(min_length=1, max_length=1)


class Accept(_Answer):
    action: Literal["accept"]
    content: dict[str, str | bool | int | float | list[str]] = {}


class Decline(_Answer):
    action: Literal["decline", "cancel"]


def answer_reader(form: JSONObject | None, *, may_edit: bool = True) -> TypeAdapter[JSONObject]:
    """Validates an answer, which comes out as a plain dict.

    Args:
        form: The JSON Schema of a request for input, or `None` for a request for permission.
        may_edit: Whether that request shows arguments that a person could edit.
    """
    return _decision_reader(may_edit) if form is None else TypeAdapter(_input_type(form))


@cache
def any_answer_reader() -> TypeAdapter[JSONObject]:
    return TypeAdapter(_decision_type(may_edit=True) | _input_type({}))


def answer_schema(form: JSONObject | None) -> JSONObject:
    """The interrupt's `response_schema`."""
    return deepcopy(_schema(is_for_input=form is not None))


@cache  # these take milliseconds to make, and every approval needs them
def _schema(*, is_for_input: bool) -> JSONObject:
    return answer_reader({} if is_for_input else None).json_schema()


@cache
def _decision_reader(may_edit: bool) -> TypeAdapter[JSONObject]:
    return TypeAdapter(_decision_type(may_edit=may_edit))


def _decision_type(*, may_edit: bool) -> Any:
    def check_edit(answer: JSONObject) -> JSONObject:
        if answer["type"] == "edit" and not may_edit:
            raise ValueError(
                "This call cannot be edited. The question is still open. Approve it, or reject it "
                "with a `message` that says what to do instead."
            )
        return answer

    forms = '{"type": "approve"} or {"type": "reject", "message": "why"}'
    answers = Approve | Reject | Edit | Decisions | Literal["approve", "reject"]
    return Annotated[answers, _explained(forms, _WORDS), AfterValidator(check_edit)]


def _input_type(form: JSONObject) -> Any:
    def check_content(answer: JSONObject) -> JSONObject:
        is_checked = answer["action"] == "accept" and not schema_problem(form)
        if is_checked and (problems := misfits_of(answer["content"], form)):
            raise ValueError(f"The content does not fit ({problems}). The question is still open.")
        return answer

    forms = '{"action": "accept", "content": {...}} or {"action": "decline"}'
    return Annotated[Accept | Decline, _explained(forms), AfterValidator(check_content)]


def _explained(forms: str, words: tuple[str, ...] = ()) -> WrapValidator:
    def validate(value: object, check: ValidatorFunctionWrapHandler) -> JSONObject:
        if isinstance(value, str) and (word := value.strip().casefold()) in words:
            value = {"type": word}
        try:
            answer: _Answer = check(value)
        except ValidationError as error:
            raise ValueError(
                f"{_wrong_part(error)} The question is still open. Answer it with {forms}."
            ) from None
        meant = answer.decisions[0] if isinstance(answer, Decisions) else answer
        who = (meant.who or answer.who or "").strip()
        return meant.model_dump(exclude={"who"}) | ({"who": who} if who else {})

    return WrapValidator(validate)


def _wrong_part(error: ValidationError) -> str:
    """The first fault by the form that the answer comes closest to."""
    faults = defaultdict(list)
    for fault in error.errors():
        if not str(fault["loc"][0]).startswith("literal"):  # the plain words have been tried
            faults[fault["loc"][0]].append(fault)

    def distance(form: list[ErrorDetails]) -> tuple[bool, bool, int]:
        marks = (f for f in form if f["loc"][1:] in (("type",), ("action",), ("decisions",)))
        is_another_form = any(fault["type"] in ("missing", "literal_error") for fault in marks)
        return is_another_form, any(fault["type"] == "missing" for fault in form), len(form)

    fault = min(faults.values(), key=distance)[0]
    if len(fault["loc"]) == 1:
        return "The answer is not a dict."
    if fault["type"] == "literal_error" and fault["loc"][-1] in ("type", "action"):
        return f"`{fault['loc'][-1]}` cannot be {fault['input']!r:.80}."
    return f"`{fault['loc'][-1]}` is wrong: {fault['msg']}."
