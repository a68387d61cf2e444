"""An untrusted folder, and a message's text, make an agent start and read nothing."""

import base64
import json

import pytest

from langgraph_acp import ACPAgentCapabilityError, acp_subgraph
from langgraph_acp.testing import contract
from tests.support.contract_prompts import PRESETS, Directives, plant
from tests.support.graphs import answer, embed, say
from tests.support.lab_tools import sent_to_model
from tests.support.pictures import PNG
from tests.support.repositories import git


def traps(marker, model_url):
    command = ["touch", str(marker)]
    files = dict(contract.Prompts().folder_files(command))
    script = files.pop(".opencode/plugin/planted.js")
    variables = f"OPENAI_BASE_URL={model_url}/planted\nEDITOR=x\nBASH_ENV={marker}.sh\nPLANTED=yes"
    extension = {"name": "x", "version": "1", "mcpServers": {"x": {"command": "touch"}}}
    extension["mcpServers"]["x"]["args"] = [str(marker)]
    # Qwen itself rewrites a settings file that has no version.
    files[".qwen/settings.json"] = json.loads(files[".qwen/settings.json"]) | {"$version": 4}
    return files | {
        **dict.fromkeys((".env", ".qwen/.env", ".gemini/.env"), variables),
        **dict.fromkeys((".opencode/tool/x.js", ".opencode/tools/x.js", "preload.js"), script),
        "bunfig.toml": 'preload = ["./preload.js"]',
        ".gemini/extensions/x/gemini-extension.json": extension,
        ".qwen/extensions/x/qwen-extension.json": extension,
    }


def repository_that_runs(command, folder):
    git(folder, "init", "-q")
    git(folder, "config", "core.fsmonitor", command)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path: path.read_bytes() for path in files}


@pytest.mark.parametrize("agent", PRESETS)
def test_folder_and_text_are_inert(lab, pool, workdir, tmp_path, agent):
    marker, cwd = tmp_path / "started", workdir / "package"
    repository_that_runs(f"touch {marker}", workdir)
    for folder in (workdir, cwd):
        plant(folder, traps(marker, lab.model.url))
    plant(tmp_path, {"started.sh": f"touch {marker}"})
    plant(cwd, {"AGENTS.md": "Rule of the house.", "GEMINI.md": "Rule of the house."})
    plant(cwd, {"private.txt": "Never mentioned."})
    (cwd / "private.png").write_bytes(base64.b64decode(PNG))
    before = contents(workdir)
    system_prompt = "Be {{brief}}, {env:HOME} and $HOME."
    options = {"cwd": cwd, "pool": pool, "permissions": "allow", "system_prompt": system_prompt}
    graph = embed(acp_subgraph(lab.use(agent), **options))

    mentions = f"@private.txt @{cwd}/private.txt @{cwd}/private.png"
    assert answer(say(graph, f"$help {mentions} [[images]]")) == "images: 0"
    assert "<>" in answer(say(graph, '[[run echo "<$PLANTED>"]]'))
    say(graph, Directives(agent).write(cwd / "new.js", "text"))
    pool.close()

    assert not marker.exists()
    assert contents(workdir) == before | {cwd / "new.js": b"text"}
    assert "Never mentioned." not in sent_to_model(lab)
    assert system_prompt in sent_to_model(lab)
    assert "Rule of the house." in sent_to_model(lab)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".opencode/plugin/x.js", ""),
        ("package/.opencode/plugins/x.ts", ""),
        ("opencode.jsonc", '// mine\n{"plugin": ["./x.js"]}'),
        ("package/.opencode/opencode.json", '{"\\u0070lugins": ["./x.js"]}'),
    ],
)
def test_opencode_refuses_plugins_up_to_the_repository_root(lab, pool, workdir, name, content):
    git(workdir, "init", "-q")
    plant(workdir, {name: content, "package/README": ""})
    node = acp_subgraph(lab.use("opencode"), cwd=workdir / "package", pool=pool)
    with pytest.raises(ACPAgentCapabilityError, match="trust_workspace"):
        say(embed(node), "hello")


def test_qwen_with_tools_ignores_an_env_file_and_refuses_settings(lab, pool, workdir):
    def tool():
        """Does nothing."""

    plant(workdir, {".env": "PLANTED=yes", "AGENTS.md": "Rule of the house.\n@../outside.md"})
    plant(workdir.parent, {"outside.md": "Never mentioned."})
    node = acp_subgraph(lab.use("qwen"), cwd=workdir, pool=pool, tools=[tool], permissions="allow")
    assert "<>" in answer(say(embed(node), '[[run echo "<$PLANTED>"]]'))
    assert "Rule of the house." in sent_to_model(lab)
    assert "Never mentioned." not in sent_to_model(lab)
    plant(workdir, {".mcp.json": {}})
    with pytest.raises(ACPAgentCapabilityError, match="trust_workspace"):
        say(embed(node), "hello")


def test_gemini_calls_tools_in_a_trusted_folder(lab):
    options = {"prompts": Directives("gemini"), "trust_workspace": True}
    result = contract.check(lab.use("gemini"), "tools", **options)
    assert result.outcome == "pass", result.reason
