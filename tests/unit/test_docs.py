"""Checks the documentation against the program and against itself."""

import re

import pytest

from tests.support.command_help import COMMANDS_PAGE_PATH, render_commands_page
from tests.support.server import REPOSITORY_ROOT

PAGE_PATHS = sorted([*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/**/*.md")])
RELATIVE_LINK_PATTERN = re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")


def list_anchors(page_path):
    headings = re.findall(r"^#+ (.*)", page_path.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_commands_page_matches_the_help_output():
    page_text = COMMANDS_PAGE_PATH.read_text("utf-8")
    assert "earmark users add NAME" in page_text
    assert page_text == render_commands_page(), "Run `python -m tests.support.command_help`."


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda path: path.name)
def test_page_has_closed_code_blocks_and_valid_links(page_path):
    page_text = page_path.read_text("utf-8")
    assert page_text.count("```") % 2 == 0
    for file_name, anchor in RELATIVE_LINK_PATTERN.findall(page_text):
        target_path = page_path.parent / file_name if file_name else page_path
        assert target_path.exists()
        if anchor:
            assert anchor in list_anchors(target_path)
