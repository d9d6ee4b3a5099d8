"""No text that can reach the page cites a flag or a command. Such advice belongs in `cli_hint`."""

import ast
import re

import pytest
from praatio import textgrid

from annotate.ingestion.uploads import discover_uploads
from demo.api.rpc import format_error
from earmark.errors import EarmarkError, format_cli_error
from tests.support.factories import write_noise
from tests.support.page_messages import COMMAND_LINE_PATTERN
from tests.support.server import REPOSITORY_ROOT

PACKAGES = ("annotate", "demo", "earmark", "finetune", "storage")
# The server never shows the text of these.
COMMAND_LINE_PATHS = (
    "demo/cli/",
    "demo/api/codegen.py",
    "finetune/cli.py",
    "finetune/__main__.py",
    "finetune/adapt/__main__.py",
    "demo/server/launch.py",
    "demo/spaces/deploy.py",
    "earmark/checkpoints/upload.py",
    "earmark/evaluation/pairing.py",
    "earmark/evaluation/predictions.py",
    "storage/snapshot.py",
    # These hold shell syntax, and no message cites it.
    "annotate/training/remote/job_input.py",
    "earmark/formats/kaldi.py",
    # `discover_uploads` rewords their hints, which a test below checks.
    "earmark/formats/table_reader.py",
    "earmark/formats/tiers.py",
)
# One argument of a subprocess, as opposed to a sentence.
ARGUMENT_PATTERN = re.compile(r"--[\w-]+=?")
COMMENT_PATTERN = re.compile(r"/\*.*?\*/|(?<!:)//[^\n]*|<!--.*?-->", re.DOTALL)


def iter_message_literals(node):
    """Yield the string literals under `node`, except docstrings and the values of `cli_hint`."""
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    if is_docstring or (isinstance(node, ast.keyword) and node.arg == "cli_hint"):
        return
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node
    for child in ast.iter_child_nodes(node):
        yield from iter_message_literals(child)


def find_citations(source):
    return [
        f"{literal.lineno}: {literal.value}"
        for literal in iter_message_literals(ast.parse(source))
        if COMMAND_LINE_PATTERN.search(literal.value) and not ARGUMENT_PATTERN.fullmatch(literal.value)
    ]


@pytest.mark.parametrize("text", ["Give --language.", "Run `hf auth login`.", "Open a terminal."])
def test_citation_is_found_in_message_but_not_in_hint(text):
    assert find_citations(f"raise EarmarkError(f'{{name}} is wrong. {text}')")
    assert not find_citations(f"raise EarmarkError('It is wrong.', cli_hint='{text}')")


def test_python_messages_cite_no_flag_or_command():
    citations = []
    for package in PACKAGES:
        for path in (REPOSITORY_ROOT / package).rglob("*.py"):
            name = path.relative_to(REPOSITORY_ROOT).as_posix()
            if not name.startswith(COMMAND_LINE_PATHS):
                citations += [f"{name}:{item}" for item in find_citations(path.read_text(encoding="utf-8"))]
    assert not citations, "\n".join(citations)


def test_templates_and_scripts_cite_no_flag_or_command():
    static_directory = REPOSITORY_ROOT / "demo/static"
    for path in [*static_directory.glob("html/*.html"), *static_directory.rglob("*.js")]:
        code = COMMENT_PATTERN.sub("", path.read_text(encoding="utf-8"))
        code = re.sub(r"""["'(]--[\w-]+["')]""", "", code)  # a CSS custom property
        assert not COMMAND_LINE_PATTERN.search(code), path


def test_reader_hints_are_reworded_for_uploads(tmp_path):
    write_noise(tmp_path / "a.wav", seconds=1, seed=0)
    (tmp_path / "a.csv").write_text("path,first,second\na.wav,one,two\n")
    write_noise(tmp_path / "b.wav", seconds=1, seed=1)
    grid = textgrid.Textgrid()
    for tier_name in ("first", "second"):
        grid.addTier(textgrid.IntervalTier(tier_name, [(0, 1, "text")], 0, 1))
    grid.save(str(tmp_path / "b.TextGrid"), "long_textgrid", includeBlankSpaces=False)
    for tiers in (["first"], ["missing"]):
        result = discover_uploads(tmp_path, tiers=tiers)
        messages = " ".join([*result.errors, *result.warnings])
        assert "text column" in messages
        assert "choose the tiers" in messages
        assert not COMMAND_LINE_PATTERN.search(messages)


def test_only_command_line_prints_hint():
    error = EarmarkError("It is wrong.", cli_hint="Pass --language.")
    assert format_error(error) == "It is wrong."
    assert format_cli_error(error) == "It is wrong. Pass --language."
