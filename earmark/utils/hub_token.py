"""The Hugging Face token that an admin saved, which takes precedence over the Hub client's own."""

from earmark.settings import DataDirectory, Settings
from earmark.utils.files import read_text, replace_atomically

_ENVIRONMENT_HINT = " (or set HF_TOKEN)"
TOKEN_HINT = f"add a Hugging Face token on the Models page{_ENVIRONMENT_HINT}"


def get_hub_token(data_directory: DataDirectory | None = None) -> str | None:
    """Return the saved token, or else that of HF_TOKEN or `hf auth login`.

    `data_directory` defaults to EARMARK_HOME.
    """
    from huggingface_hub import get_token

    return read_saved_token(data_directory or Settings().data_directory) or get_token()


def read_saved_token(data_directory: DataDirectory) -> str | None:
    """Return the token that is saved in `data_directory`, if there is one."""
    path = data_directory.hub_token_path
    return read_text(path).strip() if path.is_file() else None


def save_token(data_directory: DataDirectory, token: str) -> None:
    """Write `token` to a file that only its owner can read, and that no backup or bucket includes."""
    with replace_atomically(data_directory.hub_token_path) as temporary_path:
        temporary_path.touch(mode=0o600)
        temporary_path.write_text(token, encoding="utf-8")


def delete_saved_token(data_directory: DataDirectory) -> None:
    """Delete the token that is saved in `data_directory`, if there is one."""
    data_directory.hub_token_path.unlink(missing_ok=True)


def remove_environment_hint(message: str) -> str:
    """Return `message` without the part of TOKEN_HINT that the page's users cannot act on."""
    return message.replace(_ENVIRONMENT_HINT, "")
