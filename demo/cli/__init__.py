"""The `earmark` command. Commands import their dependencies lazily, so that `--help` starts quickly."""
