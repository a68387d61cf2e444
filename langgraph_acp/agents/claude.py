"""Claude, through its ACP adapter. Once set to ask, it still reads files in `cwd` unasked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..protocol.values import JSONObject, as_text, dig
from .instructions import read_instructions
from .provider import ZERO_WIDTH_SPACE, Ending, Launch, SessionSetup
from .stdio_provider import StdioACPProvider

# An `ask` rule overrides the user's own allow rules.
_ASKS = ["Bash", "Edit", "Write", "NotebookEdit", "WebFetch"]
_A_DAY_IN_MS = "86400000"


@dataclass(frozen=True, kw_only=True)
class Claude(StdioACPProvider):
    name: str = "claude"
    command: Sequence[str] = ("claude-agent-acp",)
    inherit_env: Sequence[str] = ("ANTHROPIC_*", "CLAUDE_CODE_*", "CLAUDE_CONFIG_DIR")

    npm_package = "@agentclientprotocol/claude-agent-acp@0.117.1"
    sign_in = "Set ANTHROPIC_API_KEY, or run `claude` once and sign in with /login."
    asking_modes = ("default", "plan")

    def launch(self, setup: SessionSetup) -> Launch:
        launch = super().launch(setup)
        options: JSONObject = {
            "settings": {"permissions": {"ask": _ASKS}},
            "verbatimPrompts": _is_verbatim(setup),
            # Else a kill soon after a turn loses the session.
            "env": {"CLAUDE_CODE_EAGER_FLUSH": "1"},
        }
        if not setup.trust_workspace:
            # Shut out the folder's settings, then bring back its CLAUDE.md alone.
            options |= {"settingSources": ["user"], "additionalDirectories": [setup.cwd]}
            options["env"]["CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"] = "1"
        patience = dict.fromkeys(
            ("MCP_TOOL_TIMEOUT", "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT"), _A_DAY_IN_MS
        )
        return replace(
            launch,
            env={**patience, **launch.env},
            instructions=None
            if setup.trust_workspace
            else read_instructions(setup.cwd, "AGENTS.md"),
            session_params={
                "configOptions": [{"configId": "mode", "value": "default"}],
                "_meta": {"claudeCode": {"options": options}},
            },
        )

    def as_text(self, text: str, setup: SessionSetup) -> str:
        if not _is_verbatim(setup):
            text = re.sub(r"(?<![\w.])@", f"{ZERO_WIDTH_SPACE}@", text)
        return super().as_text(text, setup)

    def read_ending(self, result: JSONObject, annotated: Sequence[JSONObject], text: str) -> Ending:
        models = [as_text(dig(update, "_meta", "_claude/model")) for update in annotated]
        model = next(filter(None, reversed(models)), None)
        return replace(super().read_ending(result, annotated, text), model=model)


def _is_verbatim(setup: SessionSetup) -> bool:
    """Whether to switch off commands and `@path`, which sends any file to the model unasked."""
    return not re.search(r"\A\s*/|(?<!\S)@", setup.authors_prompt or "")
