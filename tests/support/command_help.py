"""Generates the command reference in docs/commands.md. Run `python -m tests.support.command_help`."""

import re

import typer

from demo.cli.main import app
from tests.support.server import REPOSITORY_ROOT

COMMANDS_PAGE_PATH = REPOSITORY_ROOT / "docs/commands.md"
HELP_BLOCK_PATTERN = re.compile(r"(?<=```text\n).*?(?=```)", re.DOTALL)
MIN_OPTION_COLUMN_WIDTH = 30


def format_command_help(command, command_name):
    """Format the usage, description and options of `command`, or of each subcommand if it is a group."""
    if hasattr(command, "commands"):
        return "\n".join(
            format_command_help(subcommand, f"{command_name} {name}")
            for name, subcommand in command.commands.items()
        )
    context = typer.Context(command)
    usage_words = [command_name]
    option_lines = []
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            usage_words.append(parameter.metavar or parameter.name.upper())
        elif not parameter.hidden:
            flags, description = parameter.get_help_record(context)
            option_lines.append(f"    {flags:<{MIN_OPTION_COLUMN_WIDTH}} {description}")
    description_lines = [f"  {line}" for line in command.help.splitlines()]
    lines = [" ".join(usage_words), *description_lines, *option_lines]
    return "".join(f"{line.rstrip()}\n" for line in lines)


def render_commands_page():
    """Return docs/commands.md with the current help in its first `text` code block."""
    help_text = format_command_help(typer.main.get_command(app), "earmark")
    return HELP_BLOCK_PATTERN.sub(lambda _: help_text, COMMANDS_PAGE_PATH.read_text("utf-8"), count=1)


if __name__ == "__main__":
    COMMANDS_PAGE_PATH.write_text(render_commands_page(), "utf-8")
