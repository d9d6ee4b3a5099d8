"""Training on a Hugging Face GPU from the page, with a mock Hub that executes the Job's command."""

import shutil
import sys

import pytest
from huggingface_hub import constants
from playwright.sync_api import expect

from annotate.workspace import Workspace
from earmark.settings import Settings
from earmark.utils.hub_token import delete_saved_token, save_token
from tests.e2e.pages import enter_text, open_tab, sign_in
from tests.e2e.training_data import (
    BASE_MODEL,
    TRAINING_TIMEOUT_MS,
    import_reviewed_corpus,
    register_constant_model,
)
from tests.support.factories import import_files, write_clip_dataset
from tests.support.mocks.fake_jobs import FakeJobsHub
from tests.support.mocks.fake_space import BUCKET_NAME, SPACE_TOKEN
from tests.support.server import REPOSITORY_ROOT, Server

pytestmark = pytest.mark.browser
HUB_TIMEOUT_MS = 60_000
PLATFORM_DIRECTORY = REPOSITORY_ROOT / "tests/support/mocks/platform"


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with FakeJobsHub(tmp_path_factory.mktemp("hub")) as hub:
        yield hub


@pytest.fixture(scope="module")
def local_workspace(tmp_path_factory):
    workspace = Workspace(Settings(home=tmp_path_factory.mktemp("local")))
    manifest_path = write_clip_dataset(tmp_path_factory.mktemp("clips"), ["a"], language="uz", split="train")
    assert not import_files(workspace, manifest_path, reviewed=True).failures
    yield workspace
    workspace.close()


@pytest.fixture(scope="module")
def local_server(hub, local_workspace):
    hub_environment = {"HF_ENDPOINT": hub.url, "HF_TOKEN": "", "HF_HOME": str(hub.directory / "client")}
    with Server(local_workspace.directory, **hub_environment) as server:
        yield server


def test_job_is_confirmed_cancelled_and_discarded(responsive_page, local_server, local_workspace, hub):
    page, earlier_job_count = responsive_page, len(hub.jobs)
    start_button = page.get_by_role("button", name="Train on a Hugging Face GPU")
    dialog, run = page.locator("#training dialog[open]"), page.locator("#training .runs > li")
    delete_saved_token(local_workspace.paths)
    page.goto(local_server.url)
    open_tab(page, "Training")
    start_button.click()
    expect(page.locator("#training [data-part=alert]")).to_contain_text("On the Models page, add a token")

    save_token(local_workspace.paths, SPACE_TOKEN)
    start_button.dblclick()
    expect(dialog).to_contain_text("bills owner at most $0.80")
    page.keyboard.press("Escape")
    start_button.click()
    enter_text(dialog.get_by_label("Job time limit"), "5")
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("Enter a time limit of 20 to 1440")
    enter_text(dialog.get_by_label("Job time limit"), "120")
    dialog.get_by_label("GPU").select_option("a100-large")
    expect(dialog).to_contain_text("at most $5.00")
    dialog.get_by_role("button", name="Confirm and start").dblclick()
    expect(run).to_contain_text("Waiting for a GPU", timeout=HUB_TIMEOUT_MS)
    (job,) = hub.jobs[earlier_job_count:]
    assert (job.spec["flavor"], job.spec["timeoutSeconds"]) == ("a100-large", 7200)

    run.get_by_role("button", name="Cancel").click()
    dialog.get_by_role("button", name="Stop the Job").click()
    expect(run).to_contain_text("The upload is deleted.")
    assert (job.status["stage"], hub.run_buckets) == ("CANCELED", {})

    run.get_by_role("button", name="Discard").dblclick()
    expect(dialog).to_contain_text("cannot be undone")
    page.keyboard.press("Enter")  # the focused button declines
    expect(dialog).to_have_count(0)
    run.get_by_role("button", name="Discard").click()
    dialog.get_by_role("button", name="Discard").click()
    expect(run).to_have_count(0)


@pytest.fixture
def space_server(hub, create_gigaam_checkpoint, tmp_path, monkeypatch):
    """Return a Space, not yet started, whose bucket has a base model's entry and a reviewed corpus."""
    environment = hub.get_environment()
    with monkeypatch.context() as patch:
        patch.setattr(constants, "ENDPOINT", hub.url)
        patch.setenv("HF_TOKEN", SPACE_TOKEN)
        workspace = Workspace(Settings(home=tmp_path / "setup"), bucket_name=BUCKET_NAME)
        register_constant_model(workspace.directory, create_gigaam_checkpoint("tiny"), tmp_path)
        import_reviewed_corpus(workspace, tmp_path)
        workspace.replicator.upload_auxiliary_files()
        workspace.wait_for_replication()
        workspace.close()
    platform_directory = tmp_path / "platform"
    shutil.copytree(PLATFORM_DIRECTORY, platform_directory, ignore=shutil.ignore_patterns("spaces.py"))
    return Server(
        tmp_path / "disk", [sys.executable, "app.py"], **environment, PYTHONPATH=str(platform_directory)
    )


@pytest.mark.training
def test_job_survives_space_restart_and_its_model_is_promoted(page, space_server, hub, tmp_path, capfd):
    run, banner = page.locator("#training .runs > li"), page.locator("#page")
    earlier_job_count = len(hub.jobs)
    hub.model_upload_gate.clear()
    with space_server as server:
        sign_in(page, server, "admin")
        expect(page.get_by_role("tab", name="Training")).to_be_visible(timeout=HUB_TIMEOUT_MS)
        open_tab(page, "Training")
        page.get_by_role("button", name="Train on a Hugging Face GPU").click()
        page.get_by_role("button", name="Confirm and start").click()
        expect(run).to_contain_text("Waiting for a GPU", timeout=HUB_TIMEOUT_MS)
        hub.jobs[-1].start_process()

        server.kill()
        expect(banner).to_contain_text("cannot be reached", use_inner_text=True)
        shutil.rmtree(tmp_path / "disk")
        server.start()
        expect(banner).to_be_hidden()
        expect(run.get_by_role("img")).to_be_visible(timeout=TRAINING_TIMEOUT_MS)
        expect(run.get_by_role("progressbar")).to_be_visible()
        hub.model_upload_gate.set()

        expect(run).to_contain_text("Better. Test CER went from 100.0% to 0.0%", timeout=TRAINING_TIMEOUT_MS)
        expect(run).to_contain_text("The upload is deleted.", timeout=HUB_TIMEOUT_MS)
        name = run.locator(".name").inner_text()
        assert hub.run_buckets == {}
        assert f"models/{name}/model.safetensors" in hub.bucket_files
        (job,) = hub.jobs[earlier_job_count:]
        default_model = page.locator("#training [data-part=defaultModel]")
        expect(default_model).to_have_text(BASE_MODEL)
        run.get_by_role("button", name="Promote").click()
        expect(default_model).to_have_text(name, timeout=TRAINING_TIMEOUT_MS)
        expect(page.get_by_label("Base model")).to_have_value(name)

        page.context.clear_cookies()  # on a Space, this leaves a visitor instead of an HTTP error
        page.get_by_role("button", name="Roll back").click()
        expect(banner).to_contain_text("Your login has expired", use_inner_text=True)
    assert SPACE_TOKEN not in capfd.readouterr().err + job.log_path.read_text()
