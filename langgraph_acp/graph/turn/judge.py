"""Asks the `permissions` option about a request, in a turn or between two."""

import logging
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.runtime import Runtime

from ...agents.reach import Reach
from ...compat.loops import without_checkpoints
from ...errors import ACPOptionError, ACPPermissionError
from ...permissions.changes import against_disk, shown_change, without_long_texts
from ...permissions.path_globs import resolutions, spellings
from ...permissions.planning import changes_files, while_planning
from ...permissions.policy import (
    PermissionPolicy,
    PermissionRequest,
    Verdict,
    first_match,
    read_verdict,
)
from ...permissions.questions import approval_question
from ...permissions.special_files import is_secret
from ...portable.calls import in_any_folder
from ...protocol.tool_calls import ToolCall
from ...protocol.transcript import Transcript
from ...protocol.v1 import approval, rejection
from ...protocol.values import JSONObject, as_object, digest
from ...runtime.effects import Blocking, Effects, run_blocking
from ...runtime.live_turn import Request
from ...runtime.process import AgentProcess
from ..options.checked import CheckedOptions

logger = logging.getLogger("langgraph_acp")

_MOST_FILES_NAMED = 20


@dataclass(frozen=True)
class Judge:
    checked: CheckedOptions
    node: str
    runtime: Runtime[Any]
    process: AgentProcess

    def request(self, call: ToolCall) -> PermissionRequest:
        return PermissionRequest(
            kind=call.kind,
            other_kinds=call.other_kinds,
            cwd=self.process.setup.cwd,
            tool=call.name,
            title=call.title,
            args=call.args,
            command=call.command,
            command_cwd=call.command_cwd,
            paths=call.paths,
            diffs=call.diffs,
            tool_call_id=call.id,
            agent=self.checked.agent_name,
            node=self.node,
            is_remote=self.process.provider.is_remote,
        )

    async def is_free(self, io: Effects, call: ToolCall) -> bool:
        """Whether the call needs no decision, so that it is approved with no event or record."""
        if self.process.provider.is_remote:
            return False
        if call.command:
            return await io.offload(self._is_free_command, call)
        return _only_reads(call) and await io.offload(self._is_free_read, call)

    def _is_free_command(self, call: ToolCall) -> bool:
        process = self.process
        places = process.provider.read_by_command(call, process.setup, process.launch.env)
        read = ToolCall(call.id, call.name, "read", paths=tuple(places), shows_contents=False)
        return (
            bool(places) and not self._is_stopped(self.request(call)) and self._is_free_read(read)
        )

    def _is_free_read(self, call: ToolCall) -> bool:
        reach, request = self._reach(), self._request_in_full(call)
        is_barred = self._is_stopped(request) or request.is_sparse
        return not is_barred and all(map(reach.is_open, request.paths))

    def _is_stopped(self, request: PermissionRequest) -> bool:
        rule = first_match(self.process.setup.rules, request)
        return rule is not None and rule.action != "allow"

    def _request_in_full(self, call: ToolCall) -> PermissionRequest:
        """With what an overwrite replaces, and the guarded files that a search would show."""
        if (request := self.request(call)).is_remote:
            return request
        reach = self._reach()
        if not _shows_files(call):
            return replace(request, diffs=tuple(against_disk(d, request.cwd) for d in call.diffs))
        is_filtered = self.process.provider.filters_searches
        for path in call.paths:
            more = reach.uncovered_by_search(path, is_filtered=is_filtered)
            request = replace(request, paths=(*request.paths, *(more or ())))
            if more is None:
                request = replace(request, is_open_ended=True)
        return request

    def _reach(self) -> Reach:
        return Reach(self.process.setup, self.process.launch.env)

    def is_in_scope(self, call: ToolCall) -> bool:
        """Whether an approval with a `scope` may cover the call. It reads the disk."""
        request = self._request_in_full(call)
        if request.is_sparse or not request.is_in_cwd or request.changes_settings:
            return False
        return request.is_remote or all(map(self._reach().is_open, request.paths))

    def question(self, real: ToolCall, masked: ToolCall, question_id: str) -> JSONObject:
        """What a person is shown. It may read the disk."""
        cwd = None if self.process.provider.is_remote else self.process.setup.cwd
        mask = self.process.scrubber.text
        changes = [shown_change(d, cwd, mask, replaces_all=real.replaces_all) for d in real.diffs]
        details = [text for _, text in changes]
        if _shows_files(real):
            details += map(mask, _search_warning(self._request_in_full(real), real))
        request = replace(self.request(masked), diffs=tuple(diff for diff, _ in changes))
        args = without_long_texts(request.args, masked.diffs)
        is_whole, request = args == request.args, replace(request, args=args)
        return approval_question(request, question_id, masked.plan, details, is_whole=is_whole)

    def lasting_key(self, call: ToolCall) -> str | None:
        """What an approval for the thread would cover, if anything. It reads the disk."""
        request, cwd = self._request_in_full(call), self.process.setup.cwd
        is_unclear = request.is_sparse or request.is_open_ended or call.identity is None
        if is_unclear or request.changes_settings or call.kind == "switch_mode":
            return None
        places = request.paths
        if not request.is_remote:  # a link may lead elsewhere by the next time
            if any(is_secret(place) for path in places for place in spellings(path, cwd)):
                return None
            places = tuple(
                sorted({str(real) for path in places for real in resolutions(path, cwd)})
            )
        call = in_any_folder(replace(call, paths=places), cwd)
        is_edit = request.kinds == {"edit"} and call.diffs
        covered = ["edit", call.paths] if is_edit else [call.name, call.identity]
        return digest([request.agent, covered])

    async def verdict(self, io: Effects, call: ToolCall, *, is_planning: bool) -> Verdict:
        if not is_planning:
            return await self._verdict(io, call)
        if changes_files(request := self.request(call)):
            return "deny"
        verdict = await self._verdict(io, call)
        return await io.offload(while_planning, verdict, request, self.process.setup.rules)

    async def writes_its_plan(self, io: Effects, call: ToolCall) -> bool:
        folder = self.process.provider.plan_folder(self.process.launch.env)
        if not (folder and call.paths and (call.kind, *call.other_kinds) == ("edit",)):
            return False
        return await io.offload(_are_plans, call.paths, folder, self.process.setup.cwd)

    async def _verdict(self, io: Effects, call: ToolCall) -> Verdict:
        policy = self.checked.values["permissions"]
        if not callable(policy):
            return policy
        try:
            # A judge's verdict on one request must never be replayed for another.
            with without_checkpoints():
                request = deepcopy(await io.offload(self._request_in_full, call))
                rules = self.process.setup.rules
                if isinstance(policy, PermissionPolicy) and policy.rules != rules:  # in a copy
                    word = await io.offload(replace(policy, rules=rules), request)
                else:
                    word = await self.checked.evaluate("permissions", io, request, self.runtime)
        except GraphInterrupt:
            # On resume, its answer would go to whichever request came first.
            raise ACPPermissionError(
                'The `permissions` function called interrupt(). Return "ask" instead.'
            ) from None
        try:
            return read_verdict(word, "What the `permissions` function returns")
        except ACPOptionError as error:
            raise ACPPermissionError(str(error)) from None

    def answer_stray(self, request: Request, updates: list[JSONObject]) -> None:
        """Decide a request that came between turns. With nobody to ask, "ask" denies."""
        reply, is_planning = None, self.process.setup.is_planning
        try:
            transcript = Transcript("stray", self.process.scrubber, self.process.provider.read_call)
            transcript.feed(updates)
            call_id, _ = transcript.note_request(as_object(request.params.get("toolCall")))
            call = transcript.real_call(call_id)
            if run_blocking(self.is_free(Blocking(), call)) and (reply := approval(request.params)):
                request.answer(reply)
                return
            if run_blocking(self.verdict(Blocking(), call, is_planning=is_planning)) == "allow":
                reply = approval(request.params)
            outcome = "allowed" if reply else "denied"
            logger.warning(
                "Outside a turn, the agent asked for %r. It was %s.",
                transcript.call(call_id).label,
                outcome,
            )
        except Exception:
            logger.exception("The policy failed on a request outside a turn, which was denied.")
        request.answer(reply or rejection(request.params))


def _are_plans(paths: Sequence[str], folder: str, cwd: str) -> bool:
    places = (Path(place) for path in paths for place in resolutions(path, cwd))
    return all(p.parent == Path(folder).resolve() and p.suffix == ".md" for p in places)


def _search_warning(request: PermissionRequest, call: ToolCall) -> list[str]:
    if request.is_open_ended:
        return ["The folder is too large to check for secret files."]
    files = request.paths[len(call.paths) :]
    heading = f"It may show the contents of what needs approval ({len(files):,} in all):"
    return [heading, *files[:_MOST_FILES_NAMED]] if files else []


def _shows_files(call: ToolCall) -> bool:
    # A read of a folder may show as much as a search of it.
    return _only_reads(call) and call.shows_contents


def _only_reads(call: ToolCall) -> bool:
    # An MCP server's word for what its tool does is not to be relied on.
    is_own = not call.name.startswith("mcp__") and not call.command
    return is_own and bool(call.paths) and {call.kind, *call.other_kinds} <= {"read", "search"}
