"""What becomes of the policy's verdict while an agent plans. No I/O but for the rules' own."""

from collections.abc import Sequence

from .policy import PermissionRequest, PermissionRule, Verdict, first_match

_HARMLESS = {"read", "search", "think", "fetch"}
_CHANGING = {"edit", "delete", "move", "execute"}


def is_plan_mode(setting: tuple[str, object]) -> bool:
    return [str(part).strip().casefold() for part in setting] == ["mode", "plan"]


def changes_files(request: PermissionRequest) -> bool:
    """Whether it is denied with no verdict at all. What a command changes is not known."""
    return bool(request.diffs) or not request.kinds.isdisjoint(_CHANGING)


def while_planning(
    verdict: Verdict, request: PermissionRequest, rules: Sequence[PermissionRule]
) -> Verdict:
    """Only a person ends planning, or lets a tool of unknown effect run that no rule names."""
    is_mcp = request.tool.startswith("mcp__")  # its kind is only its server's word
    if verdict != "allow" or (request.kinds <= _HARMLESS and not is_mcp):
        return verdict
    rule = first_match(rules, request)
    return "allow" if request.kind != "switch_mode" and rule and rule.tool else "ask"
