"""Replaces `uv run` in a mock Job: it uses this environment, if that has the requested versions."""

import argparse
import os
import sys
from importlib.metadata import version
from pathlib import Path

parser = argparse.ArgumentParser(prog="uv run")
parser.add_argument("--no-project", action="store_true", required=True)
parser.add_argument("--python", required=True, choices=["{}.{}".format(*sys.version_info)])
parser.add_argument("--with-requirements", required=True, type=Path)
parser.add_argument("program", choices=["python"])
parser.add_argument("arguments", nargs=argparse.REMAINDER)

if __name__ == "__main__":
    assert sys.argv[1] == "run"
    options = parser.parse_args(sys.argv[2:])
    for requirement in options.with_requirements.read_text().splitlines():
        name, pinned_version = requirement.split("==")
        assert version(name).partition("+")[0] == pinned_version, requirement
    os.execv(sys.executable, [sys.executable, *options.arguments])
