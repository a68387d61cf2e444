"""The manual's code runs, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from langgraph_acp import ACPOptions

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(<!-- not run -->\s*)?^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)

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
def test_the_code_runs(page, host, workdir):
    reader = host(f"BLOCKS = {runnable_blocks(page)!r}\n{RUNNER}", cwd=workdir)
    reader.send("y")  # for a block that asks
    assert reader.result() is True


def test_links_lead_to_files_and_headings():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in PAGES:
        prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, path, anchor))
    assert broken == []


def test_the_reference_has_every_option():
    first_cells = re.findall(r"^\|([^|]*)\|", (ROOT / "docs/options.md").read_text(), re.MULTILINE)
    assert set(ACPOptions.__annotations__) <= set(re.findall(r"`(\w+)`", "".join(first_cells)))
