"""Replies to `session/request_permission`. A choice is one-shot, whatever else is offered."""

from .values import JSONObject, objects_in

CANCELLED: JSONObject = {"outcome": {"outcome": "cancelled"}}


def approval(params: JSONObject) -> JSONObject | None:
    return _select(params, "allow_once")


def rejection(params: JSONObject) -> JSONObject:
    return _select(params, "reject_once") or CANCELLED


def _select(params: JSONObject, kind: str) -> JSONObject | None:
    for option in objects_in(params.get("options")):
        if option.get("kind") == kind:
            return {"outcome": {"outcome": "selected", "optionId": option.get("optionId")}}
    return None
