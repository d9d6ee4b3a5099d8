"""Run `earmark ARGUMENT...`, and pause after the first call of a function until stdin is closed.

Usage: python -m tests.integration.storage.paused_command MODULE_OR_CLASS FUNCTION ARGUMENT...
"""

import sys
from pkgutil import resolve_name

from demo.cli.main import main

if __name__ == "__main__":
    owner = resolve_name(sys.argv.pop(1))
    function_name = sys.argv.pop(1)
    original_function = getattr(owner, function_name)

    def call_and_pause(*args, **kwargs):
        """Call the original function, report the pause on stdout, and wait."""
        result = original_function(*args, **kwargs)
        sys.stdout.write("paused\n")
        sys.stdout.flush()
        sys.stdin.read()
        return result

    setattr(owner, function_name, call_and_pause)
    main()
