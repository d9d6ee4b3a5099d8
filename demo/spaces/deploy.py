"""Creating or updating a Hugging Face Space from this repository."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import HfApi, SpaceHardware
from huggingface_hub.errors import HfHubHTTPError

from earmark.checkpoints.upload import translate_upload_errors
from earmark.errors import EarmarkError
from earmark.utils.hub_client import configure_hub

REPOSITORY_ROOT = Path(__file__).parents[2]
PACKAGES = ("annotate", "demo", "earmark", "finetune", "storage")
# An allow-list, so that no recording or token in the working tree is uploaded.
UPLOAD_PATTERNS = [
    "app.py",
    "requirements.txt",
    "README.md",
    "LICENSE",
    "docs/*.md",
    "docs/recording-page.png",
    "docs/side-by-side.png",
    "demo/static/*",
    "earmark/example.flac",
    "earmark/checkpoints/catalogue.toml",
    "finetune/configs/*.toml",
    *(f"{package}/*.py" for package in PACKAGES),
]


def deploy_space(space_id: str, hardware: str, variables: Mapping[str, str], token: str | None) -> str:
    """Create or update the Space and any bucket in `variables`, both private; return the Space's URL.

    `token` is stored as the Space's HF_TOKEN secret. `hardware` applies only to a new Space.
    """
    if not (REPOSITORY_ROOT / "app.py").is_file():
        raise EarmarkError("A Space is made from a clone of Earmark. Run `python -m demo deploy` in one.")
    if hardware not in list(SpaceHardware):
        raise EarmarkError(
            f"{hardware} is not a Space hardware type. Use one such as zero-a10g or cpu-basic."
        )
    configure_hub()
    api = HfApi()
    with translate_upload_errors(space_id), _report_refusal(space_id):
        if bucket_name := variables.get("EARMARK_BUCKET"):
            api.create_bucket(bucket_name, private=True, exist_ok=True)
        url = api.create_repo(
            space_id,
            repo_type="space",
            private=True,
            exist_ok=True,
            space_sdk="gradio",
            space_hardware=SpaceHardware(hardware),
        )
        if token:
            api.add_space_secret(url.repo_id, "HF_TOKEN", token)
        for name, value in variables.items():
            api.add_space_variable(url.repo_id, name, value)
        api.upload_folder(
            repo_id=url.repo_id,
            repo_type="space",
            folder_path=REPOSITORY_ROOT,
            allow_patterns=UPLOAD_PATTERNS,
            delete_patterns=[f"{package}/*" for package in PACKAGES],
        )
    return str(url)


@contextmanager
def _report_refusal(space_id: str) -> Iterator[None]:
    """Raise EarmarkError with the Hub's reason, which is often an account limit and not the token."""
    try:
        yield
    except HfHubHTTPError as error:
        if not error.server_message:
            raise
        status = error.response.status_code
        raise EarmarkError(
            f"The Hub refused to deploy {space_id} (HTTP {status}): {error.server_message}"
        ) from error
