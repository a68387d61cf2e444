"""Asks the `permissions` option about a request, in a turn or between two."""

import logging
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.runtime import Runtime

from ...errors import ACPOptionError, ACPPermissionError
from ...protocol.permission_options import approval, rejection
from ...protocol.tool_calls import ToolCall
from ...protocol.transcript import Transcript
from ...protocol.values import JSONObject, as_object
from ...runtime.agent_process import AgentProcess
from ...runtime.turn import Request
from .. import internals
from ..effects import Blocking, Effects, run_blocking
from ..spec import Spec
from .policy import PermissionRequest, Verdict, read_verdict

logger = logging.getLogger("langgraph_acp")


@dataclass(frozen=True)
class Judge:
    spec: Spec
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
            agent=self.spec.agent_name,
            node=self.node,
        )

    async def verdict(self, io: Effects, call: ToolCall) -> Verdict:
        policy = self.spec.options["permissions"]
        if not callable(policy):
            return policy
        try:
            # A judge's verdict on one request must never be replayed for another.
            with internals.without_checkpoints():
                request = deepcopy(self.request(call))
                word = await self.spec.call("permissions", io, request, self.runtime)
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
        reply = None
        try:
            transcript = Transcript("stray", self.process.scrubber, self.process.provider.read_call)
            transcript.feed(updates)
            call_id, _ = transcript.note_request(as_object(request.params.get("toolCall")))
            call = transcript.call(call_id)
            if run_blocking(self.verdict(Blocking(), call)) == "allow":
                reply = approval(request.params)
            outcome = "allowed" if reply else "denied"
            logger.warning(
                "Outside a turn, the agent asked for %r. It was %s.", call.label, outcome
            )
        except Exception:
            logger.exception("The policy failed on a request outside a turn, which was denied.")
        request.answer(reply or rejection(request.params))
