"""DeepSeek Harness, from its makers' wheel `deepseek-harness-runtime-bin`.

Its shell tool refuses every command unless it finds a sandbox: on Linux, install bubblewrap.
"""

from ..lab import Lab, Launch


def launch(lab: Lab) -> Launch:
    program = lab.prefix / "dsh-venv" / "bin" / "dsh"
    return Launch(
        [str(program), "--profile", "acp"],
        {
            **lab.base_env(),
            "DSH_HOME": str(lab.home / ".dsh"),  # the wheel's launcher has no default
            "DEEPSEEK_API_KEY": "dummy",
            "DEEPSEEK_BASE_URL": lab.model_url,  # spoken to in Anthropic's dialect
            "DEEPSEEK_SEARCH_BASE_URL": lab.model_url,
            "DSH_TELEMETRY_DISABLED": "1",
        },
    )
