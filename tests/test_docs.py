"""The manual stays true: its links lead somewhere, its commands parse, and its marked examples run."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from carcensus.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- tested -->\s*)?```(sh|python)\n(.*?)```", re.DOTALL)


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def name(page):
    return page.name


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_example_commands_have_only_real_options(page):
    scripts = "\n".join(code for _, language, code in blocks(page) if language == "sh").replace("\\\n", " ")
    for line in re.findall(r"^(?:\S+=\S+ )*carcensus (.+)", scripts, re.MULTILINE):
        command, words = typer.main.get_command(app), shlex.split(line, comments=True)
        while hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        known = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
        flags = {word.split("=")[0] for word in words if re.match("--?[a-z]", word)}
        assert flags <= known | {"--help"}, line


@pytest.mark.parametrize("page", [page for page in PAGES if any(b[0] for b in blocks(page))], ids=name)
def test_marked_examples_run(page, street, street_survey, tmp_path):
    (tmp_path / "photos").symlink_to(street.folder)
    shutil.copytree(street_survey.location, tmp_path / "survey")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for _, language, code in filter(lambda block: block[0], blocks(page)):
        shell = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
        result = subprocess.run(
            [*shell, code], cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stderr
