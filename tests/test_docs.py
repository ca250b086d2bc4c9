"""Every `python` block of the README and the docs runs, top to bottom, in one namespace a page, and passes mypy.

Every link between the pages leads to a file, and to a heading of that file if it names one.
"""

import ast
import asyncio
import inspect
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from fastapi.testclient import TestClient
from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parent.parent


def snippets(page: Path) -> list[str]:
    """Each block, after as many blank lines as make tracebacks point at the page's own lines."""
    blocks = MarkdownIt().parse(page.read_text("utf-8"))
    return ["\n" * (block.map[0] + 1) + block.content for block in blocks if block.info.strip() == "python"]


def run_page(page: Path) -> dict:
    namespace = {"__name__": "__main__"}
    with asyncio.Runner() as runner:
        for source in snippets(page):
            result = eval(compile(source, page, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), namespace)
            if inspect.iscoroutine(result):
                runner.run(result)
    return namespace


def as_module(page: Path) -> str:
    """The page's blocks as the body of one coroutine, so that they may await, each on the line that it has there."""
    lines = {
        number: line for source in snippets(page) for number, line in enumerate(source.split("\n")) if line.strip()
    }
    return "async def page() -> None:" + "".join(
        f"\n    {lines.get(number, '')}" for number in range(1, max(lines) + 1)
    )


def anchors(page: Path) -> set[str]:
    """The names that GitHub gives to the page's headings."""
    tokens = MarkdownIt().parse(page.read_text("utf-8"))
    headings = [text.content for start, text in pairwise(tokens) if start.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(page: Path) -> list[str]:
    inline = [child for token in MarkdownIt().parse(page.read_text("utf-8")) for child in token.children or ()]
    broken = []
    for link in filter(None, (token.attrGet("href") or token.attrGet("src") for token in inline)):
        url = urlsplit(link)
        target = page.parent / (url.path or page.name)
        if not url.scheme and (not target.exists() or (url.fragment and url.fragment not in anchors(target))):
            broken.append(link)
    return broken


MANUAL = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in MANUAL if page.name != "CONTRIBUTING.md" and snippets(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page)


def test_the_readmes_backend_answers():
    body = {"messages": [{"role": "user", "content": "Hi"}]}
    with TestClient(run_page(ROOT / "README.md")["app"]) as client:
        whole, streamed, refused = (
            client.post("/v1/chat/completions", json=body | fields) for fields in ({}, {"stream": True}, {"n": 2})
        )
    assert whole.json()["choices"][0]["message"]["content"] == "Hello!"
    assert "Hello" in streamed.text and streamed.text.endswith("data: [DONE]\n\n")
    assert (refused.status_code, refused.json()["error"]["param"]) == (400, "n")


def test_a_wrong_snippet_fails_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nimport asyncio\nx = await asyncio.sleep(0, 1)\n```\n"
        "```py\nx = 2\n```\n"
        "```python\nassert x == 2\n```\n"
    )
    with pytest.raises(AssertionError) as failure:
        run_page(page)
    assert failure.traceback[-1].lineno + 1 == 9


@pytest.mark.heavy  # mypy reads PyTorch's and transformers' types, which takes a minute without its cache.
def test_snippets_pass_mypy(tmp_path):
    # One wrong page joins the others, to show that the run sees the package's types and reports a page's own lines.
    wrong = tmp_path / "wrong.md"
    wrong.write_text("```python\nfrom streamtok import Tokenizer\n```\n```python\nTokenizer.builtin().encode(1)\n```\n")
    modules = {tmp_path / f"page_{page.stem}.py": page for page in [*PAGES, wrong]}
    for module, page in modules.items():
        module.write_text(as_module(page), "utf-8")

    # This shares its settings and its cache with `make lint`, which judges the package's own files.
    result = subprocess.run([sys.executable, "-m", "mypy", *modules], cwd=ROOT, capture_output=True, text=True)
    assert re.findall(r"(page_\w+\.py:\d+): error", result.stdout) == ["page_wrong.py:5"], result.stdout + result.stderr


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_a_broken_link_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `a.b` call\n[1](#the-ab-call) [2](page.md#gone) ![3](gone.png) [4](https://example.com/a)\n")
    assert broken_links(page) == ["page.md#gone", "gone.png"]
