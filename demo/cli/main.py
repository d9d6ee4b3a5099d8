"""The Typer application, and the `serve` command."""

from typing import Annotated

import typer

from demo.cli import admin, data, inference, languages, models, transcripts
from earmark.utils.console import run_cli
from finetune.cli import adapt_command, finetune_command


def serve_command(
    host: Annotated[
        str, typer.Option(help="Address to listen on. A non-loopback address requires accounts.")
    ] = "127.0.0.1",
    port: Annotated[int | None, typer.Option(help="Default: the first free port from 7860.")] = None,
    share: Annotated[
        bool, typer.Option("--share", help="Also create a public gradio.live link. Requires accounts.")
    ] = False,
) -> None:
    """Start the web server and open the app in a browser."""
    from demo.server.launch import create_app_context, launch_app
    from demo.ui.layout import build_page
    from earmark.settings import Settings

    context = create_app_context(Settings())
    launch_app(build_page(context), context, host, port, share)


app = typer.Typer(
    add_completion=False, help="Transcribe speech, correct the transcripts, and fine-tune on the corrections."
)
app.command("serve")(serve_command)
app.command("transcribe")(inference.transcribe_command)
app.command("models")(models.list_models_command)
app.command("languages")(languages.list_languages_command)
app.command("import")(data.import_command)
app.command("export")(data.export_command)
app.command("export-transcripts")(transcripts.export_transcripts_command)
app.command("finetune")(finetune_command)
app.command("adapt")(adapt_command)
app.command("glossary")(data.edit_glossary_command)
app.command("promote")(models.promote_command)
app.command("rollback")(models.roll_back_command)
app.command("push")(models.push_command)
app.command("evaluate")(inference.evaluate_command)
app.command("score")(inference.score_command)
app.command("status")(data.show_status_command)
app.command("backup")(admin.create_backup_command)
app.command("restore")(admin.restore_command)
app.command("deploy")(admin.deploy_command)

users_app = typer.Typer(help="Manage accounts. Once an account exists, everyone must log in.")
users_app.command("add")(admin.add_user_command)
users_app.command("reset")(admin.reset_password_command)
users_app.command("list")(admin.list_users_command)
users_app.command("remove")(admin.remove_user_command)
app.add_typer(users_app, name="users")


def main() -> None:
    """Run the `earmark` command and exit."""
    run_cli(app, "earmark")
