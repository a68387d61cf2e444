"""The models, modes and other options that a session offers, and how to pick one. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..errors import ACPAgentCapabilityError
from .values import JSONObject, as_object, as_text, objects_in

Value = str | bool


@dataclass(frozen=True)
class Setting:
    id: str
    category: str
    current: Value | None
    choices: Mapping[Value, str]  # each value's display name
    is_config_option: bool = True  # else it has a method of its own, such as `session/set_mode`

    def choose(self, wanted: Value) -> Value:
        """Return the value that `wanted` spells, by value or by name, in any letter case."""
        if wanted in self.choices:
            return wanted
        spelled = str(wanted).strip().casefold()
        by_value = [value for value in self.choices if str(value).casefold() == spelled]
        by_name = [value for value, name in self.choices.items() if name.casefold() == spelled]
        if len(matches := by_value or by_name) == 1:
            return matches[0]
        raise ACPAgentCapabilityError(
            f"{wanted!r} is {'more than one' if matches else 'not a'} value for its {self.id!r}. "
            f"Choose from: {', '.join(map(repr, matches or self.choices))}."
        )

    def request(self, value: Value) -> tuple[str, JSONObject]:
        if not self.is_config_option:
            return f"session/set_{self.id}", {f"{self.id}Id": value}
        kind = {"type": "boolean"} if isinstance(value, bool) else {}
        return "session/set_config_option", {"configId": self.id, "value": value, **kind}


class Settings:
    """Kept up to date from the results and updates that report them."""

    def __init__(self) -> None:
        self._by_id: dict[str, Setting] = {}

    def all(self) -> list[Setting]:
        return list(self._by_id.values())

    def get(self, key: str) -> Setting | None:
        """Find a setting by its id, else by its category."""
        spelled = key.strip().casefold()
        matches = [s for s in self.all() if s.id.casefold() == spelled]
        return next(iter(matches + [s for s in self.all() if s.category == spelled]), None)

    def require(self, key: str) -> Setting:
        if setting := self.get(key):
            return setting
        offered = ", ".join(map(repr, self._by_id)) or "none, so leave the option out"
        raise ACPAgentCapabilityError(f"It has no setting {key!r}. It offers: {offered}.")

    def note(self, key: str, value: Value) -> None:
        if setting := self.get(key):
            self._by_id[setting.id] = replace(setting, current=value)

    def forget_values(self) -> None:
        """Opening a session may reset them, whether or not the agent says so."""
        self._by_id = {setting.id: replace(setting, current=None) for setting in self.all()}

    def read(self, message: JSONObject) -> None:
        if isinstance(message.get("configOptions"), list):
            options = map(_config_option, objects_in(message["configOptions"]))
            others = [setting for setting in self.all() if not setting.is_config_option]
            self._by_id = {setting.id: setting for setting in (*others, *options)}
        for kind, id_field in (("mode", "id"), ("model", "modelId")):
            state, known = as_object(message.get(f"{kind}s")), self.get(kind)
            if state and not (known and known.is_config_option):
                listed = objects_in(state.get(f"available{kind.title()}s"))
                current = as_text(state.get(f"current{kind.title()}Id"))
                self._by_id[kind] = Setting(kind, kind, current, _choices(listed, id_field), False)
        if mode := as_text(message.get("currentModeId")):
            self.note("mode", mode)


def _config_option(option: JSONObject) -> Setting:
    current = option.get("currentValue")
    entries = objects_in(option.get("options"))
    flat = [leaf for entry in entries for leaf in objects_in(entry.get("options")) or [entry]]
    return Setting(
        id=as_text(option.get("id")),
        category=as_text(option.get("category")),
        current=current if isinstance(current, str | bool) else None,
        choices={True: "on", False: "off"}
        if isinstance(current, bool)
        else _choices(flat, "value"),
    )


def _choices(entries: list[JSONObject], field: str) -> dict[Value, str]:
    return {as_text(entry.get(field)): as_text(entry.get("name")) for entry in entries}
