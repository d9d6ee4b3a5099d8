"""`python -m demo`: the `earmark` command, for a checkout that is not installed."""

from demo.cli.main import main

main()
