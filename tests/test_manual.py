"""The examples in the README and the manual run, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import fitline
from fitline.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(python|console)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, str(page), "exec"), namespace)  # noqa: S102
            continue
        for line in re.findall(r"^\$ fitline (.*)", code, re.MULTILINE):
            result = CliRunner().invoke(main, shlex.split(line, comments=True), catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_lists_every_public_name_and_option():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    commands = [main.get_command(None, name) for name in main.list_commands(None)]
    options = {
        flag for command in commands for option in command.params for flag in option.opts if "--" in flag
    }
    expected = [*fitline.__all__, *(f"fitline {command.name}" for command in commands), *options]
    assert [name for name in expected if name not in reference] == []


@pytest.mark.parametrize("name", fitline.__all__)
def test_public_names_have_an_example(name):
    assert ">>>" in getattr(fitline, name).__doc__
