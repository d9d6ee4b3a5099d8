"""Downloads, deletion, the Hub's status and the token, against a mock Hub that announces Xet storage."""

import os

import pytest
from huggingface_hub import constants

from annotate.models.deletion import delete_model
from annotate.models.overview import describe_model
from earmark.checkpoints.download import download_checkpoint, find_cached_checkpoint
from earmark.checkpoints.hub_status import ModelAccess, fetch_account_name
from earmark.errors import EarmarkError, ModelError
from earmark.utils.hub_token import get_hub_token, save_token
from storage.backup import create_backup
from storage.snapshot import is_snapshot_path
from tests.support.mocks.fake_hub import AUTHORIZED_TOKEN, redirect_hub
from tests.support.mocks.fake_model_hub import FakeModelHub
from tests.support.polling import wait_until

MODEL_NAMES = ("uzbek-600m", "uzbek-220m")  # two checkpoints of one repository
WEIGHTS_BYTES = 20_000_000


@pytest.fixture
def hub(catalog, tmp_path, monkeypatch):
    with FakeModelHub() as hub:
        for spec in map(catalog.resolve_model, MODEL_NAMES):
            path = tmp_path / spec.name
            path.touch()
            os.truncate(path, WEIGHTS_BYTES)
            hub.repositories.setdefault(spec.source, {})[spec.file] = path
        redirect_hub(hub, monkeypatch, tmp_path / "cache")
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
        yield hub
        hub.shutdown()


def test_native_download_failure_is_a_model_error(hub, catalog, monkeypatch):
    def raise_native_error(*_args, **_kwargs):
        raise RuntimeError("Data processing error: CAS service error")

    monkeypatch.setattr("huggingface_hub.file_download.http_get", raise_native_error)
    with pytest.raises(ModelError, match=r"uzbek-600m was interrupted .*CAS service error"):
        download_checkpoint(catalog.resolve_model("uzbek-600m"))


def test_caller_that_waits_for_a_download_gets_progress_and_can_cancel(hub, workspace, tmp_path):
    def cancel_after_first_bytes(event):
        if event.completed:
            raise KeyboardInterrupt

    services = workspace.services
    hub.is_fast.clear()
    services.downloads.start_download("uzbek-600m")
    wait_until(lambda: services.model_cache.get_download_progress("uzbek-600m"))
    with pytest.raises(KeyboardInterrupt):
        services.model_cache.download_model("uzbek-600m", cancel_after_first_bytes)
    assert services.downloads.get_progress("uzbek-600m").is_cancellable
    services.downloads.cancel_download("uzbek-600m")
    wait_until(lambda: services.downloads.get_progress("uzbek-600m") is None)
    assert hub.has_aborted_transfer.wait(10)
    assert not list(tmp_path.glob("cache/*/blobs/*"))


def test_deletion_frees_one_checkpoint_of_a_repository(hub, workspace, catalog, tmp_path):
    specs = [catalog.resolve_model(name) for name in MODEL_NAMES]
    for spec in specs:
        download_checkpoint(spec)
    delete_model(workspace, "uzbek-600m")
    assert [bool(find_cached_checkpoint(spec)) for spec in specs] == [False, True]
    assert len(list(tmp_path.glob("cache/models--*/blobs/*"))) == 1
    assert download_checkpoint(specs[0]).stat().st_size == WEIGHTS_BYTES


@pytest.mark.parametrize("name", ["fake", "..", "../fake", "", "owner/name"])
def test_deletion_refuses_files_that_earmark_does_not_manage(workspace, add_fake_model, name):
    add_fake_model()
    with pytest.raises(EarmarkError, match=r"There is no model|was not downloaded by Earmark"):
        delete_model(workspace, name)
    assert (workspace.directory / "fake" / "model.safetensors").exists()


def test_hub_status_is_cached_and_survives_an_unreachable_hub(hub, workspace, catalog, monkeypatch):
    spec = catalog.resolve_model("uzbek-600m")
    hub.card_data[spec.source] = {"license": "mit"}
    statuses = workspace.services.hub_statuses
    statuses.refresh_statuses([spec])
    statuses.refresh_statuses([spec])
    description = describe_model(workspace, spec.name)
    assert (description.hub_license, description.is_gated, hub.model_info_count) == ("mit", False, 1)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    statuses.refresh_statuses([spec], force=True)
    description = describe_model(workspace, spec.name)
    assert (description.access, description.hub_license) == (ModelAccess.UNKNOWN, None)


@pytest.mark.parametrize("token", ["", "hf_secret\nX: y", "hf_secret…", "hf_secret"])
def test_invalid_token_is_rejected_without_being_quoted(hub, token):
    with pytest.raises(EarmarkError, match="token") as error_info:
        fetch_account_name(token)
    assert "secret" not in str(error_info.value)


def test_saved_token_precedes_environment_and_is_in_no_backup(hub, workspace, tmp_path):
    token = f"hf_{AUTHORIZED_TOKEN}_secret"
    save_token(workspace.paths, token)
    assert get_hub_token() == token != os.environ["HF_TOKEN"]
    create_backup(workspace.database, tmp_path / "backup")
    backup_files = [path for path in (tmp_path / "backup").rglob("*") if path.is_file()]
    assert backup_files
    assert not any(token.encode() in path.read_bytes() for path in backup_files)
    assert not is_snapshot_path(workspace.paths.hub_token_path.name)
