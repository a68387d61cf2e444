"""The manual's code runs, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from langgraph_acp.graph.options.keywords import ACPOptions

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(<!-- not run -->\s*)?^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
LINK = re.compile(r'(?:\]\(|<img src=")(?!https?:)([^)"#]*)#?([^)"]*)')
MENTION = re.compile(r"(docs/[\w-]+\.md)#?([\w-]*)")

# As a notebook would: one namespace, and `await` at the top level.
RUNNER = """
import ast, asyncio, inspect, sys

async def main():
    for source in BLOCKS:
        code = compile(source, "<block>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if inspect.isawaitable(result := eval(code, vars(sys.modules["__main__"]))):
            await result
    print("true")

asyncio.run(main())
"""


def runnable_blocks(page):
    return [code for is_skipped, code in BLOCK.findall(page.read_text()) if not is_skipped]


@pytest.mark.parametrize("page", [*filter(runnable_blocks, PAGES)], ids=lambda page: page.name)
def test_the_code_runs(page, host, workdir, tmp_path, monkeypatch, request):
    if page.name == "sandboxes.md":
        request.getfixturevalue("bubblewrap")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))  # for snapshots
    reader = host(f"BLOCKS = {runnable_blocks(page)!r}\n{RUNNER}", cwd=workdir)
    reader.send("y")  # for a block that asks
    assert reader.result() is True


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def exists(target, anchor):
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
    return anchor in {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_links_lead_to_files_and_headings():
    broken = [
        (page.name, path, anchor)
        for page in PAGES
        for path, anchor in LINK.findall(prose(page))
        if not exists(page.parent / path if path else page, anchor)
    ]
    assert broken == []


def test_links_in_the_code_lead_to_pages_and_headings():
    folders = ("langgraph_acp", "examples", "benchmarks")
    sources = [source for folder in folders for source in (ROOT / folder).rglob("*.py")]
    links = {link for source in sources for link in MENTION.findall(source.read_text())}
    assert links
    assert [(path, anchor) for path, anchor in links if not exists(ROOT / path, anchor)] == []


def test_the_readme_lists_every_page():
    manual = prose(ROOT / "README.md").partition("## Manual")[2]
    assert set(ROOT.glob("docs/*.md")) <= {ROOT / path for path, _ in LINK.findall(manual)}


def test_the_reference_has_every_option():
    first_cells = re.findall(r"^\|([^|]*)\|", (ROOT / "docs/options.md").read_text(), re.MULTILINE)
    assert set(ACPOptions.__annotations__) <= set(re.findall(r"`(\w+)`", "".join(first_cells)))
