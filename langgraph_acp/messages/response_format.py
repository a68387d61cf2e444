"""Finds data in an agent's answer and checks it against a schema. No I/O."""

import dataclasses
import json
from typing import Any, Union

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from typing_extensions import TypedDict, get_type_hints, is_typeddict

from ..errors import ACPOptionError
from ..protocol.scrubbing import Scrubber
from ..protocol.values import JSONObject, as_object
from .json_in_text import Candidate, candidates

# A dict with none of these is a valid JSON Schema, which anything fits.
_CONSTRAINTS = ("type", "properties", "items", "$ref", "anyOf", "oneOf", "allOf", "enum", "const")

typed_dict: Any = TypedDict  # for types that are made at run time


class Misfit(ValueError):
    """The answer holds nothing that fits. The message is for the agent."""


class ResponseFormat:
    def __init__(self, schema: Any) -> None:
        self._adapter: TypeAdapter[Any] | None = None
        if dataclasses.is_dataclass(schema) and not isinstance(schema, type):
            schema = getattr(schema, "schema", schema)  # LangChain's `ToolStrategy` and its kin
        if isinstance(schema, dict):
            self.json_schema = schema
            if problem := schema_problem(schema):
                raise ACPOptionError(f"`response_format` is not a valid JSON Schema: {problem}.")
            if not schema.keys() & _CONSTRAINTS:
                raise ACPOptionError(
                    "`response_format` would accept any answer. Pass the JSON Schema itself, such "
                    'as {"type": "object", "properties": {...}}.'
                )
            return
        try:
            self._adapter = TypeAdapter(_for_pydantic(schema))
            self.json_schema = self._adapter.json_schema()
        except (PydanticUserError, TypeError) as error:
            raise ACPOptionError(
                f"`response_format` must be a Pydantic model, TypedDict or JSON Schema: {error}"
            ) from None

    def find(self, text: str, scrubber: Scrubber) -> Any:
        """Return the last attempt at an answer. An earlier one may be a draft or an example.

        Raises:
            Misfit: There is none, or it does not fit.
        """
        found = list(candidates(text))
        if not found:
            raise Misfit("It holds no valid JSON.")
        last = next(filter(self._is_attempt, reversed(found)), found[-1])
        if last.syntax_error:
            raise Misfit(f"It is not valid JSON: {last.syntax_error}.")
        self.validated(data := scrubber.value(last.value))
        return data

    def _is_attempt(self, candidate: Candidate) -> bool:
        """Whether it has the schema's outline. A `[1]` or a quoted setting in the prose has not."""
        schema, source = self.json_schema, candidate.source
        if schema.get("type") == "array":
            wants_objects = as_object(schema.get("items")).keys() & {"properties", "$ref"}
            return source.startswith("[") and not (wants_objects and source[1:2].isdigit())
        if fields := as_object(schema.get("properties")):
            quoted = (json.dumps(name, ensure_ascii=False) for name in fields)
            return source.startswith("{") and any(name in source for name in quoted)
        return schema.get("type") != "object" or source.startswith("{")

    def validated(self, data: Any) -> Any:
        if self._adapter is None:
            from referencing.exceptions import Unresolvable

            try:
                problems = misfits_of(data, self.json_schema)
            except Unresolvable as error:
                raise ACPOptionError(
                    f"`response_format` refers to {error.ref!r}, which it does not hold. Nothing "
                    "is fetched, so put that schema under `$defs`."
                ) from None
            if problems:
                raise Misfit(problems)
            return data
        try:
            return self._adapter.validate_json(json.dumps(data))
        except ValidationError as error:
            problems_found = (f"{_place(e['loc'])}: {e['msg']}" for e in error.errors()[:20])
            raise Misfit("; ".join(problems_found)) from None


def schema_problem(schema: JSONObject) -> str | None:
    import jsonschema  # slow to import, and few graphs need it

    try:
        jsonschema.validators.validator_for(schema).check_schema(schema)
    except jsonschema.SchemaError as error:
        return error.message
    return None


def misfits_of(data: Any, schema: JSONObject) -> str:
    import jsonschema
    import referencing

    # An empty registry, or a `$ref` would be fetched from the network.
    validator = jsonschema.validators.validator_for(schema)(schema, registry=referencing.Registry())
    errors = list(validator.iter_errors(data))[:20]
    return "; ".join(f"{_place(error.absolute_path)}: {error.message:.200}" for error in errors)


def _place(path: Any) -> str:
    return ".".join(map(str, path)) or "the value"


def _for_pydantic(hint: Any, rebuilding: tuple[Any, ...] = ()) -> Any:
    """Before Python 3.12, Pydantic refuses `typing.TypedDict`, which is the one that people use."""
    if is_typeddict(hint) and type(hint).__module__ == "typing" and hint not in rebuilding:
        hints = get_type_hints(hint, include_extras=True)
        fields = {key: _for_pydantic(value, (*rebuilding, hint)) for key, value in hints.items()}
        rebuilt = typed_dict(hint.__name__, fields, total=hint.__total__)
        rebuilt.__doc__ = hint.__doc__
        return rebuilt
    arguments = getattr(hint, "__args__", ())
    changed = tuple(_for_pydantic(argument, rebuilding) for argument in arguments)
    if changed == arguments:
        return hint
    if hasattr(hint, "copy_with"):
        return hint.copy_with(changed)
    return getattr(hint, "__origin__", Union)[changed]
