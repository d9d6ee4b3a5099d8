"""python -m finetune.adapt DIR --model MODEL --out OUT."""

import typer

from earmark.utils.console import run_cli
from finetune.cli import adapt_command

app = typer.Typer(add_completion=False)
app.command()(adapt_command)

if __name__ == "__main__":
    run_cli(app, "python -m finetune.adapt")
