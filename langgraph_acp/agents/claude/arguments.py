"""Holds back the arguments of Claude's calls until they are whole.

Its adapter reports them again after each field that the model writes, and a trace would keep the
first report as the call's input. Only the SDK's raw message tells that the last field has come.
"""

from ...protocol.values import JSONObject, as_text, dig, objects_in


class WholeArguments:
    def __init__(self) -> None:
        self._held: dict[str, object] = {}  # by the id of each call that is being written

    def on_update(self, update: JSONObject) -> JSONObject:
        kind, call_id = update.get("sessionUpdate"), as_text(update.get("toolCallId"))
        if kind == "tool_call" and not update.get("rawInput"):
            self._held[call_id] = None
        elif call_id in self._held and "rawInput" in update and "status" not in update:
            self._held[call_id] = update["rawInput"]
            return {key: value for key, value in update.items() if key != "rawInput"}
        return update

    def on_message(self, raw: JSONObject) -> list[JSONObject]:
        """The adapter is about to send the whole arguments, unless it has sent them already."""
        return [
            {"sessionUpdate": "tool_call_update", "toolCallId": block["id"], "rawInput": held}
            for block in objects_in(dig(raw, "message", "content"))
            if (held := self._held.pop(as_text(block.get("id")), None))
            and held == block.get("input")
        ]
