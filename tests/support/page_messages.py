"""What a message on the page must not contain."""

import re

# A flag, a shell command, or a request for a terminal.
COMMAND_LINE_PATTERN = re.compile(
    r"(?<![\w-])--[a-z]{2}|`(earmark|hf|pip|uv|python) |python3? -m |\b(pip|uv pip) install\b"
    r"|\b(a|the|your) (terminal|command line|shell)\b"
)
