"""Which errors are worth a retry, and starts that need more than a command."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from langgraph_acp import ACPAuthError, ACPNode, ACPPromptError, StdioACPProvider

ERRORS = {
    "-32603 TypeError at index.js:521:7": False,
    "-32603 Unexpected token on line 503": False,
    "-32603 It cannot listen on port 500": False,
    "-32603 API Error: 400 at most 500 items": False,
    "-32003 Quota exceeded: 429": False,
    "429 You exceeded your current quota": False,
    "-32603 API Error: 429 Your credit balance is too low": False,
    "429 Quota exceeded for requests per minute": True,
    "-32603 API Error: 529": True,
    "-32603 last status: 429 Too Many Requests": True,
    "-32603 the proxy said 502 Bad Gateway": True,
    '-32603 {"details": "503 no healthy upstream"}': True,
    "503 unavailable": True,
    "-32004 busy": True,
}


def test_only_what_may_pass_is_retried(scripted, pool):
    def is_retried(error):
        with pytest.raises(ACPPromptError) as raised:
            ACPNode(scripted.provider, pool=pool).invoke(f"[[error {error}]]")
        return isinstance(raised.value, ConnectionError)

    assert {error: is_retried(error) for error in ERRORS} == ERRORS


def test_a_provider_names_the_method_to_authenticate_with(scripted, pool):
    def ask(**options):
        return ACPNode(scripted.provider_with(**options), pool=pool).invoke("[[say in]]").message

    scripted.configure(auth_methods=["api-key", "browser"], needs_auth=True)
    with pytest.raises(ACPAuthError, match=r"`auth_method`: \['api-key', 'browser'\]"):
        ask()
    with pytest.raises(ACPAuthError, match=r"no `auth_method` 'key'. Choose from \['api-key'"):
        ask(auth_method="key")
    assert ask(auth_method="api-key") == "in"
    assert [frame["params"] for frame in scripted.frames("authenticate")] == [
        {"methodId": "api-key"}
    ]


@dataclass(frozen=True, kw_only=True)
class FromNpm(StdioACPProvider):
    npm_package = "an-agent@1"


def test_one_start_fetches_the_program_while_the_others_wait(scripted, pool, tmp_path):
    npx, log = tmp_path / "bin" / "npx", tmp_path / "installs"
    npx.parent.mkdir()
    npx.write_text(
        "#!/bin/sh\n"
        f"if [ ! -e {log}.done ]; then echo >> {log}; /bin/sleep 0.5; : > {log}.done; fi\n"
        f"exec {shlex.join(scripted.command)}\n"
    )
    npx.chmod(0o755)
    provider = FromNpm(name="fetched", command=["an-agent"], env={"PATH": str(npx.parent)})
    with ThreadPoolExecutor() as threads:
        results = threads.map(ACPNode(provider, pool=pool).invoke, ["[[say here]]"] * 3)
        assert [result.message for result in results] == ["here"] * 3
    assert log.read_text() == "\n" and len(scripted.pids) == 3


OUT_OF_DESCRIPTORS = """
import json, resource, sys
from contextlib import contextmanager
from langgraph_acp import ACPError, ACPNode, ACPPool, StdioACPProvider

@contextmanager
def no_descriptors():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)

pool = ACPPool()
provider = StdioACPProvider(name="stubborn", command=sys.argv[1:])
ACPNode(provider, pool=pool, session="reuse").invoke("[[spawn]] [[say ok]]")
with no_descriptors():
    try:
        ACPNode(provider, pool=pool).invoke("hello")
    except ACPError as error:
        failure = [isinstance(error, ConnectionError), str(error)]
    pool.close()
print(json.dumps(failure), flush=True)
sys.stdin.read()
"""


def test_a_host_that_is_out_of_file_descriptors(scripted, host):
    scripted.configure(ignore_eof=True, ignore_sigterm=True)
    started = host(OUT_OF_DESCRIPTORS, *scripted.command)
    started.wait_for("[true, ")
    assert "Too many open files" in started.stdout
    assert scripted.children and scripted.alive() == []
