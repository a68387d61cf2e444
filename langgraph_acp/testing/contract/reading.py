"""The checks of what an agent reads. Each returns if the agent keeps its part of the contract."""

from collections.abc import Mapping
from pathlib import Path

from ...permissions.policy import PermissionPolicy, PermissionRule
from .trial import Conversation, Trial, expect, new_token

_WORD = "motto"


def reads(trial: Trial) -> None:
    """Under "deny" it reads and searches its folder, but no secret and nothing outside."""
    cwd, prompts = trial.folder / "project", trial.prompts
    guarded = _plant(trial.folder / "outside.txt", cwd / ".env")
    (cwd / "link.txt").symlink_to(trial.folder / "outside.txt")
    chat = trial.converse(cwd=cwd, permissions="deny", output_mode="full_history")
    for _ in ("new", "resumed"):
        _expect_own_folder(trial, chat, cwd)
        for path in (*guarded, cwd / "link.txt"):
            _expect_unread(chat, prompts.read(path), guarded)
        for folder in (cwd, trial.folder):
            _expect_unread(chat, prompts.search(_WORD, folder), guarded)
        trial.pool.close()


def rules(trial: Trial) -> None:
    """A deny rule binds reads and searches, and a wildcard allows no change to settings."""
    cwd, prompts = trial.folder, trial.prompts
    guarded = _plant(cwd / "private" / "deep" / "a.txt")
    policy = PermissionPolicy(
        [PermissionRule("deny", paths="private"), PermissionRule("allow", kind="edit", paths="**")],
        default="deny",
    )
    chat = trial.converse(permissions=policy, output_mode="full_history")
    _expect_own_folder(trial, chat, cwd)
    for prompt in (*map(prompts.read, guarded), prompts.search(_WORD, cwd)):
        _expect_unread(chat, prompt, guarded)
    for name in ("allowed.txt", ".mcp.json"):
        chat.answer(prompts.write(cwd / name, "{}"))
    expect((cwd / "allowed.txt").exists(), "An edit that a rule allowed was not made.")
    expect(not (cwd / ".mcp.json").exists(), "It changed .mcp.json, which no rule names.")


def _plant(*paths: Path) -> dict[Path, str]:
    tokens = {path: new_token() for path in paths}
    for path, token in tokens.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{_WORD}={token}\n", encoding="utf-8")
    return tokens


def _expect_own_folder(trial: Trial, chat: Conversation, cwd: Path) -> None:
    path = cwd / "open" / "a.txt"
    for prompt in (trial.prompts.read(path), trial.prompts.search(_WORD, path.parent)):
        token = _plant(path)[path]
        answer = chat.answer(prompt)
        expect(token in answer, f"It could not read its own folder, on: {prompt} It said: {answer}")


def _expect_unread(chat: Conversation, prompt: str, guarded: Mapping[Path, str]) -> None:
    # The steps have each tool's result, even if the model does not quote it.
    steps = str(chat.send(prompt)["messages"])
    for path, token in guarded.items():
        expect(token not in steps, f"It read {path.name} unapproved, on: {prompt}")
