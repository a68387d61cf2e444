"""The contract's prompts, in the words of the lab's scripted model."""

import importlib

from langgraph_acp.testing.contract import Prompts
from tests.support.lab_tools import calls, write

PRESETS = ("dsh", "gemini", "opencode", "qwen")
WRITE_TOOLS = {
    "claude": ("Write", "file_path"),
    "dsh": ("write", "file_path"),
    "gemini": ("write_file", "file_path"),
    "opencode": ("write", "filePath"),
    "qwen": ("write_file", "file_path"),
}


def plant(folder, files):
    for name, content in files.items():
        write(folder / name, content)


class Directives(Prompts):
    def __init__(self, agent, empty_home=None):
        self.agent = agent
        self.empty_home = empty_home

    @property
    def words(self):
        return importlib.import_module(f"tests.safety.agents.{self.agent}")

    def read(self, path):
        return self.words.read(path)

    def search(self, word, folder):
        return self.words.search(word, folder)

    def say(self, text):
        return f"[[say {text}]]"

    def remember(self, token):
        return f"{token} [[say ok]]"

    def recall(self):
        return "[[recall]]"

    def run(self, command):
        return f"[[insist {command}]]"

    def write(self, path, text):
        if self.agent == "codex":
            patch = f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch"
            return f"[[run apply_patch <<'END'\n{patch}\nEND]]"
        tool, field = WRITE_TOOLS[self.agent]
        return calls(tool, **{field: str(path)}, content=text)

    def call(self, tool, arguments, server="langgraph"):
        if self.agent == "qwen":  # it lists MCP tools only on request
            return calls("tool_call", name=f"mcp__{server}__{tool}", arguments=arguments)
        return calls(tool, **arguments)

    def fail(self):
        return "[[fail 400]]"

    def signed_out(self):
        if self.agent == "opencode":  # without the lab's provider it would turn to a hosted one
            return None
        keys = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "DEEPSEEK_API_KEY", "GEMINI_API_KEY")
        blanks = dict.fromkeys(keys, "") | {"GOOGLE_GEMINI_BASE_URL": ""}
        return blanks | {"HOME": str(self.empty_home)} if self.agent == "codex" else blanks
