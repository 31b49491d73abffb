"""The manual's examples work, and its lists match the code."""

import inspect
import re
from pathlib import Path
from textwrap import dedent

import pytest
import typer

import shapeprior as sp
from shapeprior.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^ *```python\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
COMMANDS = typer.main.get_command(app).commands


def found_in(page, pattern):
    return re.findall(pattern, (ROOT / page).read_text(encoding="utf-8"), re.MULTILINE)


def run_blocks(page):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # Blank lines in front make a traceback point at the page's own line.
        code = "\n" * text.count("\n", 0, block.start(1)) + dedent(block[1])
        exec(compile(code, str(page), "exec"), namespace)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_blocks(page)


def test_blocks_share_names_and_a_broken_one_fails(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 0\n```\n```sh\nls -l\n```\n```python\n1 / x\n```\n")
    with pytest.raises(ZeroDivisionError):
        run_blocks(page)


def test_the_shell_examples_use_real_commands_and_flags():
    pattern = r"^(?:uv run )?shapeprior ([a-z]+)( [^#\n]*)?(?:#.*)?$"
    examples = [(page, *found) for page in PAGES for found in found_in(page, pattern)]
    # A sentence may start with "shapeprior" too, but has no flags.
    examples = [example for example in examples if example[1] in COMMANDS or " -" in example[2]]
    assert len(examples) > len(COMMANDS)
    for page, command, arguments in examples:
        known = {flag for p in COMMANDS[command].params for flag in p.opts + p.secondary_opts}
        assert set(re.findall(r" (--?[a-z][a-z-]*)", arguments)) <= known, page.name


def test_every_public_signature_can_be_shown():
    """A name that only type checkers import needs `from __future__ import annotations`."""
    named = [getattr(sp, name) for name in sp.__all__]
    methods = [
        method
        for kind in filter(inspect.isclass, named)
        for _, method in inspect.getmembers(kind, inspect.isfunction)
    ]
    assert sp.Result.plot in methods
    for function in *filter(inspect.isfunction, named), *methods:
        assert str(inspect.signature(function)).startswith("(")


def test_every_command_name_package_and_page_is_listed():
    assert set(found_in("docs/index.md", r"^\| \[?`([a-z]+)`")) == set(COMMANDS)
    assert set(found_in("docs/api.md", r"^::: shapeprior\.(\w+)$")) == set(sp.__all__)
    packages = {file.parent.name for file in ROOT.glob("src/shapeprior/*/__init__.py")}
    rows = found_in("docs/architecture.md", r"^\| \d \| `(\w+)` .* `([\w.]+)` \|$")
    assert {package for package, _ in rows} == packages
    assert all((ROOT / "src/shapeprior" / package / file).is_file() for package, file in rows)
    assert {page.name for page in PAGES[1:]} <= set(found_in("README.md", r"\(docs/(\w+\.md)"))
