"""The files that `earmark deploy` uploads, and its errors."""

import re

from huggingface_hub import constants
from huggingface_hub.utils import filter_repo_objects

from demo.spaces.deploy import PACKAGES, REPOSITORY_ROOT, UPLOAD_PATTERNS
from tests.support.mocks.fake_space import FakeSpaceHub


def test_upload_patterns_cover_runtime_files():
    package_files = {
        path.relative_to(REPOSITORY_ROOT).as_posix()
        for package in PACKAGES
        for path in (REPOSITORY_ROOT / package).rglob("*")
        if path.is_file() and path.suffix != ".pyc" and not path.name.startswith(".")
    }
    uploaded_files = set(filter_repo_objects(package_files, allow_patterns=UPLOAD_PATTERNS))
    assert package_files - uploaded_files == {"earmark/py.typed", "storage/migrations/script.py.mako"}


def test_upload_patterns_cover_readme_images():
    image_paths = re.findall(r"!\[.*?\]\((.*?)\)", (REPOSITORY_ROOT / "README.md").read_text("utf-8"))
    assert image_paths
    assert list(filter_repo_objects(image_paths, allow_patterns=UPLOAD_PATTERNS)) == image_paths


def test_refused_deploy_reports_reason_of_hub(run_cli, tmp_path, monkeypatch):
    with FakeSpaceHub(tmp_path / "hub") as hub:
        hub.space_refusal = "This account may host only two ZeroGPU Spaces."
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setenv("HF_TOKEN", "a valid token")
        result = run_cli("deploy", "owner/earmark")
        hub.shutdown()
    assert result.exit_code == 1
    assert result.stderr.strip().endswith(f"owner/earmark (HTTP 402): {hub.space_refusal}")
