"""Every `python` block of the README and the docs runs, top to bottom, in one namespace a page."""

import ast
import asyncio
import inspect
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parent.parent


def snippets(page: Path) -> list[str]:
    """Each block, after as many blank lines as make tracebacks point at the page's own lines."""
    blocks = MarkdownIt().parse(page.read_text("utf-8"))
    return ["\n" * (block.map[0] + 1) + block.content for block in blocks if block.info.strip() == "python"]


def run_page(page: Path) -> None:
    namespace = {"__name__": "__main__"}
    with asyncio.Runner() as runner:
        for source in snippets(page):
            result = eval(compile(source, page, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), namespace)
            if inspect.iscoroutine(result):
                runner.run(result)


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if snippets(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page)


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
