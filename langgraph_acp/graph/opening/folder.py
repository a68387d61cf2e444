"""Gives a turn its folder, if it has a `workspace`."""

from dataclasses import replace
from pathlib import PurePath

from ...agents.provider import SessionSetup
from ...errors import ACPSessionError
from ...permissions.path_globs import from_within
from ...permissions.policy import PermissionRule
from ...sessions.decision import Facts
from ...sessions.record import Record
from ...sessions.turn_state import TurnState
from ...workspace.kinds import PrivateCopy, checked_key
from ..files.branch import Known
from ..files.history import Wanted
from ..invocation.invocation import NodeRun
from ..portable.copy import Carrier, ledger_of_copies


async def enter_folder(
    node: NodeRun, turn: TurnState, setup: SessionSetup, facts: Facts
) -> tuple[SessionSetup, Facts]:
    """Take the folder for a prompt. In a copy, the setup and the facts become the copy's."""
    if "workspace" not in node.options:
        return setup, facts
    known, repeats = Known(), facts.standing == "repeated"
    if newest := facts.latest and facts.latest.files:
        known = Known({newest: facts.standing != "elsewhere"}, repeats, newest if repeats else None)
    if (path := await _take(node, turn, setup, known)) == setup.cwd:
        return setup, facts
    in_copy = await node.io.offload(_in_copy, setup, path)
    return in_copy, replace(facts, cwd=path, source=setup.cwd)


async def return_to_folder(node: NodeRun, turn: TurnState, record: Record) -> None:
    """Take the folder again for a live turn that has waited."""
    if record.files and "workspace" in node.options and not node.files.turn:
        node.files.scrubber = node.lease.process.scrubber
        known = Known({record.files: True}, repeats=True, continues=record.files)
        setup = replace(node.lease.process.setup, cwd=record.source or record.cwd)
        if await _take(node, turn, setup, known) != record.cwd:
            raise ACPSessionError(
                "Its private copy is not the one in which the turn began. Run the graph again."
            )


async def _take(node: NodeRun, turn: TurnState, setup: SessionSetup, known: Known) -> str:
    kind = node.options["workspace"]
    assert kind is not None
    key = kind.key if isinstance(kind, PrivateCopy) else None
    if callable(key):
        key = checked_key(await node.checked.evaluate("key", node.io, node.state(), node.runtime))
    wanted = Wanted(
        thread_id=node.invocation.thread_id or None,
        cwd=setup.cwd,
        kind=kind,
        key=None if key is None else str(key),
        turn_id=turn.id,
        session_key=turn.session_key if node.options["session"] == "reuse" else None,
        may_restart=node.options["on_lost"] == "restart",
        idle_seconds=node.invocation.pool.idle_timeout,
        sandbox=node.checked.sandbox_reference,
    )
    if node.options["portable"]:
        ledger = ledger_of_copies(node.run.saver, node.invocation.thread_id)
        carrier = Carrier(ledger, node.checked.name, node.checked.provider(), setup.secrets)
        wanted = replace(wanted, carrier=carrier)
    taken = await node.files.take(node.io, node.run, wanted, known)
    if taken.restored:
        node.announce({"type": "acp.files.restored", **taken.restored})
    return taken.path


def _in_copy(setup: SessionSetup, copy: str) -> SessionSetup:
    """What led into the original now leads into the copy. It may read the disk."""

    def moved_folder(folder: PurePath) -> str:
        is_copied = folder.is_relative_to(setup.cwd)
        return str(copy / folder.relative_to(setup.cwd) if is_copied else folder)

    def moved_rule(rule: PermissionRule) -> PermissionRule:
        globs: list[str] = []
        for glob in rule.listed("paths"):
            original, within = from_within(glob, setup.cwd)
            # The agent must not be let into the original, and must still be kept out of it.
            is_moved = rule.action == "allow" and PurePath(original).is_relative_to(setup.cwd)
            globs += within if is_moved else [original, *within]
        return replace(rule, paths=list(dict.fromkeys(globs))) if globs else rule

    others = tuple(moved_folder(PurePath(folder)) for folder in setup.additional_dirs)
    return replace(
        setup, cwd=copy, additional_dirs=others, rules=tuple(map(moved_rule, setup.rules))
    )
