"""Finds data in an agent's answer and checks it against a schema. No I/O."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Union

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from typing_extensions import get_type_hints, is_typeddict

from ..errors import ACPOptionError
from ..protocol.scrubbing import Scrubber
from ..protocol.values import JSONObject
from .state import typed_dict

_FENCED = re.compile(r"```[^\S\n]*\w*\s(.*?)```", re.DOTALL)
_OPENING = re.compile(r'\{\s*["}]|\[')
_MAX_FALSE_STARTS = 1000
_parse = json.JSONDecoder(strict=False).raw_decode


class Misfit(ValueError):
    """The answer holds nothing that fits. The message is for the agent."""


class ResponseFormat:
    def __init__(self, schema: type[Any] | JSONObject) -> None:
        self._adapter: TypeAdapter[Any] | None = None
        if isinstance(schema, dict):
            self.json_schema = schema
            if problem := schema_problem(schema):
                raise ACPOptionError(f"`response_format` is not a valid JSON Schema: {problem}.")
            return
        try:
            self._adapter = TypeAdapter(_for_pydantic(schema))
            self.json_schema = self._adapter.json_schema()
        except (PydanticUserError, TypeError) as error:
            raise ACPOptionError(
                f"`response_format` must be a Pydantic model, TypedDict or JSON Schema: {error}"
            ) from None

    def find(self, text: str, scrubber: Scrubber) -> Any:
        """Return the last JSON value in the text that fits.

        Raises:
            Misfit: None does.
        """
        misfits: list[tuple[int, Misfit]] = []
        for data in reversed([scrubber.value(value) for value in _json_values(text)]):
            try:
                self.validated(data)
            except Misfit as misfit:
                misfits.append((-len(str(data)), misfit))
            else:
                return data
        # The largest value is the likeliest attempt: a `[1]` in the prose is not.
        raise min(misfits, key=lambda m: m[0])[1] if misfits else Misfit("It holds no valid JSON.")

    def validated(self, data: Any) -> Any:
        if self._adapter is None:
            if problems := misfits_of(data, self.json_schema):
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


def _json_values(text: str) -> Iterator[Any]:
    """The outermost objects and arrays, then a fenced or whole value of any type."""
    position = false_starts = 0
    while (opening := _OPENING.search(text, position)) and false_starts < _MAX_FALSE_STARTS:
        try:
            value, position = _parse(text, opening.start())
        except (ValueError, RecursionError) as error:
            # Past what parsed, or a part of a broken value would be taken for the answer.
            position = max(opening.start() + 1, getattr(error, "pos", 0))
            false_starts += 1
        else:
            yield value
    for whole in (*_FENCED.findall(text)[-1:], text):
        with suppress(ValueError, RecursionError):
            if not isinstance(value := json.loads(whole), dict | list):
                yield value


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
