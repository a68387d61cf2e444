"""Tells whether a call is the one that a person has put in the place of another. No I/O."""

from ..protocol.tool_calls import FOLDER_FIELDS, ToolCall
from ..protocol.values import JSONObject

# An agent fills in its own tools' defaults. Any other switch may be on unless it is given.
_OFF_BY_DEFAULT = frozenset(
    {"replace_all", "replaceAll", "allow_multiple", "is_background", "run_in_background"}
)


def is_edited_call(call: ToolCall, edited: JSONObject, original: JSONObject, cwd: str) -> bool:
    """`edited` has a `name` and `args`, and `original` a `name` and a `kind`."""
    name = edited["name"].strip().casefold()
    if call.kind == "other":  # nothing but its name says what it does
        return call.label.casefold() == name and bool(call.args) and call.args == edited["args"]
    if name == original["name"].casefold():
        # An agent that names no tools has a title in that place, which changes with the call.
        is_its_tool = call.kind == original["kind"] and call.name.casefold() in (name, "")
    else:
        is_its_tool = call.name.casefold() == name

    def is_default(key: str, value: object) -> bool:
        is_off = value is False and key in _OFF_BY_DEFAULT
        return value is None or is_off or (key in FOLDER_FIELDS and value == cwd)

    def meant(args: JSONObject) -> JSONObject:
        return dict(item for item in call.without_prose(args).items() if not is_default(*item))

    return is_its_tool and bool(call.args) and meant(call.args) == meant(edited["args"])
