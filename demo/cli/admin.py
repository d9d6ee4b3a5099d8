"""The commands for administering a deployment: `users`, `backup`, `restore` and `deploy`."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from demo.cli.options import open_workspace
from earmark.errors import EarmarkError
from earmark.utils.console import print_message, print_result

BUCKET_URL_PREFIX = "hf://buckets/"


def add_user_command(
    name: str,
    is_admin: Annotated[
        bool, typer.Option("--admin", help="Grant the admin role: import, export, delete and train.")
    ] = False,
) -> None:
    """Add an account, or reset its password and role. The password is prompted for, or read from stdin."""
    from annotate.accounts import save_account

    save_account(open_workspace(), name, _read_secret("Password", confirm=True), is_admin=is_admin)
    print_result(f"{name} is {'an admin' if is_admin else 'a reviewer'}.")


def reset_password_command(name: str) -> None:
    """Reset an account's password, end its sessions and revoke its API keys. Its role is kept."""
    from annotate.accounts import set_password

    set_password(open_workspace(), name, _read_secret("Password", confirm=True))
    print_result(f"Reset the password of {name}.")


def list_users_command() -> None:
    """List the accounts and their roles."""
    from annotate.accounts import list_accounts

    for account in list_accounts(open_workspace()):
        print_result(f"{account.name}\t{'admin' if account.is_admin else 'reviewer'}")


def remove_user_command(name: str) -> None:
    """Remove an account with its sessions and API keys. Its corrections are kept."""
    from annotate.accounts import delete_account

    delete_account(open_workspace(), name, allow_only_account=True)
    print_result(f"Removed {name}.")


def create_backup_command(target_directory: Annotated[Path, typer.Argument(metavar="DEST")]) -> None:
    """Back up the data to a directory, even while the app runs. Later backups there are incremental."""
    from earmark.settings import Settings
    from storage.backup import create_backup

    data_directory = Settings().data_directory
    if not data_directory.database_path.exists():
        raise EarmarkError(f"There is nothing to back up in {data_directory.root}. Is EARMARK_HOME right?")
    with closing(open_workspace(allow_read_only=True)) as workspace:
        result = create_backup(workspace.database, target_directory)
    for snapshot_path in result.repaired_files:
        print_message(f"The backup's copy of {snapshot_path} was missing or damaged, and has been repaired.")
    for message in result.errors:
        print_message(message)
    summary = (
        f"{target_directory}: {result.file_count} files, of which {result.copied_count} had to be copied."
    )
    if result.errors:
        raise EarmarkError(
            f"{summary} {len(result.errors)} file(s), listed above, could not be backed up intact."
        )
    print_result(summary)


def restore_command(
    source: Annotated[str, typer.Argument(help=f"A backup directory, or {BUCKET_URL_PREFIX}OWNER/NAME.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Move the existing data to a replaced-* directory.")
    ] = False,
    check: Annotated[bool, typer.Option("--check", help="Only verify a backup directory.")] = False,
) -> None:
    """Restore every intact file of a backup to the data directory, and list the others."""
    from annotate.recovery import list_recordings_without_audio
    from earmark.settings import Settings
    from storage.backup import restore_backup, verify_backup
    from storage.replication.bucket import Bucket

    if check:
        print_result(f"All {len(verify_backup(Path(source)))} files match their checksums.")
        return
    data_directory = Settings().data_directory
    if source.startswith(BUCKET_URL_PREFIX):
        bucket = Bucket(source.removeprefix(BUCKET_URL_PREFIX))
        if not bucket.restore_snapshot(data_directory, replace=replace):
            raise EarmarkError(f"{source} holds no Earmark data.")
        with closing(open_workspace()) as workspace:
            error_count = len(list_recordings_without_audio(workspace))  # the bucket client has logged them
    else:
        errors = restore_backup(Path(source), data_directory, replace=replace)
        for error in errors:
            print_message(error)
        error_count = len(errors)
    message = f"Restored to {data_directory.root}"
    message += f", with the {error_count} problem(s) listed above." if error_count else "."
    if replace:
        message += " The previous data is in its newest replaced-* directory."
    print_result(message)
    if error_count:
        raise typer.Exit(1)


def deploy_command(
    space_id: Annotated[str, typer.Argument(metavar="OWNER/NAME")],
    bucket: Annotated[
        str | None, typer.Option(help="The Storage Bucket that stores corrections. Prompts for a token.")
    ] = None,
    admins: Annotated[str | None, typer.Option(help="Comma-separated Hugging Face usernames.")] = None,
    reviewers: Annotated[str | None, typer.Option(help="Comma-separated Hugging Face usernames.")] = None,
    hardware: Annotated[str, typer.Option(help="The hardware of a new Space.")] = "zero-a10g",
) -> None:
    """Create or update a private Hugging Face Space from this clone."""
    from demo.spaces.deploy import deploy_space

    options = {"EARMARK_BUCKET": bucket, "EARMARK_ADMINS": admins, "EARMARK_REVIEWERS": reviewers}
    variables = {name: value for name, value in options.items() if value is not None}
    token = _read_secret("A token for the Space, with write access to the bucket") if bucket else None
    print_result(deploy_space(space_id, hardware, variables, token))


def _read_secret(prompt: str, confirm: bool = False) -> str:
    """Read from the terminal or stdin; an argument would show in the process list and the shell history."""
    if sys.stdin.isatty():
        return str(typer.prompt(prompt, hide_input=True, confirmation_prompt=confirm, err=True))
    return sys.stdin.readline().rstrip("\r\n")
