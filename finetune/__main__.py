"""python -m finetune DIR... --model MODEL --out OUT."""

import typer

from earmark.utils.console import run_cli
from finetune.cli import finetune_command

app = typer.Typer(add_completion=False)
app.command()(finetune_command)

if __name__ == "__main__":
    run_cli(app, "python -m finetune")
